//! What the sampling recorder sends to a sink, and what it does for one.

use std::collections::BTreeSet;
use std::ffi::OsString;

use proftally_capture::{Kind, Measure, Needs, Sink, Task, TaskId, read_file};
use proftally_record::{Recording, Run, samples};
use proftally_tests::{fixture, scratch, tool};

use crate::fault_samples::{EVERY_FAULT, faults, has_two_cpus};
use crate::has_perf_events;

#[derive(Default)]
struct Watcher {
    /// The time and the CPU of each sample.
    samples: Vec<(u64, Option<u32>)>,
    /// The time of each checkpoint, and how many samples came before it.
    checkpoints: Vec<(u64, usize)>,
    checkpoint_every: Option<u64>,
    started: usize,
    running: BTreeSet<TaskId>,
}

impl Sink for Watcher {
    fn task(&mut self, task: &Task<'_>) {
        match *task {
            Task::Start { task, .. } | Task::Exec(task, _) => {
                self.started += usize::from(self.running.insert(task));
            }
            Task::End(task) => _ = self.running.remove(&task),
            _ => {}
        }
    }

    fn measure(&mut self, measure: &Measure<'_>) {
        self.samples.push((measure.time.unwrap(), measure.cpu));
    }

    fn next_checkpoint(&self) -> Option<u64> {
        Some(self.checkpoints.last().map_or(0, |&(time, _)| time) + self.checkpoint_every?)
    }

    fn checkpoint(&mut self, time: u64) {
        self.checkpoints.push((time, self.samples.len()));
    }

    fn is_done(&self) -> bool {
        self.checkpoints.len() >= 5 && self.samples.len() >= 50
    }
}

fn needs() -> Needs {
    let mut needs = Needs::default();
    needs.kinds = vec![Kind::Samples];
    needs
}

fn record(event: &str, program: &str, arguments: &str, watcher: &mut Watcher) -> Recording {
    let mut run = Run::default();
    run.command.push(fixture(program).into());
    run.command.extend(arguments.split(' ').map(OsString::from));
    run.events.push(event.into());
    samples(&run, &needs(), watcher).unwrap()
}

#[test]
fn a_checkpoint_divides_the_samples_and_the_sink_can_end_the_run() {
    if !has_perf_events() {
        return;
    }
    let mut watcher = Watcher { checkpoint_every: Some(30_000_000), ..Watcher::default() };
    let recording = record("cpu-clock", "cpu/split", "100000", &mut watcher);
    assert!(recording.outcome.was_stopped && watcher.is_done());
    for &(checkpoint, sent) in &watcher.checkpoints {
        assert!(watcher.samples[..sent].iter().all(|&(time, _)| time < checkpoint));
        // A virtual CPU can be paused between a sample's time and its place in the ring.
        let late = watcher.samples[sent..].iter().filter(|&&(time, _)| time < checkpoint);
        assert!(late.count() <= 1);
    }
}

#[test]
fn a_sample_has_its_cpu() {
    if !has_perf_events() || !has_two_cpus() {
        return;
    }
    let mut watcher = Watcher::default();
    record("page-faults/period=1/", "sampling/faults", "even 3000 odd 1000", &mut watcher);
    let on_odd = watcher.samples.iter().filter(|(_, cpu)| cpu.unwrap() % 2 == 1).count();
    let on_even = watcher.samples.len() - on_odd;
    assert!(
        (3000..3200).contains(&on_even) && (1000..1200).contains(&on_odd),
        "{on_even} {on_odd}"
    );
}

#[test]
fn a_thread_that_calls_exec_ends_under_its_old_id() {
    if !has_perf_events() {
        return;
    }
    let mut watcher = Watcher::default();
    record("cpu-clock", "sampling/faults", "exec 1", &mut watcher);
    assert_eq!((watcher.started, watcher.running.len()), (3, 0));
}

#[test]
fn threads_end_though_the_records_of_that_are_lost() {
    if !has_perf_events() {
        return;
    }
    let directory = scratch();
    let hitprof = tool("hitprof").dir(&directory).args("--no-stacks --save x.data");
    let said = faults(hitprof.args(EVERY_FAULT), "even start stop 20000 end continue").ok().stderr;
    assert!(said.contains("names may be missing"), "{said}");
    let mut watcher = Watcher::default();
    read_file(&directory.path().join("x.data"), &needs(), &mut watcher).unwrap();
    assert_eq!((watcher.started, watcher.running.len()), (501, 0));
}
