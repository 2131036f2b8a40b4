//! perf.data that is cut, unfinished or overwritten.

use proptest::prelude::*;
use proptest::sample::Index;

use crate::collect::{all_needs, collect, try_collect};
use crate::perf_writer::*;

/// A recording, and where in its data each record ends with how many samples precede that.
fn recording(is_big: bool) -> (Recording, Vec<(usize, usize)>) {
    let mut recording = Recording::new(is_big, &[Attr::default(), Attr::default()]);
    let mut ends = vec![(0, 0)];
    for time in 1..=12 {
        recording.map(time, "/lib/code");
        ends.push((recording.data.len(), time as usize - 1));
        recording.sample(time, time);
        ends.push((recording.data.len(), time as usize));
    }
    (recording, ends)
}

fn last_whole(ends: &[(usize, usize)], length: usize) -> (usize, usize) {
    *ends.iter().rfind(|(end, _)| *end <= length).unwrap()
}

#[test]
fn a_file_cut_anywhere_gives_every_whole_record() {
    for is_big in [false, true] {
        let (recording, ends) = recording(is_big);
        let (file, start) = (recording.file(), recording.data_offset());
        for length in 8..file.len() {
            let read = collect(&file[..length]);
            let (end, samples) = last_whole(&ends, length.saturating_sub(start));
            let is_in_data = (start..start + recording.data.len()).contains(&length);
            assert_eq!(read.hits.len(), samples, "cut at {length}");
            assert_eq!(read.damage_offset(), Some(if is_in_data { start + end } else { length }));
        }
    }
}

#[test]
fn a_pipe_cut_anywhere_gives_every_whole_record() {
    let (recording, ends) = recording(false);
    let pipe = recording.pipe();
    let start = pipe.len() - recording.data.len();
    for length in 0..=recording.data.len() {
        let read = collect(&pipe[..start + length]);
        let (end, samples) = last_whole(&ends, length);
        assert_eq!(read.hits.len(), samples, "cut at {length}");
        assert_eq!(read.damage_offset(), (end < length).then_some(start + end));
    }
}

#[test]
fn a_record_that_is_left_half_inflated_is_damage() {
    let (mut recording, _) = recording(false);
    recording.data.truncate(recording.data.len() - 8);
    recording.compress(81, 100);
    for bytes in [recording.file(), recording.pipe()] {
        let read = collect(&bytes);
        assert_eq!(read.hits.len(), 11);
        assert_eq!(read.outcome.damage.unwrap().cause, "the last record is cut short");
    }
}

#[test]
fn a_chain_longer_than_its_sample_stops_the_reading_whatever_is_needed() {
    let mut recording = Recording::new(false, &[Attr { fields: CALLCHAIN, ..Attr::default() }]);
    for depth in [1, u64::MAX / 8 + 2, 1] {
        recording.record(
            SAMPLE,
            MISC_USER,
            recording.start_sample(1, PID, 1, 1).words(&[depth, IP]),
        );
    }
    let offset = recording.data_offset() + recording.data.len() / 3;
    let read = collect(&recording.file());
    assert_eq!((read.hits.len(), read.damage_offset()), (1, Some(offset)));
    let read = try_collect(&recording.file(), &Default::default()).unwrap();
    assert_eq!((read.hits.len(), read.damage_offset()), (0, Some(offset)));
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn overwritten_bytes_spare_the_records_before_them(
        at in any::<Index>(),
        garbage in prop::collection::vec(prop_oneof![Just(0), Just(0xff), any::<u8>()], 1..24),
    ) {
        let (recording, ends) = recording(false);
        let (mut file, at) = (recording.file(), at.index(recording.data.len() - garbage.len()));
        file[recording.data_offset() + at..][..garbage.len()].copy_from_slice(&garbage);
        let weights = try_collect(&file, &all_needs()).unwrap().weights();
        let spared = last_whole(&ends, at).1 as u64;
        prop_assert!((1..=spared).all(|weight| weights.contains(&weight)));
    }
}
