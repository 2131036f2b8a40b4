//! Pairs and adds up the rows on a second thread while they are read, in the hope that they are in
//! order.

use std::panic::resume_unwind;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::{self, JoinHandle};
use std::{io, mem};

use super::names::Object;
use super::replay::Replay;
use super::rows::Row;
use super::sums::Sums;

const BATCH: usize = 4096;
const BATCHES_AHEAD: usize = 64;

/// Rows, and the objects that they are the first to name.
type Batch = (Vec<Row>, Vec<Object>);

pub(super) struct Ahead {
    rows: Vec<Row>,
    objects_sent: usize,
    batches: SyncSender<Batch>,
    worker: JoinHandle<(Replay, Sums)>,
}

impl Ahead {
    pub(super) fn start() -> io::Result<Self> {
        let (batches, received) = sync_channel(BATCHES_AHEAD);
        let worker = thread::Builder::new().spawn(move || replay(received))?;
        Ok(Self { rows: Vec::new(), objects_sent: 0, batches, worker })
    }

    /// `objects` are all that are known so far.
    #[inline]
    pub(super) fn push(&mut self, row: Row, objects: &[Object]) {
        self.rows.push(row);
        if self.rows.len() == BATCH {
            self.pass_batch(objects);
        }
    }

    pub(super) fn finish(mut self, objects: &[Object]) -> (Replay, Sums) {
        self.pass_batch(objects);
        drop(self.batches);
        self.worker.join().unwrap_or_else(|panic| resume_unwind(panic))
    }

    /// This fails only if the worker has panicked, which `finish` passes on.
    fn pass_batch(&mut self, objects: &[Object]) {
        let rows = mem::replace(&mut self.rows, Vec::with_capacity(BATCH));
        let new_objects = &objects[mem::replace(&mut self.objects_sent, objects.len())..];
        let _ = self.batches.send((rows, new_objects.to_vec()));
    }
}

/// Sums need only the lengths of waits, so the log's start need not be known.
fn replay(batches: Receiver<Batch>) -> (Replay, Sums) {
    let (mut replay, mut sums) = (Replay::new(Vec::new(), 0, true), Sums::default());
    for (rows, objects) in batches {
        replay.add_objects(objects);
        for row in rows {
            replay.push(row, &mut sums);
        }
    }
    (replay, sums)
}
