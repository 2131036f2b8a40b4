//! Layouts of perf.data that this machine cannot record.

use std::fs;

use proftally_capture::{Arch, Metric};
use proftally_tests::{peer, scratch};
use proptest::prelude::*;

use crate::collect::{all_needs, collect, try_collect};
use crate::perf_writer::*;

/// Samples and changes of the one map, as two processors' buffers that are drained in rounds.
/// Returns it with each sample's weight and image, in time order.
fn interleaved(
    is_big: bool,
    steps: &[(bool, bool)],
    has_rounds: bool,
) -> (Recording, Vec<(u64, String)>) {
    let mut recording =
        Recording::new(is_big, &[Attr::default(), Attr { config: 1, ..Attr::default() }]);
    let (mut expected, mut image) = (Vec::new(), String::new());
    let timed: Vec<_> = (100..).zip(steps).collect();
    for &(time, &(is_map, _)) in &timed {
        match is_map {
            true => image = format!("/lib/{time}"),
            false => expected.push((time, image.clone())),
        }
    }
    for round in timed.chunks(9) {
        for cpu in [false, true] {
            for &(time, &(is_map, _)) in round.iter().filter(|(_, step)| step.1 == cpu) {
                match is_map {
                    true => recording.map(time, &format!("/lib/{time}")),
                    false => recording.sample(time, time),
                }
            }
        }
        if has_rounds {
            recording.record(FINISHED_ROUND, 0, []);
        }
    }
    (recording, expected)
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn what_is_written_reads_back_in_time_order(
        steps in prop::collection::vec(any::<(bool, bool)>(), 1..60),
        (is_big, is_narrow, is_pipe, has_rounds) in any::<(bool, bool, bool, bool)>(),
        compression in prop::option::of((prop::sample::select(vec![81, 83]), 5..200usize)),
    ) {
        let (mut recording, expected) = interleaved(is_big, &steps, has_rounds);
        recording.is_narrow = is_narrow;
        if let Some((kind, size)) = compression {
            recording.compress(kind, size);
        }
        let read = collect(&if is_pipe { recording.pipe() } else { recording.file() });
        prop_assert_eq!(&read.outcome.damage, &None);
        prop_assert_eq!(&read.outcome.warnings, &[""; 0]);
        prop_assert_eq!(read.outcome.elapsed, Some(steps.len() as u64 - 1));
        prop_assert!(read.hits.iter().all(|hit| hit.time == Some(hit.weight - 100)));
        let hits: Vec<_> = read.hits.into_iter().map(|hit| (hit.weight, hit.image)).collect();
        prop_assert_eq!(hits, expected);
    }
}

#[test]
fn perf_reads_the_big_endian_writer_as_we_do() {
    let directory = scratch();
    let path = directory.path().join("perf.data");
    for is_narrow in [false, true] {
        let Some(perf) = peer("perf") else { return };
        // Without the kernel and the hypervisor.
        let mut recording = Recording::new(true, &[Attr { flags: vec![5, 6], ..Attr::default() }]);
        recording.is_narrow = is_narrow;
        recording.sample(30, 3);
        recording.map(10, "/lib/early");
        recording.name(10, "power");
        recording.map(25, "/lib/late");
        recording.sample(20, 2);
        fs::write(&path, recording.file()).unwrap();

        let script = perf.args("script -F comm,tid,period,event,ip,dso -i").arg(&path).ok().stdout;
        let read = collect(&recording.file());
        let ours = read.hits.iter().map(|hit| {
            let (name, event) = (&read.names[&hit.tid], &read.series[&hit.series].name);
            format!("{name} {} {} {event}: {:x} ({})", hit.tid, hit.weight, hit.user[0], hit.image)
        });
        let theirs =
            script.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
        assert_eq!(ours.collect::<Vec<_>>(), theirs.collect::<Vec<_>>());
        assert_eq!(read.weights(), [2, 3]);
    }
}

#[test]
fn every_sample_field_is_stepped_over() {
    const HW_INDEX_AND_COUNTERS: u64 = 1 << 17 | 1 << 19;
    for is_big in [false, true] {
        let attr = Attr {
            fields: (1 << 24) - 1,
            read_format: 0b10111,
            branch_sample_type: HW_INDEX_AND_COUNTERS,
            registers: 0xff_0fff,
            ..Attr::default()
        };
        let mut recording = Recording::new(is_big, &[attr]);
        let registers: Vec<u64> = (0..20).collect();
        let start = recording.bytes().words(&[1, IP]).u32(PID).u32(8).u64(50);
        let sample = start
            .words(&[0xadd, 1, 1, 0, 999])
            .words(&[77, 5, 5, 1, 0])
            .words(&[3, KERNEL, IP, 0xca11])
            .u32(12)
            .raw([0xee; 12])
            .words(&[1, 0, 0xf, 0x70, 0, 0xc])
            .u64(2)
            .words(&registers)
            .u64(16)
            .raw(b"in use..leftover")
            .u64(8)
            .words(&[0; 9]);
        recording.record(SAMPLE, MISC_KERNEL, sample);
        let read = collect(&recording.file());
        let hit = &read.hits[0];
        assert_eq!((hit.tid, hit.weight, &hit.kernel[..]), (8, 77, &[IP, 0xca11][..]));
        let arch = if is_big { Arch::Other } else { Arch::X86_64 };
        assert_eq!(hit.dump, Some((arch, registers, b"in use..".to_vec())));
    }
}

