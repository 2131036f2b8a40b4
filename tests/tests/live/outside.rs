//! Watching threads from outside, with perf events and without.

use proftally_tests::{Run, optional_fixture, tool};

use crate::thread_life::{
    BY_RESOURCE, Waiting, assert_resources, assert_resources_of_a_command, assert_shares,
    assert_times,
};
use crate::{csv, has_perf_events, without_perf};

const SECOND: u64 = 1_000_000_000;

/// The tool with perf events, where this machine has them, and the tool without.
fn both_ways(name: &str) -> Vec<Run> {
    has_perf_events().then(|| tool(name)).into_iter().chain([without_perf(name)]).collect()
}

#[test]
fn shares_agree_with_the_programs_clock() {
    if has_perf_events() {
        assert_shares(tool("hitprof"), "outside/shares", "2000", true);
        assert_shares(tool("hitprof"), "outside/shares-static", "2000", true);
    }
}

#[test]
fn shares_agree_with_frame_pointers_on_a_loaded_cpu() {
    if has_perf_events() {
        assert_shares(tool("hitprof"), "outside/shares-with-pointers", "3000 2", true);
    }
}

#[test]
fn shares_of_sleeps_agree_without_perf_events() {
    assert_shares(without_perf("hitprof"), "outside/shares-with-pointers", "5000", false);
}

#[test]
fn waits_have_their_resources() {
    for hitprof in both_ways("hitprof") {
        assert_resources_of_a_command(hitprof, 300);
    }
}

#[test]
fn a_go_thread_blocks_in_its_own_function() {
    let Some(program) = optional_fixture("outside/go") else { return };
    let output = csv("hitprof").args("--wall --state blocked --inclusive --").arg(program).ok();
    let times = output.sums("function", "inclusive_weight");
    for function in ["main.doze", "main.main"] {
        assert!(times.get(function).is_some_and(|&it| it > SECOND / 4), "{}", output.stdout);
    }
}

#[test]
fn attached_trees_are_blocked_for_the_whole_time() {
    let (first, second) = (Waiting::start(100), Waiting::start(0));
    for hitprof in both_ways("hitprof") {
        let hitprof = hitprof.args(BY_RESOURCE).args("--duration 300ms --attach");
        let output = hitprof.arg(first.pid()).ok();
        assert_resources(&output, &first.announcement, first.directory.path());
        assert!(!output.stdout.contains("\nhelper,"), "{}", output.stdout);
    }
    for hitprof in both_ways("hitprof") {
        let hitprof = hitprof.args("--wall --format csv --by thread,state --duration 300ms --tree");
        let output = hitprof.arg("--attach").arg(format!("{},{}", first.pid(), second.pid())).ok();
        let rows = output.rows();
        // Each tree has eight threads that wait for something, a first one and a child.
        assert_eq!(rows.len(), 120, "{}", output.stdout);
        let life = rows[0].number("weight");
        assert!(life >= SECOND * 29 / 100, "{}", output.stdout);
        for row in &rows {
            assert_eq!((row.text("state"), row.number("weight")), ("blocked", life));
        }
    }
    first.assert_unharmed();
    second.assert_unharmed();
}

#[test]
fn a_sleep_that_goes_on_is_in_every_period() {
    let waiting = Waiting::start(0);
    for hitprof in both_ways("hitprof") {
        let hitprof = hitprof.args("--wall --format csv --by thread-name --every 200ms");
        let output = hitprof.args("--duration 700ms --attach").arg(waiting.pid()).ok();
        let mut rows = output.rows();
        rows.retain(|row| row.text("thread") == "pipe");
        assert!(rows.len() >= 2, "{}", output.stdout);
        // The last period ends a moment before the threads were last accounted for.
        for row in &rows[..rows.len() - 1] {
            let length = row.number("period_end_ns") - row.number("period_start_ns");
            assert_eq!(row.number("weight"), length, "{}", output.stdout);
        }
    }
}

#[test]
fn the_three_times_agree_with_the_programs_clocks() {
    for read_values in both_ways("read-values") {
        assert_times(read_values, "800 1");
    }
}

#[test]
fn times_are_called_estimates_only_without_perf_events() {
    let estimated = |read_values: Run| {
        let output = read_values.args("-e blocked-time --format csv -o - -- sleep 0.1").ok();
        output.rows()[0].text("estimated").to_owned()
    };
    assert_eq!(estimated(without_perf("read-values")), "true");
    if has_perf_events() {
        assert_eq!(estimated(tool("read-values")), "false");
    }
}

#[test]
fn the_three_times_can_be_counted_beside_other_events() {
    if !has_perf_events() {
        return;
    }
    for method in ["", "--no-ptrace"] {
        // task-clock lacks a few microseconds of each switch, so the fixture sleeps seldom.
        let sums = assert_times(tool("read-values").args(method).args("-e task-clock"), "600 0 20");
        let (clock, running) = (sums["task-clock"], sums["running-time"]);
        assert!(clock.abs_diff(running) < clock / 10, "{sums:?}");
    }
}

#[test]
fn the_three_times_cannot_be_sampled() {
    if has_perf_events() {
        let output = tool("hitprof").args("-e blocked-time -- true").exits(125);
        assert!(output.stderr.contains("--wall shows where it goes"), "{}", output.stderr);
    }
}
