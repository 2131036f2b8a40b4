//! What perf records with a recent kernel, with BPF or with hardware counters.

use std::fs;

use proftally_capture::{Metric, Unit};
use proftally_tests::{scratch, tool};

use crate::bytes::Bytes;
use crate::collect::collect;
use crate::perf_writer::*;

const EXIT: u32 = 4;
const FORK: u32 = 7;
const TIMES_AND_ID: u64 = 0b111;
const INHERIT_AND_ENABLE_ON_EXEC: [u32; 2] = [1, 12];

fn life(recording: &mut Recording, kind: u32, tid: u32, time: u64) {
    let body = recording.bytes().u32(PID).u32(PID).u32(tid).u32(PID).u64(time);
    recording.timed(kind, body, time, 1);
}

/// A recording of `offcpu-time` in a process that has the threads 7 and 8.
fn off_cpu(is_big: bool, fields: u64) -> Recording {
    let attr = Attr { kind: 1, config: 10, fields, ..Attr::default() };
    let mut recording = Recording::new(is_big, &[attr]);
    let names = recording.bytes().u32(1).u32(0).u32(0).u32(16).text("offcpu-time");
    recording.features.insert(12, names.all);
    recording.name(1, "server");
    recording.map(2, "/opt/server");
    life(&mut recording, FORK, 8, 3);
    recording
}

fn raw_wait(recording: &Recording, time: u64, ids: [u32; 2], length: u64) -> Bytes {
    let raw = recording.bytes().u32(ids[0]).u32(ids[1]).words(&[length, 3, USER, IP, IP + 9, 0]);
    let own_fields = recording.bytes().words(&[1, 0, 0, time, 1]);
    own_fields.u32(raw.all.len() as u32 + 4).raw(raw).u32(0)
}

#[test]
fn time_off_the_cpu_is_read_from_the_raw_data() {
    for is_big in [false, true] {
        let mut recording = off_cpu(is_big, RAW);
        recording.record(SAMPLE, MISC_KERNEL, raw_wait(&recording, 10, [8, PID], 900));
        life(&mut recording, EXIT, 8, 11);
        life(&mut recording, EXIT, PID, 12);
        recording.record(SAMPLE, MISC_USER, raw_wait(&recording, !0 << 32, [PID, 8], 70));
        let read = collect(&recording.file());
        assert_eq!((read.series[&0].unit, read.series[&0].period), (Unit::Nanoseconds, None));
        assert!(read.hits.iter().all(|hit| hit.user == [IP, IP + 9] && hit.kernel.is_empty()));

        let directory = scratch();
        fs::write(directory.path().join("perf.data"), recording.file()).unwrap();
        let hitprof = || tool("hitprof").dir(&directory).args("--format csv perf.data");
        let threads = hitprof().args("--by thread").ok().rows();
        let columns = ["pid", "tid", "hits", "weight"].map(|column| threads[0].number(column));
        assert_eq!((threads.len(), columns), (1, [7, 8, 2, 970]));
        let images = hitprof().ok().sums("image", "weight");
        assert_eq!(Vec::from_iter(images), [("/opt/server".into(), 970)]);
    }
}

#[test]
fn time_off_the_cpu_from_an_older_perf_has_ordinary_fields() {
    let mut recording = off_cpu(false, CALLCHAIN);
    let sample = recording.start_sample(1, 8, !0 << 32, 4000).words(&[3, USER, IP, IP + 9]);
    recording.record(SAMPLE, MISC_USER, sample);
    let hit = &collect(&recording.file()).hits[0];
    assert_eq!((hit.tid, hit.weight, &hit.user[..]), (8, 4000, &[IP, IP + 9][..]));
}

#[test]
fn deferred_frames_reach_every_member_of_a_group_or_the_stack_is_cut() {
    const DEFERRED: u64 = -640i64 as u64;
    let attr = Attr { fields: READ | CALLCHAIN, read_format: 0b1100, ..Attr::default() };
    let mut recording = Recording::new(false, &[attr.clone(), Attr { config: 1, ..attr }]);
    for (time, cookie) in [(1, 41), (3, 42)] {
        let group = recording.start_sample(1, PID, time, 1).words(&[2, time, 1, time, 11]);
        recording.record(SAMPLE, MISC_KERNEL, group.words(&[4, KERNEL, IP, DEFERRED, cookie]));
    }
    recording.timed(22, recording.bytes().words(&[41, 2, 0xa, 0xb]), 2, 1);
    let read = collect(&recording.file());
    let depths: Vec<_> = read.hits.iter().map(|hit| (hit.series, hit.user.len())).collect();
    assert_eq!(depths, [(0, 2), (1, 2), (0, 0), (1, 0)]);
    assert_eq!(read.metric(Metric::CutStacks), 2);
}

#[test]
fn the_size_of_a_cache_line_needs_no_warning() {
    let mut recording = Recording::new(false, &[Attr::default()]);
    recording.features.insert(34, recording.bytes().u32(64).all);
    recording.sample(1, 1);
    for bytes in [recording.file(), recording.pipe()] {
        assert_eq!(collect(&bytes).outcome.warnings, [""; 0]);
    }
}

/// The weight that hitprof reports for a recording, and whether it calls that an estimate.
fn reported(recording: &Recording) -> (u64, bool) {
    let directory = scratch();
    fs::write(directory.path().join("perf.data"), recording.file()).unwrap();
    let report = tool("hitprof").dir(&directory).args("--format csv perf.data").ok();
    (report.rows()[0].number("weight"), report.stderr.contains("estimates"))
}

/// `perf record -s`: a thread with 600 events in samples was on two CPUs, for 1000 ns in all.
fn with_totals(config: u64, running: [u64; 2]) -> Recording {
    let flags = INHERIT_AND_ENABLE_ON_EXEC.into();
    let attr = Attr { config, read_format: TIMES_AND_ID, flags, ..Attr::default() };
    let mut recording = Recording::new(false, &[attr]);
    recording.sample(1, 600);
    for (id, running) in (1..).zip(running) {
        let body = recording.bytes().u32(PID).u32(PID).words(&[300, 1000, running, id]);
        recording.timed(8, body, 2, id);
    }
    recording
}

#[test]
fn a_multiplexed_event_is_scaled_by_the_totals_that_follow_its_samples() {
    assert_eq!(reported(&with_totals(0, [100, 300])), (1500, true));
    assert_eq!(reported(&with_totals(0, [700, 300])), (600, false));
}

#[test]
fn time_on_the_other_type_of_core_is_not_multiplexing() {
    assert_eq!(reported(&with_totals(4 << 32, [100, 300])), (600, false));
}

#[test]
fn a_multiplexed_event_is_scaled_by_the_readings_in_its_samples() {
    let attr = Attr { fields: READ, read_format: TIMES_AND_ID, ..Attr::default() };
    let mut recording = Recording::new(false, &[attr]);
    for time in 1..=3 {
        let reading = [10 * time, 400 * time, 100 * time, 1];
        recording.record(
            SAMPLE,
            MISC_USER,
            recording.start_sample(1, PID, time, 1).words(&reading),
        );
    }
    assert_eq!(reported(&recording), (120, true));
}
