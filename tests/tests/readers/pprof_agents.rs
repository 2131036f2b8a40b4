//! profile.proto with the sample types, units and periods of the agents for other languages.

use crate::pprof_writer::Pprof;
use crate::reported::{Capture, by, sums};

const MS: i64 = 1_000_000;
const NO_COUNTS: &str = "totals but no counts";

fn cpu_times(period: u64, [load, sort]: [i64; 2]) -> Capture {
    let profile = Pprof::new("cpu/nanoseconds").period("cpu/nanoseconds", period);
    Capture::of(profile.sample("main;load", &[load]).sample("main;sort", &[sort]).file())
}

#[test]
fn a_period_that_no_sample_can_have_weighed_gives_no_counts() {
    // A second, 1 and the rate in hertz all stand in for a period.
    for (period, times) in [
        (1_000_000_000, [70 * MS, 20 * MS]),
        (1_000_000_000, [1700 * MS, 20 * MS]),
        (1, [70 * MS, 20 * MS]),
        (100, [70 * MS, 20 * MS]),
    ] {
        let capture = cpu_times(period, times);
        let report = capture.csv("hitprof");
        let weights = sums([("load", times[0] as u64), ("sort", times[1] as u64)]);
        assert_eq!(by("function", "weight", &report), weights, "period {period}");
        assert_eq!(by("function", "hits", &report), sums([("load", 1), ("sort", 1)]));
        assert!(report.stderr.contains(NO_COUNTS), "{}", report.stderr);
        let folded = format!("main;load {}\nmain;sort {}\n", times[0], times[1]);
        assert_eq!(capture.run("pprof-write --format folded").ok().stdout, folded);
        let saved = capture.path.with_extension("pb.gz");
        capture.run("pprof-write").arg("-o").arg(&saved).ok();
        let saved = Capture::of(std::fs::read(saved).unwrap());
        assert_eq!(saved.run("pprof-write --format folded").ok().stdout, folded);
        if let Some(top) = capture.pprof_top("cpu", "ns") {
            assert_eq!(top, weights);
        }
    }
}

#[test]
fn a_true_period_gives_the_counts() {
    let exact = cpu_times(10_000_000, [70 * MS, 20 * MS]).csv("hitprof");
    assert_eq!(by("function", "hits", &exact), sums([("load", 7), ("sort", 2)]));
    assert!(!exact.stderr.contains("no counts"), "{}", exact.stderr);
    let measured = cpu_times(10_000_000, [71 * MS, 19 * MS]).csv("hitprof");
    assert_eq!(by("function", "hits", &measured), sums([("load", 7), ("sort", 2)]));
    assert!(measured.stderr.contains("its totals over its period"), "{}", measured.stderr);
}

#[test]
fn a_count_of_samples_belongs_to_the_weight_of_its_name() {
    for (types, values, expected) in [
        // Datadog's Python and Ruby agents, and its Node agent.
        (
            "cpu-time/nanoseconds cpu-samples/count wall-time/nanoseconds wall-samples/count",
            &[500, 5, 900, 9][..],
            &[("cpu-time", [5, 500]), ("wall-time", [9, 900])][..],
        ),
        (
            "cpu-time/nanoseconds cpu-samples/count alloc-samples/count timeline/nanoseconds",
            &[500, 5, 7, 900],
            &[("cpu-time", [5, 500]), ("alloc-samples", [7, 7]), ("timeline", [1, 900])],
        ),
        (
            "sample/count wall/microseconds cpu/milliseconds",
            &[5, 900, 2],
            &[("wall", [5, 900_000]), ("cpu", [1, 2_000_000])],
        ),
        ("cpu/sec samples/count", &[3, 5], &[("cpu", [5, 3_000_000_000])]),
        ("samples/count cpu/ns alloc_space/bytes", &[5, 500, 64], &[("cpu", [5, 500])]),
        ("cpu-samples/count cpu-time/nanoseconds", &[0, 500], &[("cpu-time", [0, 500])]),
    ] {
        let rows =
            Capture::of(Pprof::new(types).sample("main;f", values).file()).csv("hitprof").rows();
        let own = rows.iter().filter(|row| row.text("function") == "f");
        let mut found: Vec<_> = own
            .map(|row| (row.text("event"), [row.number("hits"), row.number("weight")]))
            .collect();
        let mut expected = expected.to_vec();
        found.sort();
        expected.sort();
        assert_eq!(found, expected, "{types}");
    }
}

