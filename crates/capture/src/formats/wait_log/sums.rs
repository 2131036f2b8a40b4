//! Adds up finished waits before they are sent, for a caller that needs no times.

use foldhash::HashMap;

use crate::pprof_schema::wait_bucket;
use crate::{LabelsId, Measure, Metric, Owner, SeriesId, Sink, ThreadId};

/// A long log touches its buckets at random, so nearly every wait misses the processor's cache.
/// The misses of a batch are served at once.
const BATCH: usize = 4096;

/// Thread, object and the bucket's shortest wait.
type Key = (u32, u32, u64);

#[derive(Default)]
struct Sum {
    count: u64,
    time: u64,
    longest: u64,
}

/// A sink for the measures of a [`crate::waits::Pairing`].
#[derive(Default)]
pub(super) struct Sums {
    batch: Vec<(Key, u64)>,
    finished: HashMap<Key, Sum>,
    open: Vec<(Measure<'static>, Vec<(Metric, u64)>)>,
}

impl Sums {
    pub(super) fn send(mut self, sink: &mut dyn Sink) {
        self.add_batch();
        for (measure, metrics) in &self.open {
            sink.measure(&Measure { metrics, ..*measure });
        }
        let mut finished: Vec<_> = self.finished.into_iter().collect();
        finished.sort_unstable_by_key(|&(key, _)| key);
        for ((thread, object, _), sum) in finished {
            if sink.is_done() {
                break;
            }
            sink.measure(&Measure {
                metrics: &[(Metric::LongestWait, sum.longest)],
                labels: Some(LabelsId(object)),
                ..Measure::new(SeriesId(0), Owner::Defined(ThreadId(thread)), sum.count, sum.time)
            });
        }
    }

    fn add_batch(&mut self) {
        for (key, length) in self.batch.drain(..) {
            let sum = self.finished.entry(key).or_default();
            sum.count += 1;
            sum.time = sum.time.saturating_add(length);
            sum.longest = sum.longest.max(length);
        }
    }
}

impl Sink for Sums {
    fn measure(&mut self, measure: &Measure<'_>) {
        let Measure { series, owner, count, weight, labels, metrics, .. } = *measure;
        let (1, Owner::Defined(thread), Some(object)) = (count, owner, labels) else {
            let open = Measure { labels, ..Measure::new(series, owner, count, weight) };
            return self.open.push((open, metrics.to_vec()));
        };
        self.batch.push(((thread.0, object.0, wait_bucket(weight).0), weight));
        if self.batch.len() == BATCH {
            self.add_batch();
        }
    }
}
