//! What the user is told about a traced run.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use proftally_capture::{Outcome, TaskId};

use super::name_of;
use super::programs::Obstacle;
use crate::perf::escapes;

#[derive(Default)]
pub(super) struct Notes {
    /// The names of the programs that were let go.
    pub(super) let_go: BTreeMap<Obstacle, BTreeSet<String>>,
    /// The names of those whose `exec` failed too late to return.
    pub(super) not_loaded: BTreeSet<String>,
    /// The names of those in which an ignored signal ended a system call early.
    pub(super) interrupted: BTreeSet<String>,
    /// What is missing from the counts.
    pub(super) gaps: BTreeSet<String>,
}

impl Notes {
    /// The kernel refused counters for a thread.
    pub(super) fn refused(&mut self, task: TaskId, cause: &io::Error) {
        let reason = match cause.raw_os_error() {
            Some(libc::ESRCH) => return,
            Some(libc::EMFILE) => {
                "there are too many; raise `ulimit -Hn` or give --no-ptrace".into()
            }
            Some(libc::EACCES) => {
                "it has protected itself from tracers; --no-ptrace counts them".into()
            }
            _ => cause.to_string(),
        };
        let program = name_of(TaskId { tid: task.pid, ..task });
        self.gaps.insert(format!("some threads of {program} are not counted: {reason}"));
    }

    pub(super) fn report(self, outcome: &mut Outcome) {
        for (obstacle, programs) in self.let_go {
            let reason = match obstacle {
                Obstacle::Sanitizer => "LeakSanitizer fails in a traced program",
                Obstacle::Debugger => "a program that calls ptrace may be a debugger",
                Obstacle::Privileges => {
                    outcome.is_partial = true;
                    outcome.warnings.extend(programs.iter().map(|name| escapes::protected(name)));
                    continue;
                }
            };
            outcome.warnings.push(format!(
                "the threads of {} inherit their counters and are not traced: {reason}",
                list(&programs)
            ));
        }
        outcome.warnings.extend(self.not_loaded.iter().map(|name| escapes::not_loaded(name)));
        if !self.interrupted.is_empty() {
            outcome.warnings.push(format!(
                "an ignored signal ended a system call of {} early, which happens only to a traced \
                 program; --no-ptrace avoids that",
                list(&self.interrupted)
            ));
        }
        outcome.is_partial |= !self.gaps.is_empty();
        outcome.warnings.extend(self.gaps);
    }
}

/// A test suite can have hundreds of programs.
fn list(names: &BTreeSet<String>) -> String {
    const SHOWN: usize = 3;
    let shown = Vec::from_iter(names.iter().take(SHOWN).map(String::as_str)).join(", ");
    match names.len().saturating_sub(SHOWN) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
