//! Five minutes of a made-up service, whose stalls are known by construction.

use std::ops::Range;

use proftally_capture::{
    Frame, FrameId, Kind, Line, Measure, Metric, Outcome, Owner, Series, SeriesId, Sink, Stack,
    TaskId, ThreadState, Unit,
};

use super::MILLISECOND as MS;
use crate::{Detail, Namer, Pipeline, Settings};

const SECOND: u64 = 1000 * MS;
const RUN: u64 = 300 * SECOND;
const STALL: Range<u64> = 171 * SECOND..171 * SECOND + 200 * MS;
const FUNCTIONS: [&str; 6] = ["main", "poll", "handle", "parse", "read", "rare"];

/// One thread, which tells the pipeline what it does in turn.
struct Service<'a> {
    pipeline: Pipeline<'a>,
    time: u64,
    seed: u64,
}

impl Service<'_> {
    fn spend(&mut self, state: Option<ThreadState>, path: &[&str], length: u64) {
        let id = |name| FrameId(FUNCTIONS.iter().position(|it| it == name).unwrap() as u32);
        let frames: Vec<FrameId> = path.iter().rev().map(id).collect();
        let mut measure =
            Measure::new(SeriesId(0), Owner::Task(TaskId { pid: 7, tid: 7 }), 1, length);
        (measure.time, measure.state, measure.stack) =
            (Some(self.time), state, Stack::Frames(&frames));
        self.pipeline.measure(&measure);
        self.time += length;
    }

    fn block(&mut self, path: &[&str], length: u64) {
        self.spend(Some(ThreadState::Blocked), path, length);
    }

    fn compute(&mut self, path: &[&str], milliseconds: u64) {
        for _ in 0..milliseconds {
            self.spend(Some(ThreadState::Running), path, MS);
        }
    }

    /// An exponentially distributed length.
    fn noisy(&mut self, mean: u64) -> u64 {
        self.seed = self.seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        let uniform = ((self.seed >> 11) + 1) as f64 / (1_u64 << 53) as f64;
        (-uniform.ln() * mean as f64) as u64 + 1
    }

    /// Takes requests until `end`.
    fn serve(&mut self, end: u64) {
        while self.time < end {
            let (pause, answer) = (self.noisy(100 * MS), self.noisy(3 * MS));
            self.block(&["main", "poll"], pause.min(end - self.time));
            if self.time + answer + MS < end {
                self.compute(&["main", "handle", "parse"], 1);
                self.block(&["main", "handle", "read"], answer);
            }
        }
    }
}

