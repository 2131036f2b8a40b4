//! The calling thread, and what it shows of itself to the other threads and to the tool.

use core::cell::Cell;
use core::iter;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::Shared;
use crate::layout::locks::{Activity, Held, MEASURES_HOLDS};
use crate::layout::{Entry, Header, Id};
use crate::runtime::recorder::ThreadState;
use crate::runtime::thread::Thread;
use crate::runtime::{idle, shared_memory, thread};

unsafe extern "C" {
    safe fn pthread_self() -> usize;
}

pub(crate) struct Local {
    pub(crate) activity: Cell<Option<&'static Entry<Activity>>>,
    /// Stacks that were taken for locks that were free, less those that waiting has paid for.
    pub(crate) spent_stacks: Cell<u64>,
    /// Locks that it holds beyond those in its activity.
    pub(crate) unlisted: Cell<u64>,
    /// The mutex that it last got after a wait, and when.
    pub(crate) last_acquired: Cell<(u64, u64)>,
    /// When it began to wait for an interpreter's global lock, between a timeout and its next wait.
    pub(crate) unserved_since: Cell<u64>,
    /// What the holder was running at that wait's first timeout.
    pub(crate) asked_holder: Cell<Id>,
    /// Picks the entry of a full cache of modules that is replaced next.
    pub(crate) next_cached_module: Cell<usize>,
}

// SAFETY: it holds only numbers, and a pointer that may be null.
unsafe impl ThreadState for Local {}

/// The calling thread, while it is recorded.
#[derive(Clone, Copy)]
pub(crate) struct Recorded {
    pub(crate) header: &'static Header,
    pub(crate) thread: &'static Thread,
    pub(crate) activity: &'static Activity,
}

impl Recorded {
    /// Threads are followed before the window opens too, since waits and holds can reach into it.
    /// Once it has closed, their activities stay as they were.
    #[inline(always)]
    pub(crate) fn get() -> Option<Self> {
        let thread = thread::current()?;
        let header = shared_memory::header()
            .filter(|header| idle::has_tool(header) && header.has_closed.load(Relaxed) == 0)?;
        let activity = thread.local::<Local>().activity.get().or_else(|| begin(thread))?;
        Some(Self { header, thread, activity })
    }

    #[inline(always)]
    pub(crate) fn local(self) -> &'static Local {
        self.thread.local()
    }

    #[inline(always)]
    pub(crate) fn measures_holds(self) -> bool {
        self.header.options[MEASURES_HOLDS] != 0
    }

    #[inline(always)]
    pub(crate) fn is_waiting(self) -> bool {
        self.activity.wait.start.load(Relaxed) != 0
    }

    /// The caller's stack; none if stacks are off or there is no room.
    #[inline(never)]
    pub(crate) fn stack(self) -> Id {
        self.thread.enter(|tables| tables.stack_here()).unwrap_or(Id::NONE)
    }

    /// Every thread's hold on the lock at `address`.
    pub(crate) fn holds_on(self, address: u64) -> impl Iterator<Item = &'static Held> {
        activities(self.thread.process()).filter_map(move |activity| activity.hold_on(address))
    }
}

/// Takes over the activity of the last thread that had this state, unless that died with a lock.
#[cold]
fn begin(thread: &'static Thread) -> Option<&'static Entry<Activity>> {
    let (record, address) = (thread.record()?, &raw const *thread as u64);
    let activity = activities(thread.process())
        .find(|activity| activity.thread_state.load(Relaxed) == address)
        .filter(|activity| activity.held.iter().all(|held| held.address.load(Relaxed) == 0))
        .or_else(|| add(thread))?;
    activity.wait.start.store(0, Relaxed);
    activity.wait.mutex.store(0, Relaxed);
    activity.thread_state.store(address, Relaxed);
    activity.thread.store(record.id().0, Relaxed);
    activity.handle.store(pthread_self() as u64, Relaxed);
    thread.local::<Local>().activity.set(Some(activity));
    Some(activity)
}

fn add(thread: &'static Thread) -> Option<&'static Entry<Activity>> {
    let Some(activity) = thread.enter(|tables| tables.append_zeroed::<Activity>()) else {
        shared_memory::count_lost((!thread.is_wiped()).into());
        return None;
    };
    let process = thread.process::<Shared>();
    activity.number.store(process.activities.fetch_add(1, Relaxed), Relaxed);
    let _ = process.newest_activity.fetch_update(Release, Acquire, |newest| {
        activity.previous.store(newest, Relaxed);
        Some(&raw const *activity as u64)
    });
    Some(activity)
}

/// The newest first.
pub(crate) fn activities(
    process: &Shared,
) -> impl Iterator<Item = &'static Entry<Activity>> + use<> {
    // SAFETY: each link is null or an entry, which stays where it is.
    let follow = |link: u64| unsafe { (link as *const Entry<Activity>).as_ref() };
    let newest = follow(process.newest_activity.load(Acquire));
    iter::successors(newest, move |activity| follow(activity.previous.load(Relaxed)))
}
