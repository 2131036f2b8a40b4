//! What the perf.data reader does for its sink.

use proftally_capture::{Measure, Sink, read_stream};

use crate::collect::all_needs;
use crate::perf_writer::*;

#[derive(Default)]
struct Watcher {
    cpus: Vec<Option<u32>>,
    /// The time of each checkpoint, and how many samples came before it.
    checkpoints: Vec<(u64, usize)>,
    limit: Option<usize>,
}

impl Sink for Watcher {
    fn measure(&mut self, measure: &Measure<'_>) {
        self.cpus.push(measure.cpu);
    }

    fn next_checkpoint(&self) -> Option<u64> {
        Some(995 + 1000 * self.checkpoints.len() as u64)
    }

    fn checkpoint(&mut self, time: u64) {
        self.checkpoints.push((time, self.cpus.len()));
    }

    fn is_done(&self) -> bool {
        self.limit.is_some_and(|limit| self.cpus.len() >= limit)
    }
}

/// 300 samples, 10 ns apart, on three CPUs in turn, as a file and as a pipe.
fn recordings() -> [Vec<u8>; 2] {
    const CPU: u64 = 1 << 7;
    let mut recording = Recording::new(true, &[Attr { fields: CPU, ..Attr::default() }]);
    for index in 0..300 {
        let start = recording.bytes().u64(1).u64(IP).u32(PID).u32(PID).u64(50 + 10 * index);
        recording.record(SAMPLE, MISC_USER, start.u32(index as u32 % 3).u32(0).u64(1));
    }
    [recording.file(), recording.pipe()]
}

#[test]
fn samples_have_their_cpus_and_checkpoints_fall_between_them() {
    for bytes in recordings() {
        let mut watcher = Watcher::default();
        let outcome = read_stream(&mut &bytes[..], &all_needs(), &mut watcher).unwrap();
        assert!(!outcome.was_stopped);
        assert_eq!(watcher.cpus, Vec::from_iter((0..300).map(|index| Some(index % 3))));
        assert_eq!(watcher.checkpoints, [(1000, 100), (2000, 200)]);
    }
}

#[test]
fn a_sink_that_is_done_stops_the_read() {
    for bytes in recordings() {
        let mut watcher = Watcher { limit: Some(10), ..Watcher::default() };
        let outcome = read_stream(&mut &bytes[..], &all_needs(), &mut watcher).unwrap();
        assert!(outcome.was_stopped && outcome.damage.is_none());
        assert!((10..100).contains(&watcher.cpus.len()), "{}", watcher.cpus.len());
    }
}
