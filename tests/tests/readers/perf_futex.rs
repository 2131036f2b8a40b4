//! Waits from futex tracepoints.

use std::path::Path;

use proftally_capture::{Frames, Kind, Measure, Metric, Sink, Stack, StackId, read_stream};
use proftally_tests::{fixture, scratch, tool};

use crate::collect::{Collected, all_needs, try_collect};
use crate::perf_recorded::record;
use crate::perf_writer::*;

fn check_waits(options: &str, directory: &Path) -> Option<()> {
    let (capture, program) = record(options, &fixture("futex/waits"), "", directory)?;
    let own_times = program.sums("object", "ns");
    let report = tool("contention").args("--format csv").arg(&capture).ok().rows();
    let by_length = |waits: u64, open: u64| {
        let rows = report
            .iter()
            .filter(|row| (row.number("waits"), row.number("open_waits")) == (waits, open));
        rows.map(|row| row.number("wait_ns")).max()
    };
    // The program's clock runs around each call, and a timeout is never early.
    let timed_out = by_length(3, 0).expect("three waits that time out");
    assert!((120_000_000..=own_times["timed_out"]).contains(&timed_out), "{report:?}");
    let woken = by_length(1, 0).expect("one wait that is woken");
    assert!((timed_out..=own_times["woken"]).contains(&woken), "{report:?}");
    assert_eq!(by_length(0, 1), Some(0), "one wait is open at the end: {report:?}");
    assert_eq!(by_length(5, 0), None, "a call that does not sleep is no wait");

    let profile = directory.join("waits.pb.gz");
    tool("pprof-write").arg("-o").arg(&profile).arg(&capture).ok();
    let waits =
        |input| tool("contention").args("--format csv").arg(input).ok().sums("object", "wait_ns");
    assert_eq!(waits(&profile), waits(&capture));
    Some(())
}

#[test]
fn waits_match_the_programs_own_clock() {
    let directory = scratch();
    check_waits("-g -e syscalls:sys_enter_futex,syscalls:sys_exit_futex", directory.path());
}

#[test]
fn raw_system_calls_give_the_same_waits() {
    let directory = scratch();
    check_waits("-e raw_syscalls:sys_enter,raw_syscalls:sys_exit", directory.path());
}

#[test]
fn a_call_that_two_tracepoints_see_counts_once() {
    let directory = scratch();
    check_waits("-e raw_syscalls:*,syscalls:sys_*_futex", directory.path());
}

enum Call {
    Enter { command: u32 },
    Exit { result: i32 },
}

const WAIT: u32 = 128;
const WAKE: u32 = 129;

/// The two tracepoints on a big-endian 32-bit machine, whose fields lie elsewhere than ours.
fn futex_recording(fields: u64) -> Recording {
    let attr = |config| Attr { kind: 2, config, fields, ..Attr::default() };
    let mut recording = Recording::new(true, &[attr(70), attr(71)]);
    let formats = [
        "name: sys_enter_futex\nID: 70\nformat:\n\
         \tfield:int op;\toffset:4;\tsize:4;\tsigned:0;\n\
         \tfield:u32 * uaddr;\toffset:8;\tsize:4;\tsigned:0;\n",
        "name: sys_exit_futex\nID: 71\nformat:\n\tfield:long ret;\toffset:8;\tsize:4;\tsigned:1;\n",
    ];
    recording.describe_tracepoints("syscalls", &formats);
    recording
}

/// `chain` is empty unless the recording has call chains.
fn add_call(recording: &mut Recording, time: u64, call: &Call, chain: &[u64]) {
    let (id, [second, third]) = match *call {
        Call::Enter { command } => (1, [command, 0x4000]),
        Call::Exit { result } => (11, [0, result as u32]),
    };
    let sample = recording.start_sample(id, PID, time, 1).words(chain);
    recording.record(SAMPLE, MISC_USER, sample.u32(12).u32(0).u32(second).u32(third));
}

/// The waits in one thread's calls.
fn waits_of(calls: &[(u64, Call)]) -> [Collected; 2] {
    let mut recording = futex_recording(RAW);
    for (time, call) in calls {
        add_call(&mut recording, *time, call, &[]);
    }
    let mut needs = all_needs();
    needs.kinds = vec![Kind::Waits];
    [recording.file(), recording.pipe()].map(|bytes| try_collect(&bytes, &needs).unwrap())
}

#[test]
fn lost_entries_and_exits_invent_no_waits() {
    let calls = [
        (1, Call::Exit { result: 0 }),
        (10, Call::Enter { command: WAIT }),
        (20, Call::Enter { command: WAIT }),
        (23, Call::Exit { result: 0 }),
        (30, Call::Enter { command: WAIT }),
        (40, Call::Enter { command: WAKE }),
        (41, Call::Exit { result: 1 }),
        (50, Call::Enter { command: WAIT }),
        (55, Call::Exit { result: -512 }),
        (60, Call::Enter { command: WAIT }),
    ];
    for read in waits_of(&calls) {
        assert_eq!(read.weights(), [3, 5, 0]);
        assert_eq!(read.metric(Metric::OpenWaits), 1);
        assert!(read.outcome.warnings[0].starts_with("2 wait(s) began while"), "{read:?}");
    }
}

/// Keeps the length and the user frames of each wait.
#[derive(Default)]
struct WaitStacks {
    stacks: Vec<Vec<u64>>,
    waits: Vec<(u64, Vec<u64>)>,
}

impl Sink for WaitStacks {
    fn define_stack(&mut self, _: StackId, frames: &Frames<'_>) {
        let Frames::Chain(_, chain) = frames else { panic!("{frames:?}") };
        self.stacks.push(chain.user.to_vec());
    }

    fn measure(&mut self, measure: &Measure<'_>) {
        let Stack::Defined(id) = measure.stack else { panic!("{measure:?}") };
        self.waits.push((measure.weight, self.stacks[id.0 as usize].clone()));
    }
}

/// The kernel sends the frames when the thread returns to user space, after the call's exit.
#[test]
fn a_wait_gets_the_callers_in_its_deferred_chain() {
    const DEFERRED: u64 = -640i64 as u64;
    let mut recording = futex_recording(RAW | CALLCHAIN);
    for (start, length, result, caller) in [
        (100, 1, 0, Some(0xa)),
        (200, 2, -11, Some(0xb)),
        (300, 3, 0, None),
        (400, 4, -512, Some(0xd)),
        (500, 5, 0, Some(0xe)),
    ] {
        let chain = [2, DEFERRED, start];
        add_call(&mut recording, start, &Call::Enter { command: WAIT }, &chain);
        add_call(&mut recording, start + length, &Call::Exit { result }, &chain);
        if let Some(caller) = caller {
            recording.timed(22, recording.bytes().words(&[start, 2, IP, caller]), start + 50, 1);
        }
    }
    let (mut needs, mut read) = (all_needs(), WaitStacks::default());
    needs.kinds = vec![Kind::Waits];
    let outcome = read_stream(&mut &recording.file()[..], &needs, &mut read).unwrap();
    let expected = [(1, vec![IP, 0xa]), (3, vec![IP]), (4, vec![IP, 0xd]), (5, vec![IP, 0xe])];
    assert_eq!(read.waits, expected);
    assert!(outcome.warnings[0].starts_with("1 wait(s) have no callers"), "{outcome:?}");
}
