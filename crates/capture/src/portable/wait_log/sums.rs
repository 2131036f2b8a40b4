//! Adds up finished waits before they are sent, for a caller that needs no times.
//!
//! A long log touches its buckets at random, so nearly every wait misses the processor's cache.
//! Looked up in batches, many of those misses are served at once, and on a thread of their own.

use std::panic::resume_unwind;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::{self, JoinHandle};
use std::{io, mem};

use foldhash::HashMap;

use crate::pprof_schema::wait_bucket;
use crate::{LabelsId, Measure, Metric, Owner, SeriesId, Sink, ThreadId};

const BATCH: usize = 4096;
const BATCHES_AHEAD: usize = 64;

/// Thread, object and the bucket's shortest wait.
type Key = (u32, u32, u64);

#[derive(Default)]
struct Sum {
    count: u64,
    time: u64,
    longest: u64,
}

/// A sink for the measures of a [`crate::waits::Pairing`].
pub(super) struct Sums<'a> {
    sink: &'a mut dyn Sink,
    batch: Vec<(Key, u64)>,
    batches: SyncSender<Vec<(Key, u64)>>,
    adder: JoinHandle<HashMap<Key, Sum>>,
}

impl<'a> Sums<'a> {
    pub(super) fn new(sink: &'a mut dyn Sink) -> io::Result<Self> {
        let (batches, received) = sync_channel(BATCHES_AHEAD);
        let adder = thread::Builder::new().spawn(move || add_up(received))?;
        Ok(Self { sink, batch: Vec::with_capacity(BATCH), batches, adder })
    }

    pub(super) fn send(mut self) {
        self.pass_batch();
        drop(self.batches);
        let sums = self.adder.join().unwrap_or_else(|panic| resume_unwind(panic));
        let mut sums: Vec<_> = sums.into_iter().collect();
        sums.sort_unstable_by_key(|&(key, _)| key);
        for ((thread, object, _), sum) in sums {
            self.sink.measure(&Measure {
                metrics: &[(Metric::LongestWait, sum.longest)],
                labels: Some(LabelsId(object)),
                ..Measure::new(SeriesId(0), Owner::Defined(ThreadId(thread)), sum.count, sum.time)
            });
        }
    }

    /// This fails only if the adder has panicked, which `send` passes on.
    fn pass_batch(&mut self) {
        let _ = self.batches.send(mem::replace(&mut self.batch, Vec::with_capacity(BATCH)));
    }
}

fn add_up(batches: Receiver<Vec<(Key, u64)>>) -> HashMap<Key, Sum> {
    let mut sums: HashMap<Key, Sum> = HashMap::default();
    for batch in batches {
        for (key, length) in batch {
            let sum = sums.entry(key).or_default();
            sum.count += 1;
            sum.time = sum.time.saturating_add(length);
            sum.longest = sum.longest.max(length);
        }
    }
    sums
}

impl Sink for Sums<'_> {
    fn measure(&mut self, measure: &Measure<'_>) {
        let Measure {
            count: 1, owner: Owner::Defined(thread), labels: Some(object), weight, ..
        } = *measure
        else {
            return self.sink.measure(measure);
        };
        self.batch.push(((thread.0, object.0, wait_bucket(weight).0), weight));
        if self.batch.len() == BATCH {
            self.pass_batch();
        }
    }
}
