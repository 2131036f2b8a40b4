//! Finds who held an interpreter's global lock, which is a flag behind a condition variable.
//!
//! Its holder signals that variable as it lets go, so the signal is taken for a release, with the
//! stack of that moment. A waiter wakes every few milliseconds to ask for the lock. Until there
//! has been a release to blame, those waits are joined into one, which is blamed on what the
//! holder was running when it was first asked.

use super::recorded::Recorded;
use super::wait::Ending;
use crate::interpreters::Runtime;
use crate::layout::Id;
use crate::layout::locks::Holder;
use crate::runtime::interpreted;

impl Recorded {
    /// Whether the condition variable is part of a global lock whose holders are wanted.
    #[inline(always)]
    pub(crate) fn is_global_lock(self, condition: u64) -> bool {
        matches!(interpreted::found(), Some(Ok(it)) if it.is_global_lock(condition))
            && self.header.interpreted_depth != 0
    }

    /// Returns when the wait began, which is before `now` if it goes on after a timeout.
    pub(crate) fn wait_for_global_lock(self, condition: u64, now: u64) -> u64 {
        let start = match self.local().unserved_since.take() {
            0 => now,
            earlier => earlier,
        };
        self.history(condition).add_waiter(start);
        start
    }

    /// Who is to blame for the wait that has ended. It is `None` if the thread will wait again.
    pub(crate) fn blame_for_global_lock(
        self,
        condition: u64,
        start: u64,
        ending: Ending,
    ) -> Option<Holder> {
        let holder = self.history(condition).remove_waiter(condition, start);
        if holder.is_none() && ending == Ending::GaveUp {
            self.local().unserved_since.set(start);
            if self.local().asked_holder.get() == Id::NONE {
                let stack = self.thread.enter(|tables| tables.stack_of_holder(condition));
                self.local().asked_holder.set(stack.unwrap_or(Id::NONE));
            }
            return None;
        }
        // After one long operation, the holder lets go only in whatever it runs next.
        let stack = self.local().asked_holder.take();
        if stack != Id::NONE {
            return Some(Holder { stack, ..Holder::default() });
        }
        Some(holder.unwrap_or_default())
    }
}
