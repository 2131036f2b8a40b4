//! What `--by` makes a row of.

use std::ops::Range;
use std::sync::Arc;

use proftally_cli::time;
use proftally_table::{Cell, Column, Content};
use proftally_track::{Folding, Thread};

pub(crate) const NAMES: [&str; 5] = ["thread", "process", "thread-name", "program", "time"];

/// Which parts of a thread tell rows apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Keys {
    pub(crate) time: bool,
    pid: bool,
    process: bool,
    tid: bool,
    thread: bool,
}

/// Those parts of one thread. The others are `None`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    pub(crate) step: Option<Range<u64>>,
    /// Ids mean something only within one capture.
    pub(crate) capture: Option<usize>,
    pub(crate) pid: Option<i32>,
    /// Tells apart the processes that had one pid.
    generation: Option<u32>,
    pub(crate) process: Option<Arc<str>>,
    pub(crate) tid: Option<i32>,
    pub(crate) thread: Option<Arc<str>>,
}

impl Keys {
    pub(crate) const THREAD: Self =
        Self { time: false, pid: true, process: false, tid: true, thread: true };

    /// With `by_name`, ids are left out, so that the rows of several runs line up.
    pub(crate) fn new(names: &[String], by_name: bool) -> Self {
        let has = |wanted: &str| names.iter().any(|name| name == wanted);
        let is_by_thread = names.is_empty() || has("thread");
        Self {
            time: has("time"),
            pid: !by_name && (is_by_thread || has("process")),
            process: has("process") || has("program"),
            tid: !by_name && is_by_thread,
            thread: is_by_thread || has("thread-name"),
        }
    }

    /// All that a page tells apart.
    pub(crate) fn of_page(time: bool, by_name: bool) -> Self {
        Self { time, pid: !by_name, process: true, tid: !by_name, thread: true }
    }

    /// How threads that have ended can be added up, with no change to the rows.
    pub(crate) fn folding(self) -> Option<Folding> {
        (!self.tid).then_some(Folding { by_process: self.pid, by_name: self.thread })
    }

    pub(crate) fn of(self, capture: usize, thread: &Thread) -> Key {
        Key {
            step: None,
            capture: self.pid.then_some(capture),
            pid: thread.pid.filter(|_| self.pid),
            generation: self.pid.then_some(thread.generation),
            process: thread.process.as_ref().filter(|_| self.process).cloned(),
            tid: thread.tid.filter(|_| self.tid),
            thread: thread.name.as_ref().filter(|_| self.thread).cloned(),
        }
    }

    pub(crate) fn columns(self) -> Vec<Column> {
        let (id, text) = (Content::Id, Content::Text);
        let all = [("pid", id), ("process", text), ("tid", id), ("thread", text)];
        let of_tasks = self.chosen(all).map(|(name, content)| Column::key(name, content));
        time::columns().into_iter().filter(|_| self.time).chain(of_tasks).collect()
    }

    pub(crate) fn cells(self, key: &Key) -> Vec<Cell> {
        let (process, thread) = (key.process.clone().into(), key.thread.clone().into());
        let step = key.step.iter().flat_map(|step| [step.start.into(), step.end.into()]);
        step.chain(self.chosen([key.pid.into(), process, key.tid.into(), thread])).collect()
    }

    fn chosen<T>(self, all: [T; 4]) -> impl Iterator<Item = T> {
        let is_chosen = [self.pid, self.process, self.tid, self.thread];
        all.into_iter().zip(is_chosen).filter_map(|(item, is_chosen)| is_chosen.then_some(item))
    }
}
