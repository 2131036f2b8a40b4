//! Recording through perf events and CPU timers, and running the command for it.

mod command;
mod counting;
mod counting_sink;
mod deep_stacks;
mod deployed;
mod every_thread;
mod fault_samples;
mod outside;
mod sampling;
mod sampling_sink;
mod thread_life;
mod traced;
mod untraced;

use std::process::Command;

use every_thread::{expect_line, kill, spawn};
use proftally_tests::{Run, fixture, skip, tool, tool_path};

/// Makes `env` start a program as a script's `nohup PROGRAM &` does.
const IN_THE_BACKGROUND: &str = "--ignore-signal=HUP,INT,QUIT";

/// Whether this machine lets us use perf events. If not, the test is visibly skipped.
fn has_perf_events() -> bool {
    let is_forbidden = Run::new(fixture("tasks/may-perf")).output().status != Some(0);
    if is_forbidden {
        skip("perf events are forbidden here");
    }
    !is_forbidden
}

/// A tool that writes CSV to standard output while it records.
fn csv(name: &str) -> Run {
    tool(name).args("--format csv -o -")
}

/// A tool under a seccomp filter that forbids perf events.
fn without_perf(name: &str) -> Run {
    Run::new(fixture("tasks/no-perf")).arg(tool_path(name))
}

/// `read-values` writing CSV, for a test to signal. `disposition` is an option of `env`.
fn counter_to_signal(disposition: &str) -> Command {
    let mut command = Command::new("env");
    command.arg(disposition).arg(tool_path("read-values")).args(["--format", "csv"]);
    command
}
