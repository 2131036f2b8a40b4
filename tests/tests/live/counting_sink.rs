//! What the counting recorder does for a sink.

use std::collections::BTreeMap;
use std::fs;

use proftally_capture::{Counter, Owner, Sink, TaskId};
use proftally_record::{Run, counters};
use proftally_tests::fixture;

use crate::has_perf_events;

/// Takes checkpoints until one of them shows the fixture's three threads with their pages.
#[derive(Default)]
struct Watcher {
    faults: BTreeMap<TaskId, u64>,
    last_checkpoint: u64,
    /// The threads' counts at the checkpoint that ended the recording.
    seen: Option<Vec<u64>>,
    caught_signals: Option<String>,
}

impl Watcher {
    fn counts_of_later_threads(&self) -> Vec<u64> {
        let later = self.faults.iter().filter(|(task, _)| task.tid != task.pid);
        let mut counts: Vec<u64> = later.map(|(_, &count)| count).collect();
        counts.sort();
        counts
    }
}

impl Sink for Watcher {
    fn counter(&mut self, counter: &Counter) {
        let Owner::Task(task) = counter.owner else { panic!("a count has no owner") };
        *self.faults.entry(task).or_default() += counter.value;
    }

    fn next_checkpoint(&self) -> Option<u64> {
        Some(self.last_checkpoint + 10_000_000)
    }

    fn checkpoint(&mut self, time: u64) {
        assert!(time >= self.last_checkpoint + 10_000_000);
        self.last_checkpoint = time;
        self.caught_signals = Some(caught_signals());
        let counts = self.counts_of_later_threads();
        if counts.len() == 3 && counts.iter().zip([100, 200, 300]).all(|(&n, pages)| n >= pages) {
            self.seen = Some(counts);
        }
    }

    fn is_done(&self) -> bool {
        self.seen.is_some() || self.last_checkpoint > 60_000_000_000
    }
}

/// The low half of the mask: glibc takes two signals above it when the first thread is made.
fn caught_signals() -> String {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let mask = status.lines().find(|line| line.starts_with("SigCgt:")).unwrap();
    mask[mask.len() - 7..].to_owned()
}

#[test]
fn a_checkpoint_has_the_counts_of_running_threads_and_the_sink_can_end_the_run() {
    if !has_perf_events() {
        return;
    }
    let mut run = Run::default();
    run.command = vec![fixture("counting/scenes").into(), "forever".into()];
    run.events.push("page-faults".into());
    let before = caught_signals();
    let mut watcher = Watcher::default();
    let recording = counters(&run, &mut watcher).unwrap();
    assert!(recording.outcome.was_stopped && recording.status == Some(0));
    assert!(watcher.seen.is_some(), "{:?}", watcher.faults);
    // What was sent at the checkpoints is not sent again at the end.
    for (count, pages) in watcher.counts_of_later_threads().into_iter().zip([100, 200, 300]) {
        assert!((pages..pages + 30).contains(&count), "{:?}", watcher.faults);
    }
    assert_eq!(watcher.caught_signals, Some(before));
}
