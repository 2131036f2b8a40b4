//! Notices programs that the kernel does not let us record, and processes that are left running.
//!
//! At the `exec` of a set-id or unreadable program the kernel drops the process's events. It then
//! seems to end before any of the program is mapped.

use std::collections::BTreeSet;

use foldhash::HashMap;
use proftally_capture::Outcome;

use super::record::{Body, Record};
use crate::target::processes;

#[derive(Default)]
pub(super) struct Escapes {
    /// The processes that have begun an `exec`, with their programs' names.
    starting: HashMap<i32, String>,
    programs: BTreeSet<String>,
    /// The process of each thread that has started and not ended.
    threads: HashMap<i32, i32>,
}

impl Escapes {
    pub(super) fn consume(&mut self, record: &Record) {
        let pid = record.task.pid;
        match &record.body {
            Body::Name { name, exec: true } => {
                self.starting.insert(pid, String::from_utf8_lossy(name).into());
            }
            Body::Map(_) => _ = self.starting.remove(&pid),
            Body::Start { .. } => _ = self.threads.insert(record.task.tid, pid),
            Body::End => {
                self.threads.remove(&record.task.tid);
                self.programs.extend(self.starting.remove(&pid));
            }
            _ => {}
        }
    }

    pub(super) fn still_running(&self) -> impl Iterator<Item = i32> {
        let pids: BTreeSet<i32> = self.threads.values().copied().collect();
        // The record of an end can be lost.
        pids.into_iter().filter(|&pid| processes::is_running(pid))
    }

    pub(super) fn report(self, outcome: &mut Outcome) {
        let warning = |program| {
            format!(
                "{program} and its children are not recorded: the kernel ends perf events at a \
                 set-id or unreadable program; record from inside it, as in `sudo TOOL -- COMMAND`"
            )
        };
        outcome.is_partial |= !self.programs.is_empty();
        outcome.warnings.extend(self.programs.into_iter().map(warning));
    }
}
