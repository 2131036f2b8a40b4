//! Wall-clock time from switch records and the scheduler's tracepoints.

use std::collections::BTreeMap;

use proftally_capture::{Measure, Outcome, Owner, Sink, Stack, ThreadState, read_stream};
use proftally_tests::{Output, fixture, peer, scratch, tool};
use proptest::prelude::*;

use crate::collect::all_needs;
use crate::perf_recorded::record;
use crate::perf_writer::*;
use crate::seeded;

const MS: u64 = 1_000_000;
const CONTEXT_SWITCH: u32 = 26;
const ENABLE_ON_EXEC: u32 = 12;
const OUT: u16 = 1 << 13;
const PREEMPTED: u16 = OUT | 1 << 14;

fn wall(options: &str, capture: &std::path::Path) -> Output {
    tool("hitprof").args("--wall --format csv").args(options).arg(capture).ok()
}

#[test]
fn switch_records_add_up_to_what_perf_script_lists() {
    let directory = scratch();
    let options = "-e cpu-clock:u --switch-events";
    let Some((capture, _)) = record(options, &fixture("switches/naps"), "", directory.path())
    else {
        return;
    };
    let script = peer("perf").unwrap().args("script --ns --show-switch-events -F time -i");
    let (mut expected, mut left) = (BTreeMap::new(), None);
    for line in script.arg(&capture).ok().stdout.lines() {
        let Some((time, switch)) = line.split_once(": PERF_RECORD_SWITCH") else { continue };
        let time: u64 = time.trim().replace('.', "").parse().unwrap();
        if switch.contains("OUT") {
            left = Some((time, if switch.contains("preempt") { "runnable" } else { "off-cpu" }));
        } else if let Some((since, state)) = left.take() {
            *expected.entry(state.to_owned()).or_insert(0) += time - since;
        }
    }
    let mut ours = wall("--by state", &capture).sums("state", "weight");
    assert!(ours.remove("running").unwrap() >= 55 * MS);
    assert!(expected["off-cpu"] >= 180 * MS);
    assert_eq!(ours, expected);
}

#[test]
fn tracepoints_give_each_function_the_time_on_its_own_clock() {
    let directory = scratch();
    let options = "--call-graph dwarf,2048 --switch-events \
                   -e sched:sched_switch,sched:sched_waking,cpu-clock/period=1000000/";
    let Some((capture, program)) = record(options, &fixture("switches/naps"), "", directory.path())
    else {
        return;
    };
    let ours = wall("--inclusive", &capture).sums("function", "inclusive_weight");
    for (function, own) in program.sums("function", "ns") {
        // A sample can take a little of the running time next to a function.
        assert!(ours[&function].abs_diff(own) < own / 20 + 4 * MS, "{function}: {ours:?}, {own}");
    }
}