/// The stalls of a run, each with its innermost function.
fn stalls(
    series: &Series,
    seed: u64,
    run: impl FnOnce(&mut Service<'_>),
) -> Vec<(Range<u64>, String)> {
    let mut namer = Namer::new(Detail::Functions);
    let settings = Settings { standouts: true, ..Settings::default() };
    let mut pipeline = Pipeline::new(settings, &mut namer).unwrap();
    pipeline.series(SeriesId(0), series);
    for (index, name) in FUNCTIONS.iter().enumerate() {
        let (mut line, mut frame) = (Line::default(), Frame::default());
        line.function = name.as_bytes();
        let lines = [line];
        (frame.lines, frame.address) = (&lines, 0x1000 * (index as u64 + 1));
        pipeline.define_frame(FrameId(index as u32), &frame);
    }
    let mut service = Service { pipeline, time: 0, seed };
    run(&mut service);
    let (profile, _) = service.pipeline.snapshot(&Outcome::default()).unwrap();
    let mut stalls = Vec::new();
    for (standout, entry) in profile.standouts().into_iter().filter(|it| it.0.interrupts) {
        let function = &entry.locations().next().unwrap().frames[0].function;
        stalls.push((standout.span.clone(), function.to_string()));
    }
    stalls
}

fn wall() -> Series {
    Series::new("wall", Kind::Samples, Unit::Nanoseconds)
}

#[track_caller]
fn assert_only_the_stall(found: &[(Range<u64>, String)], function: &str) {
    let is_it = |(span, name): &(Range<u64>, String)| {
        let error = span.start.abs_diff(STALL.start).max(span.end.abs_diff(STALL.end));
        name == function && error <= 20 * MS
    };
    assert!(!found.is_empty() && found.iter().all(is_it), "{found:?}");
}

#[test]
fn a_stall_is_found_among_pauses_that_are_longer() {
    type Stall = fn(&mut Service<'_>);
    let cases: [(&str, Stall); 4] = [
        ("read", |it| it.block(&["main", "handle", "read"], 200 * MS)),
        ("rare", |it| it.block(&["main", "handle", "rare"], 200 * MS)),
        ("parse", |it| it.compute(&["main", "handle", "parse"], 200)),
        ("rare", |it| it.compute(&["main", "rare"], 200)),
    ];
    for (function, stall) in cases {
        let found = stalls(&wall(), 1, |service| {
            service.serve(STALL.start);
            stall(service);
            service.serve(RUN);
        });
        assert_only_the_stall(&found, function);
    }
}

#[test]
fn running_time_that_is_sent_during_a_wait_does_not_divide_it() {
    let found = stalls(&wall(), 1, |service| {
        service.serve(STALL.start);
        service.block(&["main", "handle", "read"], 100 * MS);
        service.time -= MS;
        service.compute(&["main", "poll"], 1);
        service.block(&["main", "handle", "read"], 100 * MS);
        service.serve(RUN);
    });
    assert_only_the_stall(&found, "read");
}

#[test]
fn noise_does_not_stand_out() {
    for seed in 0..20 {
        assert_eq!(stalls(&wall(), seed, |service| service.serve(RUN)), [], "seed {seed}");
    }
}

#[test]
fn short_sleeps_between_two_samples_are_no_stall() {
    let found = stalls(&wall(), 6, |service| {
        for round in 0..400 {
            service.compute(&["main", "parse"], 1);
            for _ in 0..if round == 200 { 60 } else { 4 } {
                service.block(&["main", "poll"], 5 * MS);
                service.time += MS / 100;
            }
        }
    });
    assert_eq!(found, []);
}

#[test]
fn a_stall_is_found_in_a_loop_that_was_sampled_only_just_before() {
    let found = stalls(&wall(), 7, |service| {
        let doze = |service: &mut Service<'_>, end| {
            while service.time < end {
                service.block(&["main", "handle", "poll"], 5 * MS - MS / 100);
                service.time += MS / 100;
            }
        };
        doze(service, STALL.start - 20 * MS);
        service.compute(&["main", "parse", "parse"], 5);
        doze(service, STALL.start);
        service.block(&["main", "rare", "read"], 200 * MS);
        doze(service, RUN);
    });
    assert_only_the_stall(&found, "read");
}

#[test]
fn a_periodic_job_does_not_stand_out() {
    for period in [10 * SECOND, 60 * SECOND] {
        let found = stalls(&wall(), 2, |service| {
            for start in (period..RUN).step_by(period as usize) {
                service.serve(start);
                service.compute(&["main", "rare"], 200);
            }
            service.serve(RUN);
        });
        assert_eq!(found, []);
    }
}

#[test]
fn the_phases_of_a_batch_job_do_not_stand_out() {
    let found = stalls(&wall(), 3, |service| {
        // Real phases differ in where `main` calls them, which only a caller can show here.
        service.compute(&["main", "parse", "parse"], 3000);
        service.block(&["main", "read", "poll"], 300 * MS);
        service.compute(&["main", "rare", "parse"], 200);
        service.compute(&["main", "handle", "parse"], 3000);
    });
    assert_eq!(found, []);
}

#[test]
fn samples_of_running_alone_show_a_stall_that_computes() {
    let found = stalls(&Series::new("cpu-clock", Kind::Samples, Unit::Nanoseconds), 4, |service| {
        for start in (0..RUN).step_by(50 * MS as usize).filter(|it| !STALL.contains(it)) {
            if start == STALL.end {
                service.time = STALL.start;
                for _ in 0..200 {
                    service.spend(None, &["main", "handle", "rare"], MS);
                }
            }
            service.time = start;
            service.spend(None, &["main", "handle", "parse"], MS);
            service.spend(None, &["main", "poll"], MS);
        }
    });
    assert_only_the_stall(&found, "rare");
}

#[test]
fn waits_that_were_added_up_say_what_is_usual() {
    let with_usual = |usual: u64| {
        stalls(&Series::new("waits", Kind::Waits, Unit::Nanoseconds), 5, |service| {
            let longest = [(Metric::LongestWait, usual)];
            let mut sum = Measure::new(SeriesId(0), Owner::Unknown, 50, 50 * usual);
            (sum.stack, sum.metrics) = (Stack::Frames(&[FrameId(4), FrameId(0)]), &longest);
            service.pipeline.measure(&sum);
            service.time = STALL.start;
            service.spend(None, &["main", "read"], 200 * MS);
            service.time = RUN;
            service.spend(None, &["main", "poll"], MS);
        })
    };
    assert_only_the_stall(&with_usual(20 * MS), "read");
    assert_eq!(with_usual(150 * MS), []);
}
