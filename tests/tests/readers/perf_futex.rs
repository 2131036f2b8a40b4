//! Waits from futex tracepoints.

use std::path::Path;

use proftally_capture::{Kind, Metric};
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

/// One thread's calls on a big-endian 32-bit machine, whose fields lie elsewhere than ours.
fn waits_of(calls: &[(u64, Call)]) -> [Collected; 2] {
    let attr = |config| Attr { kind: 2, config, fields: RAW, ..Attr::default() };
    let mut recording = Recording::new(true, &[attr(70), attr(71)]);
    let formats = [
        "name: sys_enter_futex\nID: 70\nformat:\n\
         \tfield:int op;\toffset:4;\tsize:4;\tsigned:0;\n\
         \tfield:u32 * uaddr;\toffset:8;\tsize:4;\tsigned:0;\n",
        "name: sys_exit_futex\nID: 71\nformat:\n\tfield:long ret;\toffset:8;\tsize:4;\tsigned:1;\n",
    ];
    let start = recording.bytes().raw(b"\x17\x08\x44tracing0.6\0\x01\x04").u32(4096);
    let headers = start.raw("header_page\0").u64(0).raw("header_event\0").u64(0);
    let system = headers.u32(0).u32(1).raw("syscalls\0").u32(2);
    let tracing = formats.iter().fold(system, |data, text| data.u64(text.len() as u64).raw(text));
    recording.features.insert(1, tracing.all);
    for (time, call) in calls {
        let (id, [second, third]) = match *call {
            Call::Enter { command } => (1, [command, 0x4000]),
            Call::Exit { result } => (11, [0, result as u32]),
        };
        let sample =
            recording.start_sample(id, PID, *time, 1).u32(12).u32(0).u32(second).u32(third);
        recording.record(SAMPLE, MISC_USER, sample);
    }
    let mut needs = all_needs();
    needs.kinds = vec![Kind::Waits];
    [recording.file(), recording.pipe()].map(|bytes| try_collect(&bytes, &needs).unwrap())
}

#[test]
fn lost_entries_and_exits_invent_no_waits() {
    const WAIT: u32 = 128;
    const WAKE: u32 = 129;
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
