//! Hardware counters, which a virtual machine cannot record.

use proftally_capture::Counter;

use crate::collect::collect;
use crate::perf_writer::*;

const TIMES_AND_ID: u64 = 0b111;
const GROUP: u64 = 1 << 3;
const INHERIT: u32 = 1;
const INHERIT_STAT: u32 = 11;
const ENABLE_ON_EXEC: u32 = 12;

/// A series' value, enabled time and running time.
fn totals(counters: &[Counter], series: u32) -> [u64; 3] {
    counters.iter().filter(|counter| counter.series.0 == series).fold([0; 3], |sum, counter| {
        [
            sum[0] + counter.value,
            sum[1] + counter.enabled.unwrap(),
            sum[2] + counter.running.unwrap(),
        ]
    })
}

fn pair(attr: Attr) -> Recording {
    Recording::new(false, &[attr.clone(), Attr { config: 1, ..attr }])
}

#[test]
fn a_thread_on_two_processors_is_enabled_once() {
    let flags = vec![INHERIT, INHERIT_STAT, ENABLE_ON_EXEC];
    let mut recording = pair(Attr { read_format: TIMES_AND_ID, flags, ..Attr::default() });
    for (id, value, running) in [(1, 30, 300), (2, 20, 200)] {
        let body = recording.bytes().u32(PID).u32(8).words(&[value, 1000, running, id]);
        recording.timed(8, body, 5, id);
    }
    let read = collect(&recording.file());
    assert_eq!(totals(&read.counters, 0), [50, 1000, 500]);
    assert!(read.outcome.warnings[0].contains("swaps inherited counters"));
}

#[test]
fn a_group_that_each_member_reports_counts_once() {
    let flags = vec![INHERIT, INHERIT_STAT, ENABLE_ON_EXEC];
    let mut recording = pair(Attr { read_format: TIMES_AND_ID | GROUP, flags, ..Attr::default() });
    for id in [11, 1] {
        recording.timed(
            8,
            recording.bytes().u32(PID).u32(8).words(&[2, 9, 9, 30, 1, 70, 11]),
            5,
            id,
        );
    }
    let counters = collect(&recording.file()).counters;
    assert_eq!([totals(&counters, 0), totals(&counters, 1)], [[30, 9, 9], [70, 9, 9]]);
}

#[test]
fn samples_carry_running_totals_for_each_inheriting_thread() {
    let flags = vec![INHERIT, ENABLE_ON_EXEC];
    let mut recording =
        pair(Attr { fields: READ, read_format: TIMES_AND_ID | GROUP, flags, ..Attr::default() });
    for (time, tid, cycles, instructions) in
        [(1, 8, 10, 5), (2, 9, 40, 6), (3, 8, 25, 5), (4, 9, 50, 8)]
    {
        let group = [2, 10 * time, 5 * time, cycles, 1, instructions, 11];
        recording.record(SAMPLE, MISC_USER, recording.start_sample(1, tid, time, 1).words(&group));
    }
    let read = collect(&recording.file());
    assert_eq!(
        [totals(&read.counters, 0), totals(&read.counters, 1)],
        [[75, 70, 35], [13, 70, 35]]
    );
    let hits: Vec<_> = read.hits.iter().map(|hit| (hit.series, hit.weight)).collect();
    assert_eq!(hits, [(0, 10), (1, 5), (0, 40), (1, 6), (0, 15), (0, 10), (1, 2)]);
}
