//! Go, node and Java in their own functions.

mod go;
mod jitdump;
mod names;
mod scripts;

use std::collections::BTreeMap;
use std::path::Path;

use proftally_tests::{Output, Run, skip, tool};

/// Samples a command by perf events into folded stacks, where the machine allows that.
fn record(directory: &Path, options: &str, command: impl FnOnce(Run) -> Run) -> Option<Output> {
    let run = tool("pprof-write").dir(directory).args("--format folded -e cpu-clock:u -o -");
    let output = command(run.args(options).arg("--")).ok();
    if output.stderr.contains("sampled by CPU timers") {
        skip("perf events are not allowed here");
        return None;
    }
    Some(output)
}

/// The samples of the folded stacks that hold all of `parts`.
fn samples(output: &Output, parts: &[&str]) -> u64 {
    let stacks = output.stdout.lines().map(|line| line.rsplit_once(' ').unwrap());
    let matching = stacks.filter(|(stack, _)| parts.iter().all(|part| stack.contains(part)));
    matching.map(|(_, count)| count.parse::<u64>().unwrap()).sum()
}

/// The fixtures spend three times as long in one function as in another. The room is five standard
/// deviations, and some more for a compiler's warming up.
#[track_caller]
fn assert_three_to_one(heavy: u64, light: u64) {
    let total = (heavy + light) as f64;
    let room = 5.0 * (0.75 * 0.25 / total).sqrt() + 0.05;
    assert!(total > 100.0 && (heavy as f64 / total - 0.75).abs() < room, "{heavy} to {light}");
}

/// The pid that a fixture printed.
fn pid(output: &Output) -> &str {
    output.stderr.lines().find_map(|line| line.strip_prefix("pid ")).expect(&output.stderr)
}

fn map_path(output: &Output) -> String {
    format!("/tmp/perf-{}.map", pid(output))
}

/// The hits of a CSV report, by `function file:line`.
fn hits_by_line(output: &Output) -> BTreeMap<String, u64> {
    let mut hits = BTreeMap::new();
    for row in output.rows() {
        let file = row.text("file").rsplit('/').next().unwrap();
        let key = format!("{} {file}:{}", row.text("function"), row.text("line"));
        *hits.entry(key).or_default() += row.number("hits");
    }
    hits
}
