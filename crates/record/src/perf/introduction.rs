//! Describes attached processes from `/proc`, and drops the records that would say it again.

use foldhash::HashSet;
use proftally_capture::{Sink, TaskId};

use super::duplicates::Duplicates;
use super::record::{Body, Record};
use super::session::Session;
use super::system;
use crate::target::now;

#[derive(Default)]
pub(super) struct Introduction {
    /// The attached threads, and when their names and maps were read.
    described: HashSet<TaskId>,
    described_at: u64,
    duplicates: Option<Duplicates>,
}

impl Introduction {
    /// `runs` is told each attached process's pid and name.
    pub(super) fn send(
        session: &Session,
        sink: &mut dyn Sink,
        mut runs: impl FnMut(i32, &[u8]),
    ) -> Self {
        if !session.attached {
            return Self::default();
        }
        let mut threads = session.threads.clone();
        threads.sort_by_key(|task| (task.pid, task.tid != task.pid));
        let described_at = now();
        system::describe_threads(&threads, sink);
        for of_process in threads.chunk_by(|one, other| one.pid == other.pid) {
            system::describe_maps(of_process, sink);
            let first = of_process[0];
            runs(first.pid, &system::name(first).unwrap_or_default());
        }
        let duplicates = session.has_latecomers.then(Duplicates::default);
        Self { described: threads.into_iter().collect(), described_at, duplicates }
    }

    /// Call it for every record, in time order.
    pub(super) fn is_redundant(&mut self, record: &Record) -> bool {
        if record.ring == Record::NO_RING {
            return false;
        }
        // `/proc` has told what came of these, and some of them may be missing.
        let is_history = record.time < self.described_at
            && matches!(record.body, Body::Start { .. } | Body::Name { .. } | Body::Map(_))
            && self.described.contains(&record.task);
        is_history || self.duplicates.as_mut().is_some_and(|it| it.is_duplicate(record))
    }
}