#[test]
fn allocations_and_waits_are_known_by_each_agents_names() {
    let tlab = "alloc_in_new_tlab_objects/count alloc_in_new_tlab_bytes/bytes";
    let outside = "alloc_outside_tlab_objects/count alloc_outside_tlab_bytes/bytes";
    for (types, values, expected) in [
        (tlab, &[6, 192][..], [6, 192]),
        (outside, &[2, 8192], [2, 8192]),
        (&format!("{tlab} {outside}"), &[6, 192, 2, 8192], [8, 8384]),
        ("alloc_samples/count alloc_size/bytes", &[6, 192], [6, 192]),
        ("alloc-space/bytes alloc-samples/count", &[192, 6], [6, 192]),
        ("inuse-objects/count inuse-space/bytes", &[6, 192], [6, 192]),
        ("allocations/bytes", &[192], [1, 192]),
    ] {
        let capture = Capture::of(Pprof::new(types).sample("main;f", values).file());
        assert_eq!(capture.totals("alloc-sizes", ["n_allocs", "total_alloc"]), expected, "{types}");
    }
    for (types, values, expected) in [
        ("lock_count/count lock_time/nanoseconds", &[3, 900][..], [3, 900]),
        ("lock_count/lock_samples lock_duration/lock_nanoseconds", &[3, 900], [3, 900]),
        ("lock-acquire-wait/nanoseconds lock-acquire/count", &[900, 3], [3, 900]),
        ("locks/nanoseconds", &[900], [1, 900]),
        ("contentions/count delay/nanoseconds", &[0, 900], [0, 900]),
    ] {
        let capture = Capture::of(Pprof::new(types).sample("main;f", values).file());
        assert_eq!(capture.totals("contention", ["waits", "wait_ns"]), expected, "{types}");
    }
}

#[test]
fn hitprof_still_shows_an_agents_lock_time_as_an_event() {
    let profile = Pprof::new("lock_count/count lock_time/nanoseconds").sample("main;f", &[3, 900]);
    let report = Capture::of(profile.file()).csv("hitprof -e lock_time");
    assert_eq!(by("function", "weight", &report), sums([("f", 900)]));
}

#[test]
fn a_heap_delta_gives_what_was_allocated() {
    let types = "alloc_objects/count alloc_space/bytes inuse_objects/count inuse_space/bytes";
    let profile = Pprof::new(types).sample("main;fill", &[4, 128, 4, 128]);
    let profile =
        profile.sample("main;churn", &[3, 48, -9, -144]).sample("main;drop", &[0, 0, -1, -8]);
    let capture = Capture::of(profile.file());
    let report = capture.csv("alloc-sizes --by site");
    let bytes = sums([("fill", 128), ("churn", 48)]);
    assert_eq!(by("site", "total_alloc", &report), bytes);
    assert!(report.stderr.contains("only what was allocated"), "{}", report.stderr);
    let json = capture.run("alloc-sizes --frees --format json").ok().json();
    assert!(json["summary"]["leaked_bytes"].is_null());
    if let Some(top) = capture.pprof_top("alloc_space", "B") {
        assert_eq!(top, bytes);
    }
}

#[test]
fn negative_values_cost_only_their_own_event() {
    let profile = Pprof::new("cycles/count goroutine/count").sample("main;f", &[7, -2]);
    let report = Capture::of(profile.file()).csv("hitprof");
    assert_eq!(by("event", "hits", &report), sums([("cycles", 7)]));
    assert!(report.stderr.contains("goroutine has negative values"), "{}", report.stderr);
}

#[test]
fn strings_may_fill_the_start_of_a_profile() {
    let name = "f".repeat(100_000);
    let capture = Capture::of(Pprof::new("samples/count").sample(&name, &[3]).file());
    assert_eq!(by("function", "hits", &capture.csv("hitprof")), sums([(&name, 3)]));
}

#[test]
fn a_merge_with_a_profile_that_lacks_counts_goes_by_weight() {
    let counted = Pprof::new("samples/count cpu/nanoseconds").sample("main;load", &[3, 30 * MS]);
    let (counted, uncounted) = (Capture::of(counted.file()), cpu_times(1, [70 * MS, 20 * MS]));
    let folded = counted.run("pprof-write --format folded").arg(&uncounted.path).ok().stdout;
    assert_eq!(folded.lines().collect::<Vec<_>>(), ["main;load 100000000", "main;sort 20000000"]);
}
