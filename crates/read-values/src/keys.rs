//! What `--by` makes a row of.

use std::sync::Arc;

use proftally_cli::usage;
use proftally_table::{Cell, Column, Content};

use crate::tally::Thread;

/// Which parts of a thread tell rows apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Keys {
    pid: bool,
    process: bool,
    tid: bool,
    thread: bool,
}

/// Those parts of one thread. The others are `None`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    /// Ids mean something only within one capture.
    pub(crate) capture: Option<usize>,
    pub(crate) pid: Option<i32>,
    process: Option<Arc<str>>,
    pub(crate) tid: Option<i32>,
    pub(crate) thread: Option<Arc<str>>,
}

impl Keys {
    pub(crate) const THREAD: Self = Self { pid: true, process: false, tid: true, thread: true };

    /// With `by_name`, ids are left out, so that the rows of several runs line up.
    pub(crate) fn parse(names: &[String], by_name: bool) -> anyhow::Result<Self> {
        let mut keys = if names.is_empty() { Self::THREAD } else { Self::default() };
        for name in names {
            match name.as_str() {
                "thread" => (keys.pid, keys.tid, keys.thread) = (true, true, true),
                "process" => (keys.pid, keys.process) = (true, true),
                "thread-name" => keys.thread = true,
                "program" => keys.process = true,
                _ => {
                    let keys = "thread, process, thread-name and program";
                    return Err(usage(format!("--by {name}: the keys are {keys}")));
                }
            }
        }
        Ok(if by_name { Self { pid: false, tid: false, ..keys } } else { keys })
    }

    pub(crate) fn of(self, capture: usize, threads: &[Thread], index: usize) -> Key {
        let thread = &threads[index];
        let leader = thread.leader.filter(|_| self.process);
        Key {
            capture: self.pid.then_some(capture),
            pid: thread.pid.filter(|_| self.pid),
            process: leader.and_then(|leader| threads[leader].name.clone()),
            tid: thread.tid.filter(|_| self.tid),
            thread: thread.name.as_ref().filter(|_| self.thread).cloned(),
        }
    }

    pub(crate) fn columns(self) -> Vec<Column> {
        let (id, text) = (Content::Id, Content::Text);
        let all = [("pid", id), ("process", text), ("tid", id), ("thread", text)];
        self.chosen(all).map(|(name, content)| Column::key(name, content)).collect()
    }

    pub(crate) fn cells(self, key: &Key) -> Vec<Cell> {
        let (process, thread) = (key.process.clone().into(), key.thread.clone().into());
        self.chosen([key.pid.into(), process, key.tid.into(), thread]).collect()
    }

    fn chosen<T>(self, all: [T; 4]) -> impl Iterator<Item = T> {
        let is_chosen = [self.pid, self.process, self.tid, self.thread];
        all.into_iter().zip(is_chosen).filter_map(|(item, is_chosen)| is_chosen.then_some(item))
    }
}
