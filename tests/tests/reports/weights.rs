//! Where counts and weights disagree, no row vanishes and a picture draws the weight.

use super::profile::Profile;
use super::*;

const CPU: [(&str, &str); 2] = [("samples", "count"), ("cpu", "nanoseconds")];

/// `main` calls `load` and `save`, which have these values.
fn two_calls(types: &[(&str, &str)], load: &[u64], save: &[u64]) -> TempDir {
    let mut profile = Profile::new(types);
    let main = profile.location("/app", "main", 1);
    for (function, values) in [("load", load), ("save", save)] {
        let leaf = profile.location("/app", function, 1);
        profile.sample(&[leaf, main], values);
    }
    with_input(profile.finish())
}

#[track_caller]
fn assert_prints(name: &str, directory: &TempDir, arguments: &str, expected: &str) {
    let report = run(name, directory, arguments).arg("in").ok().stdout;
    let report = report.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(report.contains(expected), "{name} {arguments} lacks {expected}: {report:.3000}");
}

#[test]
fn a_picture_draws_weight_where_periods_differ() {
    let faults = [("samples", "count"), ("page-faults", "count")];
    let uneven = two_calls(&faults, &[10, 9800], &[30, 200]);
    assert_prints("pprof-write", &uneven, "--format svg", "load (9,800 events, 98.0%)");
    assert_prints("pprof-write", &uneven, "--format svg --value count", "load (10 samples, 25.0%)");
    let even = two_calls(&CPU, &[10, 10_000], &[30, 30_000]);
    assert_prints("pprof-write", &even, "--format svg", "load (10 samples, 25.0%)");
}

#[test]
fn time_without_a_count_is_in_every_report_and_export() {
    let directory = two_calls(&CPU, &[2, 6_000_000], &[0, 4_000_000]);
    for (name, arguments, expected) in [
        ("hitprof", "--format csv", "save,0,4000000,40,"),
        ("hitprof", "--format classic", "0 4000 0.00 1 save"),
        ("hitprof", "--format csv --callees main", "1,/app,save,0,4000000,40"),
        ("hitprof", "--format csv --callers save", "1,/app,main,0,4000000,40"),
        ("hitprof", "--format csv --baseline in", "save,4000000,4000000,0"),
        ("pprof-write", "--format folded", "main;load 6000000 main;save 4000000"),
        ("pprof-write", "--format svg", "save (4.00 ms, 40.0%)"),
        ("pprof-write", "--format text", "0 samples for 4000000 ns: #0 /app(save)"),
        ("pprof-write", "--format callgrind", "totals: 2 10000"),
    ] {
        assert_prints(name, &directory, arguments, expected);
    }
    for format in ["pprof", "legacy"] {
        run("pprof-write", &directory, "in -o out --format").arg(format).ok();
        let rows = run("hitprof", &directory, "out --format csv --by image").ok().rows();
        assert_eq!(rows[0].number("weight"), 10_000_000, "{format}");
    }
}

#[test]
fn a_profile_of_weights_alone_is_exported_by_weight() {
    let directory = two_calls(&CPU[1..], &[7_000_000], &[1_000_000]);
    assert_prints(
        "pprof-write",
        &directory,
        "--format folded",
        "main;load 7000000 main;save 1000000",
    );
    assert_prints("pprof-write", &directory, "--format svg", "load (7.00 ms, 87.5%)");
}

#[test]
fn bytes_and_waiting_without_a_count_keep_their_rows() {
    let heap =
        two_calls(&[("alloc_objects", "count"), ("alloc_space", "bytes")], &[2, 64], &[0, 48]);
    assert_prints("alloc-sizes", &heap, "--format csv --by site", "save,save.c,3,48,0");
    assert_prints("alloc-sizes", &heap, "--format csv --callees main", "1,/app,save,0,48");
    assert_prints("alloc-sizes", &heap, "--format classic", "48 B 0");
    let locks =
        two_calls(&[("contentions", "count"), ("delay", "nanoseconds")], &[2, 64], &[0, 48]);
    assert_prints("contention", &locks, "--format csv --by site", "save,save.c,3,0,48");
    assert_prints("contention", &locks, "--format csv --callees main", "1,/app,save,0,48");
}