fn with_chains(attr: Attr, samples: &[(u16, &[u64])]) -> Recording {
    let mut recording = Recording::new(false, &[Attr { fields: attr.fields | CALLCHAIN, ..attr }]);
    for (time, &(misc, words)) in (1..).zip(samples) {
        recording.record(SAMPLE, misc, recording.start_sample(1, PID, time, time).words(words));
    }
    recording
}

#[test]
fn a_precise_address_replaces_the_start_of_its_chain() {
    let skidded: &[u64] = &[5, KERNEL, 0xffff_0001, USER, IP + 4, 0xca11];
    let file = with_chains(Attr::default(), &[(MISC_USER, skidded)]).file();
    let hit = &collect(&file).hits[0];
    assert_eq!((&hit.kernel[..], &hit.user[..]), (&[][..], &[IP, 0xca11][..]));

    let mut needs = all_needs();
    needs.stacks = false;
    assert_eq!(try_collect(&file, &needs).unwrap().hits[0].user, [IP]);
}

#[test]
fn last_branch_records_give_the_callers() {
    let attr = Attr { fields: 1 << 11, branch_sample_type: 1 << 11, ..Attr::default() };
    let words: &[u64] = &[2, USER, IP, 2, 0x2000, 0x1200, 0, 0x3000, 0x1f00, 0];
    let read = collect(&with_chains(attr, &[(MISC_USER, words)]).file());
    assert_eq!(read.hits[0].user, [IP, 0x2001, 0x3001]);
}

#[test]
fn deferred_user_frames_join_their_samples() {
    const DEFERRED: u64 = -640i64 as u64;
    let sample = |cookie| [4, KERNEL, IP, DEFERRED, cookie];
    let (first, second) = (sample(41), sample(42));
    let samples = [(MISC_KERNEL, &first[..]), (MISC_KERNEL, &first), (MISC_KERNEL, &second)];
    let mut recording = with_chains(Attr::default(), &samples);
    recording.timed(22, recording.bytes().words(&[41, 2, 0xa, 0xb]), 2, 1);
    let read = collect(&recording.file());
    let users: Vec<_> = read.hits.iter().map(|hit| &hit.user[..]).collect();
    assert_eq!(users, [&[0xa, 0xb][..], &[0xa, 0xb], &[]]);
    assert!(read.hits.iter().all(|hit| hit.kernel == [IP]));
}

#[test]
fn a_chain_that_ends_on_the_user_marker_is_cut() {
    let samples: [(_, &[_]); 2] = [(MISC_USER, &[3, USER, IP, USER]), (MISC_USER, &[2, USER, IP])];
    assert_eq!(
        collect(&with_chains(Attr::default(), &samples).file()).metric(Metric::CutStacks),
        1
    );
}

#[test]
fn what_a_newer_perf_added_is_skipped_with_one_line() {
    let mut recording = Recording::new(false, &[Attr { extra: 64, ..Attr::default() }]);
    recording.features.insert(100, vec![1; 24]);
    recording.sample(1, 1);
    recording.record(40, 0, [0xff; 32]);
    recording.record(200, 0, [0xff; 16]);
    recording.sample(2, 2);
    for bytes in [recording.file(), recording.pipe()] {
        let read = collect(&bytes);
        assert_eq!((read.weights(), read.damage_offset()), (vec![1, 2], None));
        let line = "skipped 2 record(s) of unknown type (40, 200), 1 unknown feature(s), \
                    the unknown end of 1 event attribute(s)";
        assert_eq!(read.outcome.warnings, [line]);
    }
}

#[test]
fn a_hardware_trace_is_stepped_over() {
    let mut recording = Recording::new(false, &[Attr::default()]);
    recording.sample(1, 1);
    recording.record(71, 0, recording.bytes().words(&[1 << 20, 0, 0, 0, 0]));
    recording.data.extend(vec![9; 1 << 20]);
    recording.sample(2, 2);
    for bytes in [recording.file(), recording.pipe()] {
        assert_eq!(collect(&bytes).weights(), [1, 2]);
    }
}

#[test]
fn losses_that_perf_repeats_at_the_end_count_once() {
    const FORMAT_LOST: u64 = 1 << 4;
    let attr = Attr { read_format: FORMAT_LOST, ..Attr::default() };
    let mut recording = Recording::new(false, &[attr.clone(), Attr { config: 1, ..attr }]);
    recording.timed(2, recording.bytes().words(&[1, 30]), 5, 1);
    assert_eq!(collect(&recording.file()).lost, [(0, 30)].into());

    recording.timed(13, recording.bytes().u64(20), 0, 2);
    recording.timed(13, recording.bytes().u64(12), 0, 11);
    assert_eq!(collect(&recording.file()).lost, [(0, 20), (1, 12)].into());
}

#[test]
fn a_sample_of_no_event_is_reported() {
    let mut recording = Recording::new(false, &[Attr::default(), Attr::default()]);
    recording.record(SAMPLE, MISC_USER, recording.start_sample(99, PID, 1, 1));
    let read = collect(&recording.file());
    assert_eq!(read.outcome.warnings, ["skipped 1 sample(s) that fit none of the file's events"]);
}
