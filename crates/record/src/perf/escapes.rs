//! Notices programs that the kernel does not let us record, and processes that are left running.
//!
//! At the `exec` of a set-id or unreadable program the kernel drops the process's events. It then
//! seems to end before any of the program is mapped. So does a process whose `exec` fails for lack
//! of memory when its old program is already gone: the kernel kills that with `SIGSEGV`.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use proftally_capture::Outcome;

use super::record::{Body, Record};
use crate::target::processes;

const KILLED_BY_SIGSEGV: u8 = 128 + libc::SIGSEGV as u8;

#[derive(Default)]
pub(super) struct Escapes {
    /// The processes that have begun an `exec`, with their programs' names.
    starting: HashMap<i32, String>,
    /// The programs that ran on after their events had ended.
    protected: BTreeSet<String>,
    /// The programs whose processes were gone by the time we looked, by pid.
    vanished: BTreeMap<i32, String>,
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
                match self.starting.remove(&pid) {
                    Some(name) if processes::runs_a_program(pid) => _ = self.protected.insert(name),
                    Some(name) => _ = self.vanished.insert(pid, name),
                    None => {}
                }
            }
            _ => {}
        }
    }

    pub(super) fn still_running(&self) -> impl Iterator<Item = i32> {
        let pids: BTreeSet<i32> = self.threads.values().copied().collect();
        // The record of an end can be lost.
        pids.into_iter().filter(|&pid| processes::is_running(pid))
    }

    /// The pid and the exit status of the `command` tell which of the two happened to it.
    pub(super) fn report(mut self, command: Option<(i32, u8)>, outcome: &mut Outcome) {
        if let Some((pid, status)) = command
            && let Some(name) = self.vanished.remove(&pid)
        {
            if status == KILLED_BY_SIGSEGV {
                outcome.warnings.push(not_loaded(&name));
            } else {
                self.protected.insert(name);
            }
        }
        let vanished: BTreeSet<String> = self.vanished.into_values().collect();
        outcome.is_partial |= !self.protected.is_empty() || !vanished.is_empty();
        outcome.warnings.extend(self.protected.iter().map(|name| protected(name)));
        for name in vanished.difference(&self.protected) {
            outcome.warnings.push(format!(
                "{name} and its children are not recorded: either its exec failed, as for lack of \
                 memory, or it is a set-id or unreadable program, at which the kernel ends perf events"
            ));
        }
    }
}

/// The warning about a program whose `exec` failed too late to return.
pub(super) fn not_loaded(name: &str) -> String {
    format!(
        "{name} was killed before it was loaded, as happens when exec runs out of memory; \
         check `ulimit -v`"
    )
}

/// The warning about a set-id or unreadable program.
pub(super) fn protected(name: &str) -> String {
    format!(
        "{name} and its children are not recorded: the kernel ends perf events at a set-id or \
         unreadable program; record from inside it, as in `sudo TOOL -- COMMAND`"
    )
}
