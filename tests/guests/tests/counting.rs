//! `read-values -- COMMAND`.

#[path = "../../tests/live/every_thread.rs"]
mod every_thread;

use std::collections::BTreeMap;

use every_thread::{assert_nothing_is_missing, assert_three_threads, count, count_attached};
use proftally_tests::{Output, Run, fixture, tool_path};

/// The sanitizers' libraries are built for x86-64 alone.
#[cfg(target_arch = "x86_64")]
#[test]
fn sanitizer_builds_end_as_they_do_alone() {
    every_thread::assert_sanitizer_is_unharmed(&fixture("counting/address-static"));
}

#[test]
fn set_id_programs_keep_their_privileges_as_root() {
    every_thread::assert_set_id_programs_keep_their_privileges();
}

#[test]
fn the_kernels_own_counters_are_exact_as_root() {
    assert_three_threads(&count("", "threads").ok());
}

#[test]
fn a_command_is_traced_and_an_attached_process_inherits_under_yama() {
    assert!(!count("", "threads").ok().stderr.contains("cannot be traced"));
    let output = count_attached();
    assert!(output.stderr.contains("ptrace is forbidden"), "{}", output.stderr);
    assert_nothing_is_missing(&output);
}

/// lxcfs lists as many CPUs as the container may use, and not which.
#[test]
fn a_cpu_that_the_online_file_leaves_out_is_recorded_as_root() {
    let run = |tool: &str, options: &str| {
        let script = "echo 0 > /tmp/online; mount --bind /tmp/online /sys/devices/system/cpu/online
            exec taskset -c 1 \"$@\"";
        let run = Run::new("unshare").args("-m sh -ec").arg(script).arg("sh").arg(tool_path(tool));
        run.args("--format csv -o -").args(options).arg("--").arg(fixture("counting/scenes"))
    };
    assert_three_threads(&run("read-values", "").ok());
    assert_three_threads(&run("read-values", "--no-ptrace").arg("slow").ok());
    let samples = run("hitprof", "-e page-faults/period=1/ --no-stacks --by thread")
        .ok()
        .sums("thread", "hits");
    assert!((300..330).contains(&samples["touch-300"]), "{samples:?}");
}

#[test]
fn both_methods_count_with_large_pages() {
    assert_three_threads(&count("", "threads").ok());
    assert_three_threads(&count("--no-ptrace", "slow").ok());
}

/// Inherited counters for each CPU and event made a short thread ten times as costly here.
#[test]
fn our_cost_is_not_the_programs_with_64_cpus() {
    let ours: u64 = count("-e task-clock,page-faults,context-switches", "idle 100")
        .ok()
        .sums("event", "value")["task-clock"];
    let perf = Run::new("perf").args("stat -x, -e task-clock,page-faults,context-switches");
    let said = perf.arg(fixture("counting/scenes")).args("idle 100").ok().stderr;
    let milliseconds: f64 = said.split(',').next().unwrap().parse().unwrap();
    assert!((ours as f64) < 3.0 * milliseconds * 1e6, "{ours} ns against {milliseconds} ms");
    assert_three_threads(&count("", "threads").ok());
}

fn instructions(output: &Output) -> BTreeMap<String, u64> {
    assert!(output.rows().iter().all(|row| row.text("estimated") == "false"), "{}", output.stdout);
    output.sums("thread", "value")
}

/// Each page takes the same few instructions. The emulator counts exactly, but adds those that
/// another CPU runs meanwhile, so everything stays on one.
#[test]
fn every_thread_has_its_hardware_counts_with_pmu() {
    for options in ["", "--no-ptrace"] {
        let run = Run::new("taskset").args("-c 0").arg(tool_path("read-values")).args(options);
        let run = run.args("--format csv -o - -e instructions --").arg(fixture("counting/scenes"));
        let counts = instructions(&run.arg("slow").ok());
        for [fewer, more] in [["touch-100", "touch-200"], ["touch-200", "touch-300"]] {
            let step = counts[more].saturating_sub(counts[fewer]);
            assert!((100..2000).contains(&step), "{options} {counts:?}");
        }
        assert!(counts["scenes"] > 10_000, "{counts:?}");
    }
}

#[test]
fn the_first_thread_has_its_hardware_counts_beside_a_daemon_with_pmu() {
    for options in ["", "--no-ptrace"] {
        let (input, _keeps_the_daemon_alive) = std::io::pipe().unwrap();
        let output =
            count(&format!("-e instructions --sort tid {options}"), "daemon").stdin(input).ok();
        let rows = output.rows();
        let first = rows.iter().find(|row| !row.text("tid").is_empty()).unwrap();
        assert!(first.number("scaled") > 10_000, "{}", output.stdout);
    }
}
