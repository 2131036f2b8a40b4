//! Does the tracing in a process of its own.
//!
//! That one finishes its visit if the tool is killed. And a thread that does not stop cannot be
//! detached, except by the end of its tracer.

use std::io::{self, Read, Write};

use rustix::process::{WaitOptions, waitpid};

use super::Failure;
use crate::target;

const DONE: &str = "+";
const NOT_NOW: &str = "?";

/// Runs `work` in a forked child, and waits for it.
pub(super) fn run(work: impl FnOnce() -> Result<(), Failure>) -> Result<(), Failure> {
    let (mut answers, mut answer) = io::pipe()?;
    // The closure takes our end for writing with it, so the pipe closes when the child ends.
    let child = target::fork(move || {
        let _ = match work() {
            Ok(()) => answer.write_all(DONE.as_bytes()),
            Err(Failure::NotNow) => answer.write_all(NOT_NOW.as_bytes()),
            Err(Failure::Refused(cause)) => answer.write_all(cause.as_bytes()),
        };
    })?;
    let mut text = String::new();
    let read = answers.read_to_string(&mut text);
    let _ = waitpid(Some(child), WaitOptions::empty());
    read?;
    match &*text {
        DONE => Ok(()),
        NOT_NOW => Err(Failure::NotNow),
        "" => Err(Failure::Refused("the process that traced it for us was killed".into())),
        _ => Err(Failure::Refused(text)),
    }
}
