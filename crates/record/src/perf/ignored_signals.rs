//! Keeps a traced thread from noticing the signals that it ignores.

use std::ffi::c_int;
use std::time::{Duration, Instant};

use crate::proc_fields::Fields;
use crate::ptrace::Registers;

const IGNORED_BY_DEFAULT: [c_int; 4] = [libc::SIGCHLD, libc::SIGCONT, libc::SIGURG, libc::SIGWINCH];
/// A system call's timeout begins anew when it is repeated, so that cannot go on for ever.
const LONGEST_REPETITION: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct IgnoredSignals {
    /// Since when one system call is being repeated, and the thread's sleeps at the last time.
    repetition: Option<(Instant, u64)>,
}

impl IgnoredSignals {
    /// The kernel drops a signal that a program ignores, but wakes a traced program for it. Some
    /// system calls, such as `epoll_wait`, then fail with `EINTR`. This has them start again.
    /// Returns true if the call ends early all the same.
    pub(super) fn hide(&mut self, tid: i32, signal: c_int) -> bool {
        let Ok(registers) = Registers::read(tid) else { return false };
        let is_partial = registers.has_partial_transfer();
        if !is_partial && !registers.has_interrupted_system_call() {
            return false;
        }
        let Some(status) = Fields::status(tid) else { return false };
        let is_ignored = status.has_signal("SigIgn", signal)
            || (IGNORED_BY_DEFAULT.contains(&signal) && !status.has_signal("SigCgt", signal));
        if !is_ignored {
            return false;
        }
        // The rest cannot be sent for it: if we left meanwhile, the call would return a wrong length.
        if is_partial {
            return true;
        }
        // Within one call the thread has slept twice since the last time: in it, and in this stop.
        let sleeps = status.number("voluntary_ctxt_switches").unwrap_or(0);
        let same_call = self.repetition.take().filter(|&(_, earlier)| sleeps <= earlier + 2);
        let since = same_call.map_or_else(Instant::now, |(since, _)| since);
        if !registers.waits_forever() && since.elapsed() >= LONGEST_REPETITION {
            return true;
        }
        self.repetition = Some((since, sleeps));
        let _ = registers.repeat_interrupted_system_call();
        false
    }
}
