//! Turns the rows into waits.

use std::mem;

use super::names::Object;
use super::rows::Row;
use crate::waits::{Pairing, Wait};
use crate::{LabelsId, Owner, SeriesId, Sink, ThreadId};

pub(super) struct Replay {
    pairing: Pairing,
    objects: Vec<Object>,
    /// Each thread's latest rows, which share one time.
    moments: Vec<Vec<Row>>,
    start: u64,
    /// The rows were not sorted, so their order can be trusted.
    is_as_written: bool,
    unmatched: u64,
}

impl Replay {
    /// Times will count from `start`.
    pub(super) fn new(objects: Vec<Object>, start: u64, is_as_written: bool) -> Self {
        let pairing = Pairing::new(SeriesId(0));
        Self { pairing, objects, moments: Vec::new(), start, is_as_written, unmatched: 0 }
    }

    pub(super) fn add_objects(&mut self, objects: Vec<Object>) {
        self.objects.extend(objects);
    }

    /// Takes the next row. Those of each thread come in time order.
    #[inline]
    pub(super) fn push(&mut self, row: Row, sink: &mut dyn Sink) {
        let thread = row.thread as usize;
        if thread >= self.moments.len() {
            self.moments.resize(thread + 1, Vec::new());
        }
        if self.moments[thread].first().is_some_and(|first| first.time != row.time) {
            self.moment(thread, self.is_as_written.then_some(row), sink);
        }
        self.moments[thread].push(row);
    }

    /// Takes the rows before `time` that still wait for their thread's next row.
    pub(super) fn send_before(&mut self, time: u64, sink: &mut dyn Sink) {
        for thread in 0..self.moments.len() {
            if self.moments[thread].first().is_some_and(|row| row.time < time) {
                self.moment(thread, None, sink);
            }
        }
    }

    /// Sends the last waits of a log that ends at `end`, and returns the warnings.
    pub(super) fn finish(mut self, end: u64, sink: &mut dyn Sink) -> Vec<String> {
        for thread in 0..self.moments.len() {
            self.moment(thread, None, sink);
        }
        let unmatched = (self.unmatched > 0).then(|| {
            format!("{} wake(s) match no wait of their thread and add nothing", self.unmatched)
        });
        self.pairing.finish(end - self.start, sink).into_iter().chain(unmatched).collect()
    }

    /// Takes one thread's rows of one time. `next` is that thread's following row, if that tells.
    #[inline]
    fn moment(&mut self, thread: usize, next: Option<Row>, sink: &mut dyn Sink) {
        if let [row] = self.moments[thread][..] {
            self.moments[thread].clear();
            self.row(row, sink);
        } else {
            let rows = mem::take(&mut self.moments[thread]);
            self.tied(&rows, next, sink);
        }
    }

    /// Sorting a file loses the order of rows with one time, so that order comes from their
    /// meaning: the end of the open wait, then waits of no length, then the wait that goes on.
    fn tied(&mut self, rows: &[Row], next: Option<Row>, sink: &mut dyn Sink) {
        let (mut waits, mut wakes): (Vec<Row>, Vec<Row>) = rows.iter().partition(|row| row.is_wait);
        if let Some(at) = wakes.iter().position(|&wake| self.ends_open_wait(wake)) {
            self.row(wakes.remove(at), sink);
        }
        let goes_on = next
            .filter(|next| !next.is_wait && rows.last().is_some_and(|last| last.is_wait))
            .and_then(|wake| waits.iter().rposition(|wait| self.ends(wake.object, wait.object)))
            .map(|at| waits.remove(at));
        waits.sort_by_key(|row| row.object);
        wakes.sort_by_key(|row| row.object);
        let mut wakes = wakes.into_iter().peekable();
        let mut unended = Vec::new();
        for wait in waits {
            let is_passed = |wake: &Row| wake.object < wait.object;
            while wakes.next_if(|it| is_passed(it) && !self.ends(it.object, wait.object)).is_some()
            {
                self.unmatched += 1;
            }
            match wakes.next_if(|wake| self.ends(wake.object, wait.object)) {
                Some(wake) => {
                    self.row(wait, sink);
                    self.row(wake, sink);
                }
                None => unended.push(wait),
            }
        }
        for row in wakes.chain(unended).chain(goes_on) {
            self.row(row, sink);
        }
    }

    #[inline]
    fn row(&mut self, row: Row, sink: &mut dyn Sink) {
        let time = row.time - self.start;
        if row.is_wait {
            let owner = Owner::Defined(ThreadId(row.thread));
            let wait = Wait { owner, start: time, labels: Some(LabelsId(row.object)), stack: None };
            self.pairing.begin(row.thread, wait);
        } else if self.ends_open_wait(row) {
            self.pairing.end(row.thread, time, sink);
        } else {
            self.unmatched += 1;
        }
    }

    #[inline]
    fn ends_open_wait(&self, wake: Row) -> bool {
        let object = self.pairing.current(wake.thread).and_then(|wait| wait.labels);
        object.is_some_and(|object| self.ends(wake.object, object.0))
    }

    /// Whether a wake ends a wait: what it says of its object must agree.
    #[inline]
    fn ends(&self, wake: u32, wait: u32) -> bool {
        wake == wait || {
            let (wake, wait) = (&self.objects[wake as usize], &self.objects[wait as usize]);
            (wake.kind.is_none() || wake.kind == wait.kind)
                && (wake.name.is_empty() || wake.name == wait.name)
        }
    }
}
