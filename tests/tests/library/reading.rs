//! Reading captures through the public library.

use std::fs;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::Duration;

use proftally::{Column, Format, Key, Kind, Profiler, Table};
use proftally_tests::{root, scratch, tool};

use crate::counts;

/// How many samples `perf script` lists in each second of [`words`].
const HITS_A_SECOND: [u64; 3] = [50, 56, 49];

fn words() -> PathBuf {
    root().join("docs/examples/captures/words.data")
}

#[test]
fn merged_captures_give_stacks_groups_and_tables() {
    let directory = scratch();
    let paths = ["a.folded", "b.folded"].map(|name| directory.path().join(name));
    fs::write(&paths[0], "main;parse 5\nmain;=hash 2\n").unwrap();
    fs::write(&paths[1], "main;load;parse 4\n").unwrap();
    let profile = Profiler::new(Kind::Samples).read(&paths).unwrap();
    assert!(profile.is_complete());
    let series = profile.series().next().unwrap();

    let loading = series.filter(|entry| entry.frames().any(|frame| frame.function == Some("load")));
    let frames = loading.entries().flat_map(|entry| entry.frames());
    let functions: Vec<_> = frames.filter_map(|frame| frame.function).collect();
    assert_eq!(functions, ["parse", "load", "main"]);

    let mut table = Table::new([Column::function("function"), Column::number("hits")]);
    for group in series.group_by(&[Key::Function]) {
        table.push([group.key()[0].clone(), group.series().count().into()]);
    }
    let mut csv = Vec::new();
    table.write(Format::Csv, &mut csv).unwrap();
    assert_eq!(String::from_utf8(csv).unwrap(), "function,hits\nparse,9\n'=hash,2\n");
}

#[test]
fn what_a_capture_cannot_answer_is_an_error_that_names_it() {
    let directory = scratch();
    let path = directory.path().join("stacks.folded");
    fs::write(&path, "main;parse 5\n").unwrap();
    let by_time = Profiler::new(Kind::Samples).by_time(Duration::from_secs(1));
    for (mut profiler, cause) in [(Profiler::new(Kind::Waits), "no waits"), (by_time, "no times")] {
        let error = profiler.read([&path]).unwrap_err().to_string();
        assert!(error.contains("stacks.folded") && error.contains(cause), "{error}");
    }
}

#[test]
fn a_damaged_capture_is_not_complete() {
    let directory = scratch();
    let path = directory.path().join("cut.data");
    let whole = fs::read(words()).unwrap();
    fs::write(&path, &whole[..whole.len() / 2]).unwrap();
    let profile = Profiler::new(Kind::Samples).read([&path]).unwrap();
    assert!(!profile.is_complete());
    assert!(profile.warnings().any(|warning| warning.contains("cut.data: damaged")));
}

#[test]
fn time_steps_hold_the_samples_that_perf_lists_in_them() {
    let second = Duration::from_secs(1);
    let mut profiler = Profiler::new(Kind::Samples).without_lines().by_time(second);
    let profile = profiler.read([words()]).unwrap();
    let series = profile.series().next().unwrap();
    assert_eq!(series.group_by(&[Key::Time]).len(), 3);
    for (hits, start) in HITS_A_SECOND.into_iter().zip(0..) {
        let step = start * second..(start + 1) * second;
        assert_eq!(series.filter(|entry| entry.time().as_ref() == Some(&step)).count(), hits);
    }
}

#[test]
fn an_observer_can_stop_a_read() {
    let mut seen = Vec::new();
    let profile = Profiler::new(Kind::Samples)
        .without_lines()
        .watch(Duration::from_secs(1), |so_far| {
            seen.push(counts(so_far, Key::Process)["words"]);
            if seen.len() < 2 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })
        .read([words()])
        .unwrap();
    assert_eq!(seen, [HITS_A_SECOND[0], HITS_A_SECOND[0] + HITS_A_SECOND[1]]);
    assert!(!profile.is_complete());
    assert!(counts(&profile, Key::Process)["words"] < HITS_A_SECOND.iter().sum());
}

#[test]
fn a_recordings_name_in_a_saved_profile_is_the_one_that_the_first_release_gave() {
    let directory = scratch();
    tool("pprof-write").arg(words()).args("-o words.pb.gz").dir(&directory).ok();
    let mut saved =
        flate2::read::GzDecoder::new(fs::File::open(directory.path().join("words.pb.gz")).unwrap());
    let mut bytes = Vec::new();
    std::io::Read::read_to_end(&mut saved, &mut bytes).unwrap();
    assert!(String::from_utf8_lossy(&bytes).contains("30b0a1373dc00cf5"));
}

#[test]
fn an_observer_that_stops_leaves_later_captures_unread() {
    let mut calls = 0;
    let profile = Profiler::new(Kind::Samples)
        .without_lines()
        .watch(Duration::from_secs(1), |_| {
            calls += 1;
            ControlFlow::Break(())
        })
        .read([words(), "no-such-capture".into()])
        .unwrap();
    assert_eq!(calls, 1);
    assert!(!profile.is_complete());
}

#[test]
fn merged_captures_have_time_steps_of_one_width() {
    let directory = scratch();
    let paths = ["short.csv", "long.csv"].map(|name| directory.path().join(name));
    for (path, start) in paths.iter().zip([3_000, 4_000_000]) {
        let end = start + 10;
        let log =
            format!("time_us,thread,event\n0,a,wait\n10,a,wake\n{start},a,wait\n{end},a,wake\n");
        fs::write(path, log).unwrap();
    }
    // The long capture needs steps of 4 ms to stay within 1,024 of them.
    let profile =
        Profiler::new(Kind::Waits).by_time(Duration::from_millis(1)).read(&paths).unwrap();
    let series = profile.series().next().unwrap();
    let mut steps = Vec::new();
    for group in series.group_by(&[Key::Time]) {
        let step = group.series().entries().next().unwrap().time().unwrap();
        steps.push((step.start.as_millis()..step.end.as_millis(), group.series().count()));
    }
    assert_eq!(steps, [(0..4, 3), (4000..4004, 1)]);
}

#[test]
fn a_wait_that_never_ends_is_no_all_clear() {
    let directory = scratch();
    let path = directory.path().join("stuck.csv");
    fs::write(&path, "time_us,thread,event\n0,a,wait\n5,b,wait\n9,b,wake\n").unwrap();
    let profile = Profiler::new(Kind::Waits).read([&path]).unwrap();
    let series = profile.series().next().unwrap();
    let stuck = series.entries().filter(|entry| entry.open_waits() == 1);
    assert_eq!(stuck.map(|entry| entry.thread().name).collect::<Vec<_>>(), [Some("a")]);
    assert_eq!((series.count(), series.weight()), (1, 4000));
    assert!(profile.warnings().any(|warning| warning.ends_with("are in no sum: 1")));
}
