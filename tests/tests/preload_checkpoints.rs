//! The preload recorders' checkpoints, on a program that goes through known phases.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use proftally_capture::{Measure, Metric, Needs, Owner, Sink, Task, Thread, ThreadId};
use proftally_record::{Error, Recording, Run};
use proftally_tests::{fixture, scratch};

const INTERVAL: u64 = 20_000_000;

type Recorder = fn(&Run, &Needs, &mut dyn Sink) -> Result<Recording, Error>;

/// What a sink has been sent so far.
#[derive(Clone, Debug, Default)]
struct Totals {
    /// By the size of an allocation, or 0.
    counts: BTreeMap<u64, u64>,
    metrics: BTreeMap<(u64, Metric), u64>,
    weight: u64,
    measures: u64,
    process_names: BTreeMap<u32, String>,
    task_names: BTreeSet<String>,
    ended_processes: u64,
}

impl Totals {
    fn metric(&self, size: u64, metric: Metric) -> u64 {
        self.metrics.get(&(size, metric)).copied().unwrap_or(0)
    }
}

/// Keeps the totals after each phase, and then lets the program go on.
struct Snapshots<'a> {
    directory: &'a Path,
    totals: Totals,
    phases: Vec<Totals>,
    next: Option<u64>,
    /// The checkpoints since the present phase was seen to be done.
    since_done: u32,
    last_phase: Option<usize>,
}

