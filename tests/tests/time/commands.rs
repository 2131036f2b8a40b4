//! A program that says when it was busy.

use std::ops::Range;

use proftally_tests::{fixture, scratch, tool};

/// A reading may be this late on a busy machine. The program is idle for twice as long.
const SLACK: u64 = 200_000_000;

/// The words after `burst` in what the program printed.
fn printed(output: &str) -> Vec<&str> {
    output.lines().find_map(|line| line.strip_prefix("burst ")).unwrap().split(' ').collect()
}

/// The sum of a column in the steps near the burst, and in the others after the program's start.
fn near_and_far(name: &str, options: &str, column: &str) -> (u64, u64) {
    let run = tool(name).args(options).args("--format json -o - --").arg(fixture("time/burst"));
    let output = run.ok();
    let report = output.json();
    let zero = report["summary"]["clock_start_ns"].as_u64().unwrap();
    let time = |word: usize| printed(&output.stderr)[word].parse::<u64>().unwrap() - zero;
    let near: Range<u64> = time(0) - SLACK..time(1) + SLACK;
    let (mut inside, mut outside, mut previous) = (0, 0, 0);
    for row in report["rows"].as_array().unwrap() {
        let [start, value] = ["start_ns", column].map(|name| row[name].as_u64().unwrap());
        assert!(previous <= start, "{name}: the rows are not in time order");
        previous = start;
        if near.contains(&start) {
            inside += value;
        } else if start > near.start {
            outside += value;
        }
    }
    (inside, outside)
}

#[test]
fn hitprof_finds_the_burst() {
    let (near, far) = near_and_far("hitprof", "-e cpu-clock --by time,function", "hits");
    assert!(near >= 40 && far < 10, "{near} and {far}");
}

#[test]
fn alloc_sizes_finds_the_burst() {
    let (near, far) = near_and_far("alloc-sizes", "--by time", "n_allocs");
    assert!(near >= 5000 && far < 10, "{near} and {far}");
}

#[test]
fn alloc_sizes_takes_a_window_of_a_command() {
    let sizes = |window: &str| {
        let run = tool("alloc-sizes").args("--format csv -o - --time").arg(window).arg("--");
        run.arg(fixture("time/burst")).ok().sums("alloc_size", "n_allocs")
    };
    assert_eq!(sizes("..100ms").get("777"), None);
    assert_eq!(sizes("100ms..").get("777"), Some(&5000));
}

#[test]
fn contention_finds_the_burst() {
    let (near, far) = near_and_far("contention", "--by time,object", "wait_ns");
    assert!(near >= 20_000_000 && far == 0, "{near} and {far}");
}

#[test]
fn read_values_finds_the_burst() {
    for method in ["", "--no-ptrace"] {
        let options = format!("-e page-faults --by time,thread {method}");
        let (near, far) = near_and_far("read-values", &options, "value");
        assert!(near >= 2000 && far < 100, "{method}: {near} and {far}");
    }
}

#[test]
fn the_times_of_a_log_line_find_it_in_a_saved_recording() {
    let directory = scratch();
    for (file, options) in [("burst.data", ""), ("burst.pb.gz", "--interval 10ms")] {
        let run = tool("hitprof")
            .args("-e page-faults/period=1/ --no-stacks -o /dev/null --save")
            .arg(file);
        let log =
            run.args(options).arg("--").arg(fixture("time/burst")).dir(&directory).ok().stdout;
        let [_, _, start, end] = printed(&log)[..] else { panic!("{log}") };
        let faults = |window: String| {
            let run = tool("hitprof").arg(file).args("--format csv --time").arg(window);
            let hits = run.env("TZ", "UTC").dir(&directory).ok().sums("function", "hits");
            hits.get("burst").copied().unwrap_or(0)
        };
        let of_day = |time: &str| time[11..time.len() - 1].to_owned();
        assert!(faults(format!("{start}..{end}")) >= 1990, "{file}");
        assert!(faults(format!("{}..{}", of_day(start), of_day(end))) >= 1990, "{file}");
        assert_eq!(faults(format!("{end}..")), 0, "{file}");
    }
}
