//! Files that are large enough to be read on several threads.

use std::fs;

use proftally_tests::{Run, fixture, processors, scratch, tool_path};

use crate::collect::{all_needs, try_collect};
use crate::perf_recorded::record;
use crate::perf_writer::{
    Attr, CALLCHAIN, FINISHED_ROUND, IP, MISC_USER, PID, Recording, SAMPLE, USER,
};

const BUFFERS: u64 = 3;
const SAMPLES_IN_A_DRAIN: u64 = 500;
const ROUNDS: u64 = 30;
const SAMPLES: u64 = BUFFERS * SAMPLES_IN_A_DRAIN * ROUNDS;
const SAMPLES_FOR_A_MAP: u64 = 7000;

/// Callers that read as two whole samples, to mislead a thread that starts in their midst.
fn callers(is_big: bool, serial: u64) -> Vec<u64> {
    let header = if is_big { 9 << 32 | 2 << 16 | 64 } else { 64 << 48 | 2 << 32 | 9 };
    let decoy = [header, 1, IP, 1, 1 + serial, 1, 1, IP];
    [&decoy[..], &decoy, &vec![0x1800; (serial % 5) as usize]].concat()
}

/// Sample N has the weight N + 1, and the buffers take turns in time.
fn recording(is_big: bool) -> Recording {
    let mut recording = Recording::new(is_big, &[Attr { fields: CALLCHAIN, ..Attr::default() }]);
    for drain in 0..ROUNDS * BUFFERS {
        let (round, buffer) = (drain / BUFFERS, drain % BUFFERS);
        for position in 0..SAMPLES_IN_A_DRAIN {
            let serial = (round * SAMPLES_IN_A_DRAIN + position) * BUFFERS + buffer;
            let time = 100 + 2 * serial;
            if serial.is_multiple_of(SAMPLES_FOR_A_MAP) {
                recording.map(time - 1, &format!("/image{}", serial / SAMPLES_FOR_A_MAP));
            }
            let chain = [&[USER, IP], &callers(is_big, serial)[..]].concat();
            let sample = recording.start_sample(1, PID, time, serial + 1);
            recording.record(SAMPLE, MISC_USER, sample.u64(chain.len() as u64).words(&chain));
        }
        if buffer == BUFFERS - 1 {
            recording.record(FINISHED_ROUND, 0, []);
        }
    }
    assert!(recording.data.len() > 8 << 20);
    recording
}

#[test]
fn every_sample_comes_once_in_its_turn_with_its_own_map_and_stack() {
    for (is_big, has_stacks) in [(false, false), (false, true), (true, false), (true, true)] {
        let mut needs = all_needs();
        (needs.kinds, needs.stacks) = (vec![proftally_capture::Kind::Samples], has_stacks);
        let collected = try_collect(&recording(is_big).file(), &needs).unwrap();
        assert_eq!((collected.hits.len() as u64, collected.damage_offset()), (SAMPLES, None));
        assert_eq!(collected.outcome.elapsed, Some(2 * SAMPLES - 1));
        for (serial, hit) in (0..).zip(&collected.hits) {
            assert_eq!((hit.weight, hit.time), (serial + 1, Some(1 + 2 * serial)));
            assert_eq!(hit.image, format!("/image{}", serial / SAMPLES_FOR_A_MAP));
            let callers = if has_stacks { callers(is_big, serial) } else { Vec::new() };
            assert_eq!(hit.user, [&[IP], &callers[..]].concat());
        }
    }
}

#[test]
fn nothing_beyond_the_damage_is_counted() {
    let mut damaged = recording(false);
    let offset = damaged.data_offset() + damaged.data.len();
    let sample = damaged.start_sample(1, PID, 1 << 40, 1);
    damaged.record(SAMPLE, MISC_USER, sample.u64(1000));
    damaged.data.extend(recording(false).data);
    let collected = try_collect(&damaged.file(), &all_needs()).unwrap();
    assert_eq!((collected.hits.len() as u64, collected.damage_offset()), (SAMPLES, Some(offset)));
}

#[test]
fn stack_dumps_give_the_same_bytes_on_one_processor() {
    let directory = scratch();
    let script = directory.path().join("script");
    let program = fixture("cpu/split-fp");
    fs::write(&script, format!("{0} 60 & {0} 30; {0} 30; wait", program.display())).unwrap();
    let options = "-e cpu-clock:u -F 4000 --call-graph dwarf";
    let arguments = script.to_str().unwrap();
    let Some((capture, _)) = record(options, "sh".as_ref(), arguments, directory.path()) else {
        return;
    };
    for (tool, options) in [("hitprof", "--format text"), ("pprof-write", "--format folded")] {
        let [on_all, on_one] = processors().map(|processors| {
            let run = Run::new("taskset").arg("-c").arg(processors).arg(tool_path(tool));
            let output = run.args(options).arg(&capture).ok();
            (output.stdout, output.stderr)
        });
        assert!(on_all.0.contains("sixty"), "{}", on_all.0);
        assert_eq!(on_all, on_one);
    }
}