impl Sink for Snapshots<'_> {
    fn task(&mut self, task: &Task<'_>) {
        match task {
            Task::End(task) if task.pid == task.tid => self.totals.ended_processes += 1,
            Task::Name(_, name) => {
                self.totals.task_names.insert(String::from_utf8_lossy(name).into());
            }
            _ => {}
        }
    }

    fn define_thread(&mut self, id: ThreadId, thread: &Thread<'_>) {
        self.totals.process_names.insert(id.0, String::from_utf8_lossy(thread.process).into());
    }

    fn measure(&mut self, measure: &Measure<'_>) {
        assert_ne!(measure.owner, Owner::Unknown);
        let size = measure.size.unwrap_or(0);
        self.totals.measures += 1;
        self.totals.weight += measure.weight;
        *self.totals.counts.entry(size).or_default() += measure.count;
        for &(metric, value) in measure.metrics {
            *self.totals.metrics.entry((size, metric)).or_default() += value;
        }
        for &(metric, value) in measure.withdrawn {
            let total = self.totals.metrics.get_mut(&(size, metric)).expect("it was sent");
            *total = total.checked_sub(value).expect("no more is withdrawn than was sent");
        }
    }

    fn next_checkpoint(&self) -> Option<u64> {
        self.next
    }

    fn checkpoint(&mut self, time: u64) {
        assert!(self.next.is_some_and(|asked| asked <= time));
        self.next = Some(time + INTERVAL);
        let phase = self.phases.len() + 1;
        if self.directory.join(format!("done-{phase}")).exists() {
            self.since_done += 1;
        }
        // The first may have begun before the phase was done, and an exit is seen one later.
        if self.since_done == 3 {
            self.since_done = 0;
            self.phases.push(self.totals.clone());
            if !self.is_done() {
                fs::write(self.directory.join(format!("go-{phase}")), "").unwrap();
            }
        }
    }

    fn is_done(&self) -> bool {
        self.last_phase == Some(self.phases.len())
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Plan {
    EveryPhase,
    NoCheckpoints,
    StopAfter(usize),
}

/// The totals after each phase, and then at the end.
fn record(recorder: Recorder, has_times: bool, plan: Plan) -> (Vec<Totals>, Recording) {
    let directory = scratch();
    let mut run = Run::default();
    run.command = vec![fixture("locks/phases").into(), directory.path().into()];
    run.duration = Some(std::time::Duration::from_secs(100));
    let mut needs = Needs::default();
    (needs.stacks, needs.frees, needs.times) = (true, true, has_times);
    let mut sink = Snapshots {
        directory: directory.path(),
        totals: Totals::default(),
        phases: Vec::new(),
        next: (plan != Plan::NoCheckpoints).then_some(INTERVAL),
        since_done: 0,
        last_phase: if let Plan::StopAfter(phase) = plan { Some(phase) } else { None },
    };
    if plan == Plan::NoCheckpoints {
        for phase in 1..=3 {
            fs::write(directory.path().join(format!("go-{phase}")), "").unwrap();
        }
    }
    let recording = recorder(&run, &needs, &mut sink).unwrap();
    assert_eq!(recording.status, Some(0));
    sink.phases.push(sink.totals);
    (sink.phases, recording)
}

#[test]
fn waits_are_sent_as_they_end_and_open_ones_are_withdrawn() {
    for has_times in [false, true] {
        let (phases, _) = record(proftally_record::waits, has_times, Plan::EveryPhase);
        let waits = |totals: &Totals| (totals.counts[&0], totals.metric(0, Metric::OpenWaits));
        assert_eq!(Vec::from_iter(phases.iter().map(waits)), [(3, 1), (4, 0), (4, 0), (5, 0)]);
        let open_time = phases[0].metric(0, Metric::OpenTime);
        assert!(open_time >= 100_000_000, "it lasted through the spinning");
        assert!(phases[1].weight - phases[0].weight >= open_time);
        assert_eq!(phases[3].metric(0, Metric::OpenTime), 0);
        assert_eq!(phases[1].measures, phases[2].measures, "nothing has changed");
        assert_eq!(phases[0].ended_processes, 1);

        let (plain, _) = record(proftally_record::waits, has_times, Plan::NoCheckpoints);
        assert_eq!(Vec::from_iter(plain.iter().map(waits)), [(5, 0)]);
    }
}

#[test]
fn live_blocks_and_the_peak_follow_the_phases() {
    let blocks = |totals: &Totals, size: u64| {
        let at_peak = totals.metric(size, Metric::PeakBytes) / size;
        (totals.counts[&size], totals.metric(size, Metric::LiveObjects), at_peak)
    };
    let (phases, _) = record(proftally_record::allocations, false, Plan::EveryPhase);
    let own = Vec::from_iter(phases.iter().map(|totals| blocks(totals, 1001)));
    assert_eq!(own, [(10, 10, 10), (10, 4, 10), (10, 4, 10), (10, 4, 4)]);
    assert!(phases.iter().all(|totals| blocks(totals, 1002) == (5, 5, 5)), "the child's stay");
    assert_eq!(phases[1].measures, phases[2].measures, "nothing has changed");

    let (plain, _) = record(proftally_record::allocations, false, Plan::NoCheckpoints);
    assert_eq!([1001, 1002].map(|size| blocks(&plain[0], size)), [(10, 4, 4), (5, 5, 5)]);
}

#[test]
fn threads_are_defined_again_when_their_process_is_renamed() {
    let (phases, _) = record(proftally_record::waits, false, Plan::EveryPhase);
    // The child's thread comes first or last, and keeps its name.
    let renamed =
        |totals: &Totals| totals.process_names.values().filter(|it| *it == "renamed").count();
    assert_eq!(phases[0].process_names.len(), 4);
    assert_eq!((renamed(&phases[0]), renamed(&phases[1])), (0, 3));
}

#[test]
fn cpu_timers_are_read_at_checkpoints_too() {
    let itself =
        proftally_tests::Run::new(fixture("tasks/no-perf")).arg(std::env::current_exe().unwrap());
    let output = itself.args("--ignored --exact where_perf_events_are_forbidden").output();
    assert!(output.stdout.contains(" 1 passed"), "{}{}", output.stdout, output.stderr);
}

#[test]
#[ignore = "the test above runs it under a seccomp filter"]
fn where_perf_events_are_forbidden() {
    let (phases, recording) = record(proftally_record::samples, false, Plan::EveryPhase);
    assert!(recording.outcome.warnings[0].contains("CPU timers"));
    // Each of two phases spins for 100 ms. A timer fires up to a few of the kernel's ticks late.
    assert!(phases[0].weight >= 60_000_000 && phases[1].weight >= phases[0].weight + 60_000_000);
    let used = (recording.user + recording.system).as_nanos() as u64;
    assert!(phases[3].weight <= used + 40_000_000, "no sample is sent twice: {phases:?}");
    assert!(!phases[0].task_names.contains("renamed") && phases[1].task_names.contains("renamed"));
}

#[test]
fn a_sink_that_is_done_ends_the_recording() {
    let (phases, recording) = record(proftally_record::waits, false, Plan::StopAfter(1));
    assert!(recording.outcome.was_stopped);
    assert_eq!((phases[1].counts[&0], phases[1].metric(0, Metric::OpenWaits)), (3, 1));
}
