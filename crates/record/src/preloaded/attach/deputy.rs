//! Does the tracing in a process of its own.
//!
//! That one finishes its visit if the tool is killed. And a thread that does not stop cannot be
//! detached, except by the end of its tracer.

use std::io::{self, Read, Write};
use std::panic::{self, AssertUnwindSafe};

use rustix::process::{Pid, WaitOptions, setpgid, waitpid};

use super::Failure;
use crate::target::Blocked;

const DONE: &str = "+";
const NOT_NOW: &str = "?";

/// Runs `work` in a forked child, and waits for it.
pub(super) fn run(work: impl FnOnce() -> Result<(), Failure>) -> Result<(), Failure> {
    let (mut answers, mut answer) = io::pipe()?;
    // Each stop of a tracee is a `SIGCHLD`, and the tool's handler would queue them all for the tool.
    let blocked = Blocked::all();
    // SAFETY: the child takes no lock but the allocator's and the environment's, and never returns.
    let child = match unsafe { libc::fork() } {
        -1 => return Err(io::Error::last_os_error().into()),
        0 => {
            // A signal to the tool's whole group must not reach it.
            let _ = setpgid(None, None);
            let _ = match panic::catch_unwind(AssertUnwindSafe(work)) {
                Ok(Ok(())) => answer.write_all(DONE.as_bytes()),
                Ok(Err(Failure::NotNow)) => answer.write_all(NOT_NOW.as_bytes()),
                Ok(Err(Failure::Refused(cause))) => answer.write_all(cause.as_bytes()),
                Err(_) => Ok(()),
            };
            // SAFETY: the tool's buffers and exit handlers are the parent's to run.
            unsafe { libc::_exit(0) }
        }
        child => Pid::from_raw(child),
    };
    drop((blocked, answer));
    let mut text = String::new();
    let read = answers.read_to_string(&mut text);
    let _ = waitpid(child, WaitOptions::empty());
    read?;
    match &*text {
        DONE => Ok(()),
        NOT_NOW => Err(Failure::NotNow),
        "" => Err(Failure::Refused("the process that traced it for us was killed".into())),
        _ => Err(Failure::Refused(text)),
    }
}
