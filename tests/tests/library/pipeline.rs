//! The stages, on events whose sums are known by construction.

use std::collections::BTreeMap;

use proftally_capture::{
    Chain, Kind, Measure, Metric, Multiplexing, Outcome, Owner, Series, SeriesId, Sink, Stack,
    Symbols, Task, TaskId, ThreadState, Unit,
};
use proftally_profile::{
    Detail, Field, Grouper, Grouping, Namer, Pipeline, Profile, Resolution, Settings, Value,
};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

const FUNCTIONS: [&str; 3] = ["parse", "hash", "write"];
const APP: TaskId = TaskId { pid: 7, tid: 7 };

/// Runs `events` on a pipeline that knows one series and [`FUNCTIONS`], and takes a snapshot.
fn profile_of(settings: Settings<'_>, events: impl FnOnce(&mut Pipeline<'_>)) -> Profile {
    let mut namer = Namer::new(Detail::Functions);
    let mut pipeline = Pipeline::new(settings, &mut namer).unwrap();
    let mut series = Series::new("event", Kind::Samples, Unit::Count);
    series.metrics = vec![Metric::LiveBytes];
    pipeline.series(SeriesId(1), &series);
    for (name, start) in FUNCTIONS.iter().zip((0x1000..).step_by(0x1000)) {
        let range = start..start + 0x1000;
        pipeline.symbols(&Symbols::Range { pid: None, range, name: name.as_bytes() });
    }
    events(&mut pipeline);
    snapshot(&mut pipeline)
}

fn snapshot(pipeline: &mut Pipeline<'_>) -> Profile {
    pipeline.snapshot(&Outcome::default()).unwrap().0
}

/// One sample in the function at this position.
fn sample(function: usize, time: u64, weight: u64) -> Measure<'static> {
    let mut chain = Chain::default();
    chain.user = &[0x1010, 0x2010, 0x3010][function..=function];
    let mut measure = Measure::new(SeriesId(1), Owner::Task(APP), 1, weight);
    (measure.time, measure.stack) = (Some(time), Stack::Chain(chain));
    measure
}

/// The weight for each key, whose values are joined by blanks.
fn weights(profile: &Profile, series: usize, fields: &[Field]) -> BTreeMap<String, u64> {
    let show = |value: &Value| match value {
        Value::Number(number) => number.to_string(),
        value => value.text().unwrap_or("?").to_owned(),
    };
    let groups = Grouper::new(profile, Grouping::by(fields)).group(&profile.select(series));
    let key = |values: &[Value]| values.iter().map(show).collect::<Vec<_>>().join(" ");
    groups.iter().map(|group| (key(&group.key), group.own.weight())).collect()
}

fn table(rows: &[(&str, u64)]) -> BTreeMap<String, u64> {
    rows.iter().map(|&(key, weight)| (key.to_owned(), weight)).collect()
}

fn with_steps(width: u64, max_steps: u32) -> Settings<'static> {
    let mut settings = Settings::default();
    settings.resolution = Some(Resolution { width, max_steps });
    settings
}

proptest! {
    #![proptest_config(Config {
        cases: 48,
        rng_seed: RngSeed::Fixed(16),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn steps_stay_few_and_each_holds_the_samples_of_its_time(
        samples in prop::collection::vec((0..3_usize, 0..100_000_u64, 1..50_u64), 1..600),
        (start, length) in (0..100_000_u64, 1..100_000_u64),
    ) {
        let window = start..start + length;
        let mut settings = with_steps(3, 8);
        settings.window = Some(window.clone());
        let profile = profile_of(settings, |pipeline| {
            for &(function, time, weight) in &samples {
                pipeline.measure(&sample(function, time, weight));
            }
        });
        let weight_in = |times: &std::ops::Range<u64>, function: Option<&str>| -> u64 {
            let own = samples.iter().filter(|it| function.is_none_or(|name| name == FUNCTIONS[it.0]));
            own.filter(|it| times.contains(&it.1)).map(|it| it.2).sum()
        };
        // The window's two ends each split a step.
        prop_assert!(profile.entries().count() <= FUNCTIONS.len() * (8 + 2));
        for entry in profile.entries() {
            let function = &*entry.locations().next().unwrap().frames[0].function;
            prop_assert_eq!(entry.weight(), weight_in(&entry.time_step().unwrap(), Some(function)));
        }
        let inside = profile.within(&window).unwrap();
        let total = weight_in(&(0..u64::MAX), None);
        prop_assert_eq!(inside.select(0).weight(), weight_in(&window, None));
        prop_assert_eq!(inside.select(0).weight() + inside.left_out(0).1, total);
        prop_assert_eq!(profile.select(0).weight(), total);
    }

    #[test]
    fn a_snapshot_keeps_what_came_before_it_whatever_follows(
        samples in prop::collection::vec((0..3_usize, 1..50_u64, prop::bool::weighted(0.02)), 1..600),
    ) {
        let mut expected: BTreeMap<String, u64> = BTreeMap::new();
        let mut snapshots = Vec::new();
        let last = profile_of(with_steps(1, 4), |pipeline| {
            for (&(function, weight, is_followed_by_snapshot), time) in samples.iter().zip(0..) {
                pipeline.measure(&sample(function, time, weight));
                *expected.entry(FUNCTIONS[function].into()).or_default() += weight;
                if is_followed_by_snapshot {
                    snapshots.push((snapshot(pipeline), expected.clone()));
                }
            }
        });
        snapshots.push((last, expected));
        for (snapshot, expected) in snapshots {
            prop_assert_eq!(weights(&snapshot, 0, &[Field::Function]), expected);
        }
    }
}

