//! Notices programs that the kernel does not let us record.
//!
//! At the `exec` of a set-id or unreadable program the kernel drops the process's events. It then
//! seems to end before any of the program is mapped.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::record::{Body, Record};

#[derive(Default)]
pub(super) struct Escapes {
    /// The processes that have begun an `exec`, with their programs' names.
    starting: HashMap<i32, String>,
    programs: BTreeSet<String>,
}

impl Escapes {
    pub(super) fn consume(&mut self, record: &Record) {
        let pid = record.task.pid;
        match &record.body {
            Body::Name { name, exec: true } => {
                self.starting.insert(pid, String::from_utf8_lossy(name).into());
            }
            Body::Map(_) => _ = self.starting.remove(&pid),
            Body::End => self.programs.extend(self.starting.remove(&pid)),
            _ => {}
        }
    }

    pub(super) fn warnings(self) -> Vec<String> {
        let warning = |program| {
            format!(
                "{program} and its children are not recorded: the kernel ends perf events at a \
                 set-id or unreadable program; record from inside it, as in `sudo TOOL -- COMMAND`"
            )
        };
        self.programs.into_iter().map(warning).collect()
    }
}