/// Nanoseconds by thread, state and innermost caller.
#[derive(Default)]
struct Times(BTreeMap<(i32, &'static str, u64), u64>);

impl Sink for Times {
    fn measure(&mut self, measure: &Measure<'_>) {
        let Owner::Task(task) = measure.owner else { panic!("{measure:?}") };
        let place = match measure.stack {
            Stack::Chain(chain) => chain.user.last().copied().unwrap_or(0),
            _ => 0,
        };
        let state = measure.state.map_or("none", ThreadState::name);
        *self.0.entry((task.tid, state, place)).or_default() += measure.weight;
    }
}

type Rows = Vec<(i32, &'static str, u64, u64)>;

fn read(recording: &Recording) -> (Rows, Outcome) {
    let mut needs = all_needs();
    needs.wall = true;
    let [(times, outcome), (piped, _)] = [recording.file(), recording.pipe()].map(|bytes| {
        let mut times = Times::default();
        let outcome = read_stream(&mut &bytes[..], &needs, &mut times).unwrap();
        (times.0, outcome)
    });
    assert_eq!(times, piped);
    (times.into_iter().map(|((tid, state, at), time)| (tid, state, at, time)).collect(), outcome)
}

fn with_switch_records() -> Recording {
    Recording::new(false, &[Attr { kind: 1, flags: vec![CONTEXT_SWITCH], ..Attr::default() }])
}

fn add_switch(recording: &mut Recording, tid: u32, time: u64, misc: u16) {
    recording.record(14, misc, recording.bytes().u32(PID).u32(tid).u64(time).u64(1));
}

fn with_tracepoints(has_wake_ups: bool, flags: &[u32]) -> Recording {
    let (fields, flags) = (RAW | CALLCHAIN, flags.to_vec());
    let attr = |config| Attr { kind: 2, config, fields, flags: flags.clone(), ..Attr::default() };
    let mut recording =
        Recording::new(false, &[attr(70), attr(71)][..1 + usize::from(has_wake_ups)]);
    let field =
        |name, offset| format!("\tfield:int {name};\toffset:{offset};\tsize:4;\tsigned:1;\n");
    let switch = [field("prev_pid", 0), field("prev_state", 4), field("next_pid", 8)].concat();
    let formats = [
        format!("name: sched_switch\nID: 70\nformat:\n{switch}"),
        format!("name: sched_waking\nID: 71\nformat:\n{}", field("pid", 0)),
    ];
    recording.describe_tracepoints("sched", &formats);
    recording
}

/// A sample of thread `tid`, whose caller is at `place`.
fn add_tracepoint(recording: &mut Recording, id: u64, at: (u32, u64, u64), raw: [u32; 3]) {
    let (tid, time, place) = at;
    let sample = recording.start_sample(id, tid, time, 1).words(&[3, USER, IP, place]);
    recording.record(
        SAMPLE,
        MISC_USER,
        raw.into_iter().fold(sample.u32(12), |all, it| all.u32(it)),
    );
}

/// Thread 7 sleeps at 0xa0 until 8 wakes it, and takes the CPU from 8 at 0xb0. The kernel numbers
/// them `shift` higher.
fn two_threads(has_wake_ups: bool, shift: u32) -> Recording {
    let mut recording = with_tracepoints(has_wake_ups, &[]);
    let (first, second) = (7 + shift, 8 + shift);
    recording.name(1000, "both");
    add_tracepoint(&mut recording, 1, (7, 1010, 0xa0), [first, 1, second]);
    if has_wake_ups {
        add_tracepoint(&mut recording, 11, (8, 1100, 0xc0), [first, 0, 0]);
    }
    add_tracepoint(&mut recording, 1, (8, 1130, 0xb0), [second, 0x100, first]);
    add_tracepoint(&mut recording, 1, (7, 1135, 0xa0), [first, 2, 0]);
    recording.name(1200, "both");
    recording
}

#[test]
fn a_wake_up_parts_blocked_from_runnable_in_any_pid_namespace() {
    for shift in [0, 5000] {
        let (rows, outcome) = read(&two_threads(true, shift));
        let expected = [
            (7, "blocked", 0xa0, 90 + 65),
            (7, "runnable", 0xa0, 30),
            (7, "running", 0, 10 + 5),
            (8, "off-cpu", 0, 10),
            (8, "runnable", 0xb0, 70),
            (8, "running", 0, 120),
        ];
        assert_eq!(rows, expected);
        assert!(!outcome.is_partial && outcome.warnings.is_empty(), "{outcome:?}");
    }
}

#[test]
fn a_sleep_is_off_cpu_without_wake_ups() {
    let (rows, _) = read(&two_threads(false, 0));
    assert_eq!(rows[..2], [(7, "off-cpu", 0xa0, 120 + 65), (7, "running", 0, 15)]);
}

#[test]
fn switches_of_chosen_threads_alone_are_not_taken_for_time() {
    let mut recording = with_tracepoints(false, &[ENABLE_ON_EXEC]);
    add_tracepoint(&mut recording, 1, (7, 1010, 0xa0), [7, 1, 0]);
    add_tracepoint(&mut recording, 1, (7, 1500, 0xa0), [7, 1, 0]);
    let (rows, outcome) = read(&recording);
    assert!(rows.iter().all(|row| row.1 == "none"), "{rows:?}");
    assert!(outcome.warnings[0].contains("--switch-events"), "{outcome:?}");
}

#[test]
fn time_with_a_lost_switch_is_left_out_and_reported() {
    let mut recording = with_switch_records();
    for (time, misc) in [(1000, OUT), (1100, 0), (1110, PREEMPTED), (1500, OUT), (1520, 0)] {
        add_switch(&mut recording, 7, time, misc);
    }
    let (rows, outcome) = read(&recording);
    assert_eq!(rows, [(7, "off-cpu", 0, 120), (7, "running", 0, 10)]);
    assert!(outcome.is_partial && outcome.warnings[0].starts_with("390.0ns"), "{outcome:?}");
}

#[test]
fn each_threads_parts_add_up_to_its_life() {
    let steps = prop::collection::vec((7..10u32, 1..5000u64, 0..3usize), 1..60);
    proptest!(seeded(), |(steps in steps)| {
        let mut recording = with_switch_records();
        let (mut time, mut is_off) = (1000, BTreeMap::new());
        recording.name(time, "first");
        for (tid, pause, action) in steps {
            time += pause;
            let is_off = is_off.entry(tid).or_insert(action == 0);
            match (*is_off, action) {
                (true, _) => add_switch(&mut recording, tid, time, 0),
                (false, 2) => {
                    recording.record(SAMPLE, MISC_USER, recording.start_sample(1, tid, time, 1));
                    continue;
                }
                (false, _) => add_switch(&mut recording, tid, time, [OUT, PREEMPTED][action]),
            }
            *is_off = !*is_off;
        }
        let (rows, _) = read(&recording);
        for &tid in is_off.keys() {
            let parts = rows.iter().filter(|row| row.0 == tid as i32).map(|row| row.3);
            prop_assert_eq!(parts.sum::<u64>(), time - 1000);
        }
    });
}
