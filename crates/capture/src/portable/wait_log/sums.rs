//! Adds up finished waits before they are sent, for a caller that needs no times.
//!
//! A long log touches its buckets at random, so nearly every wait misses the processor's cache.
//! Looked up in batches, many of those misses are served at once.

use foldhash::HashMap;

use crate::pprof_schema::wait_bucket;
use crate::{LabelsId, Measure, Metric, Owner, SeriesId, Sink, ThreadId};

const BATCH: usize = 1024;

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
    sums: HashMap<Key, Sum>,
}

impl<'a> Sums<'a> {
    pub(super) fn new(sink: &'a mut dyn Sink) -> Self {
        Self { sink, batch: Vec::with_capacity(BATCH), sums: HashMap::default() }
    }

    pub(super) fn send(mut self) {
        self.add_batch();
        let mut sums: Vec<_> = self.sums.into_iter().collect();
        sums.sort_unstable_by_key(|&(key, _)| key);
        for ((thread, object, _), sum) in sums {
            self.sink.measure(&Measure {
                metrics: &[(Metric::LongestWait, sum.longest)],
                labels: Some(LabelsId(object)),
                ..Measure::new(SeriesId(0), Owner::Defined(ThreadId(thread)), sum.count, sum.time)
            });
        }
    }

    fn add_batch(&mut self) {
        for (key, length) in self.batch.drain(..) {
            let sum = self.sums.entry(key).or_default();
            sum.count += 1;
            sum.time = sum.time.saturating_add(length);
            sum.longest = sum.longest.max(length);
        }
    }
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
            self.add_batch();
        }
    }
}