#[test]
fn a_window_that_ends_inside_a_step_is_refused() {
    let profile = profile_of(with_steps(100, 8), |pipeline| {
        pipeline.measure(&sample(0, 120, 1));
        pipeline.measure(&sample(0, 180, 1));
    });
    assert!(profile.within(&(100..150)).is_err());
    assert_eq!(profile.within(&(100..200)).unwrap().select(0).count(), 2);
}

#[test]
fn one_profile_answers_many_questions() {
    let profile = profile_of(Settings::default(), |pipeline| {
        pipeline.measure(&sample(0, 0, 5));
        pipeline.measure(&sample(1, 0, 2));
    });
    let by_function = |profile: &Profile| weights(profile, 0, &[Field::Function]);
    let parsing = profile.focused_on(&|name| name == "parse");
    assert_eq!((by_function(&parsing), parsing.left_out(0)), (table(&[("parse", 5)]), (1, 2)));
    assert_eq!(by_function(&profile.ignoring(&|name| name == "parse")), table(&[("hash", 2)]));
    assert_eq!(by_function(&profile.with_threads(|_| false)), table(&[]));
    assert_eq!(by_function(&profile), table(&[("parse", 5), ("hash", 2)]));
    assert_eq!(profile.left_out(0), (0, 0));
}

#[test]
fn rows_can_have_a_cpu_and_a_state() {
    let mut settings = Settings::default();
    settings.by_cpu = true;
    let profile = profile_of(settings, |pipeline| {
        for (cpu, state, weight) in [
            (0, ThreadState::Running, 1),
            (191, ThreadState::Running, 10),
            (191, ThreadState::Blocked, 100),
        ] {
            let mut measure = sample(0, 0, weight);
            (measure.cpu, measure.state) = (Some(cpu), Some(state));
            pipeline.measure(&measure);
        }
    });
    assert_eq!(weights(&profile, 0, &[Field::Cpu]), table(&[("0", 1), ("191", 110)]));
    assert_eq!(weights(&profile, 0, &[Field::State]), table(&[("running", 11), ("blocked", 100)]));
}

#[test]
fn a_value_can_fall_in_a_later_step_and_an_emptied_row_goes() {
    let change = |pipeline: &mut Pipeline<'_>, function, time, added, withdrawn| {
        let (added, withdrawn) = ([(Metric::LiveBytes, added)], [(Metric::LiveBytes, withdrawn)]);
        let mut measure = sample(function, time, 0);
        (measure.count, measure.metrics, measure.withdrawn) = (0, &added, &withdrawn);
        pipeline.measure(&measure);
    };
    let profile = profile_of(with_steps(10, 8), |pipeline| {
        change(pipeline, 0, 1, 500, 0);
        change(pipeline, 1, 2, 70, 0);
        change(pipeline, 1, 3, 0, 70);
        change(pipeline, 0, 11, 0, 200);
    });
    // What was live before a window is carried into it, without a time.
    let change_and_level = |window| {
        let within = profile.within(&window).unwrap();
        let (all, live) = (within.select(0), Metric::LiveBytes);
        let timed = all.filter(|entry| entry.time_step().is_some());
        timed.net_metric(live).zip(all.net_metric(live)).unwrap()
    };
    assert_eq!([0..10, 10..20, 0..20].map(change_and_level), [(500, 500), (-200, 300), (300, 300)]);
    assert_eq!(weights(&profile, 0, &[Field::Function]), table(&[("parse", 0)]));
}

#[test]
fn processes_that_had_one_pid_in_turn_have_a_row_each() {
    let profile = profile_of(Settings::default(), |pipeline| {
        for weight in [3, 4] {
            pipeline.task(&Task::Start { task: APP, parent: TaskId { pid: 1, tid: 1 } });
            pipeline.task(&Task::Exec(APP, b"job"));
            pipeline.measure(&sample(0, 0, weight));
            pipeline.task(&Task::End(APP));
        }
    });
    let by_process = Grouping::by(&[Field::Pid, Field::Process]);
    let groups = Grouper::new(&profile, by_process).group(&profile.select(0));
    assert_eq!(groups.iter().map(|group| group.own.weight()).collect::<Vec<_>>(), [4, 3]);
}

#[test]
fn a_series_that_comes_late_takes_its_place_by_id() {
    let profile = profile_of(Settings::default(), |pipeline| {
        pipeline.measure(&sample(0, 0, 5));
        pipeline.series(SeriesId(0), &Series::new("late", Kind::Samples, Unit::Count));
        let mut late = sample(1, 0, 2);
        late.series = SeriesId(0);
        pipeline.measure(&late);
        pipeline.measure(&sample(0, 0, 5));
    });
    assert_eq!(profile.series()[0].name, "late");
    assert_eq!(weights(&profile, 0, &[Field::Function]), table(&[("hash", 2)]));
    assert_eq!(weights(&profile, 1, &[Field::Function]), table(&[("parse", 10)]));
}

#[test]
fn small_weights_of_a_multiplexed_event_are_scaled_without_bias() {
    let profile = profile_of(with_steps(1, 1000), |pipeline| {
        for time in 0..700 {
            pipeline.measure(&sample(0, time, 1));
        }
        let mut series = Series::new("event", Kind::Samples, Unit::Count);
        series.multiplexing = Multiplexing::new(10_000, 7_000);
        pipeline.series(SeriesId(1), &series);
    });
    assert_eq!((profile.select(0).count(), profile.select(0).weight()), (700, 1000));
    assert!(profile.series()[0].estimated);
}
