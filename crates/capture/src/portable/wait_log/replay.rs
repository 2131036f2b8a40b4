//! Turns the rows into waits.

use std::{io, mem};

use super::names::Names;
use super::rows::{Row, Rows};
use crate::waits::{Pairing, Wait};
use crate::{LabelsId, Owner, SeriesId, Sink, ThreadId};

/// Sends the waits, and returns the warnings.
pub(super) fn send(rows: Rows, names: &Names, sink: &mut dyn Sink) -> io::Result<Vec<String>> {
    let Some((start, end)) = rows.span() else { return Ok(Vec::new()) };
    let mut replay =
        Replay { pairing: Pairing::new(SeriesId(0)), names, sink, start, unmatched: 0 };
    // Each thread's latest rows, which share one time.
    let mut moments = vec![Vec::<Row>::new(); names.thread_count()];
    let is_as_written = rows.is_in_order();
    rows.in_order(|row| {
        let moment = &mut moments[row.thread as usize];
        if moment.first().is_some_and(|first| first.time != row.time) {
            replay.moment(moment, is_as_written.then_some(row));
        }
        moment.push(row);
    })?;
    for moment in moments.iter_mut().filter(|moment| !moment.is_empty()) {
        replay.moment(moment, None);
    }
    let unmatched = (replay.unmatched > 0).then(|| {
        format!("{} wake(s) match no wait of their thread and add nothing", replay.unmatched)
    });
    Ok(replay.pairing.finish(end - start, replay.sink).into_iter().chain(unmatched).collect())
}

struct Replay<'a> {
    pairing: Pairing,
    names: &'a Names,
    sink: &'a mut dyn Sink,
    start: u64,
    unmatched: u64,
}

impl Replay<'_> {
    /// Takes one thread's rows of one time. `next` is that thread's following row, in a log whose
    /// order can be trusted.
    #[inline]
    fn moment(&mut self, rows: &mut Vec<Row>, next: Option<Row>) {
        match rows[..] {
            [row] => self.row(row),
            _ => self.tied(mem::take(rows), next),
        }
        rows.clear();
    }

    /// Sorting a file loses the order of rows with one time, so that order comes from their
    /// meaning: the end of the open wait, then waits of no length, then the wait that goes on.
    fn tied(&mut self, rows: Vec<Row>, next: Option<Row>) {
        let (mut waits, mut wakes): (Vec<_>, Vec<_>) = rows.iter().partition(|row| row.is_wait);
        if let Some(at) = wakes.iter().position(|&wake| self.ends_open_wait(wake)) {
            self.row(wakes.remove(at));
        }
        let goes_on = next
            .filter(|next| !next.is_wait && rows.last().is_some_and(|last| last.is_wait))
            .and_then(|wake| {
                waits.iter().rposition(|wait| self.names.ends(wake.object, wait.object))
            })
            .map(|at| waits.remove(at));
        waits.sort_by_key(|row| row.object);
        wakes.sort_by_key(|row| row.object);
        let mut wakes = wakes.into_iter().peekable();
        let mut unended = Vec::new();
        let names = self.names;
        for wait in waits {
            let ends = |wake: &Row| names.ends(wake.object, wait.object);
            while wakes.next_if(|wake| wake.object < wait.object && !ends(wake)).is_some() {
                self.unmatched += 1;
            }
            match wakes.next_if(ends) {
                Some(wake) => [wait, wake].into_iter().for_each(|row| self.row(row)),
                None => unended.push(wait),
            }
        }
        wakes.chain(unended).chain(goes_on).for_each(|row| self.row(row));
    }

    #[inline]
    fn row(&mut self, row: Row) {
        let time = row.time - self.start;
        if row.is_wait {
            let owner = Owner::Defined(ThreadId(row.thread));
            let wait = Wait { owner, start: time, labels: Some(LabelsId(row.object)), stack: None };
            self.pairing.begin(row.thread, wait);
        } else if self.ends_open_wait(row) {
            self.pairing.end(row.thread, time, self.sink);
        } else {
            self.unmatched += 1;
        }
    }

    #[inline]
    fn ends_open_wait(&self, wake: Row) -> bool {
        let object = self.pairing.current(wake.thread).and_then(|wait| wait.labels);
        object.is_some_and(|object| self.names.ends(wake.object, object.0))
    }
}
