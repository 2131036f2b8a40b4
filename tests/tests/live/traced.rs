//! Where tracing reaches its limits, the program still ends and the user is told.

use proftally_tests::{Run, fixture, skip, tool_path};

use crate::every_thread::{assert_three_threads, count};
use crate::{csv, has_perf_events};

#[cfg(target_arch = "x86_64")]
#[test]
fn a_write_that_an_ignored_signal_cuts_short_is_pointed_out() {
    if has_perf_events() {
        let output = Run::new(tool_path("read-values"))
            .arg("--")
            .arg(fixture("counting/scenes"))
            .arg("long-write")
            .ok();
        assert_eq!(output.stdout, "short\n");
        assert!(output.stderr.contains("a system call of scenes early"), "{}", output.stderr);
    }
}

/// With one event, the counters could take the very last descriptor.
#[test]
fn threads_beyond_the_limit_of_descriptors_are_pointed_out() {
    if has_perf_events() {
        let run = Run::new("prlimit").arg("--nofile=40:40").arg(tool_path("read-values"));
        let output =
            run.args("-e page-faults --").arg(fixture("counting/scenes")).args("crowd 50").ok();
        assert!(output.stderr.contains("threads of scenes are not counted"), "{}", output.stderr);
    }
}

#[test]
fn a_fault_kills_the_first_process_of_a_pid_namespace() {
    if !has_perf_events() {
        return;
    }
    if Run::new("unshare").args("-Upf true").output().status != Some(0) {
        return skip("user namespaces are forbidden here");
    }
    let run = csv("read-values").args("-- unshare -Upf --kill-child");
    assert_three_threads(&run.arg(fixture("counting/scenes")).arg("crash").exits(139));
}

/// Traced, the thread would also stop at each of its 50 signals.
#[test]
fn a_tracepoint_counts_the_programs_own_switches() {
    if !has_perf_events() {
        return;
    }
    if std::fs::read("/sys/kernel/tracing/events/sched/sched_switch/id").is_err() {
        return skip("tracepoints cannot be read here");
    }
    let output = count("-e sched:sched_switch,context-switches", "naps 50").ok();
    let totals = output.sums("event", "value");
    assert!(totals["context-switches"] > 25, "{totals:?}");
    assert!(totals["sched:sched_switch"].abs_diff(totals["context-switches"]) <= 5, "{totals:?}");
}
