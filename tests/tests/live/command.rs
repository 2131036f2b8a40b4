//! The command runs as it does alone, and its end is ours.

use std::fs;
use std::os::unix::process::CommandExt;

use proftally_tests::{Run, fixture, scratch, tool, tool_path};

use crate::{IN_THE_BACKGROUND, counter_to_signal, csv, expect_line, has_perf_events, kill, spawn};

fn shell(script: &str) -> Run {
    tool("read-values").args("--format json -o - -- sh -c").arg(script)
}

#[test]
fn the_commands_status_is_ours_and_the_report_is_still_written() {
    if !has_perf_events() {
        return;
    }
    for (script, status) in [("exit 7", 7), ("kill -s KILL $$", 137)] {
        let report = shell(script).exits(status).json();
        assert_eq!(report["summary"]["command_status"], status);
        assert_eq!(report["summary"]["threads"], 1);
    }
}

#[test]
fn a_command_that_cannot_start_has_the_shells_statuses() {
    let directory = scratch();
    fs::write(directory.path().join("notes"), "").unwrap();
    for (program, status) in [("./absent", 127), ("./notes", 126)] {
        let output = tool("hitprof").dir(&directory).arg("--").arg(program).exits(status);
        assert!(output.stderr.contains(&format!("cannot run {program}")), "{}", output.stderr);
    }
}

#[test]
fn an_unknown_event_is_refused_before_the_command_runs() {
    let output = tool("read-values").args("-e cylces -- echo ran").exits(125);
    assert_eq!(output.stdout, "");
}

#[test]
fn the_command_inherits_what_it_would_without_us() {
    if !has_perf_events() {
        return;
    }
    // The masks' low halves: glibc keeps two signals above them for itself.
    let report = r"sed -En 's/^Sig(Blk|Ign):.{9}/\1 /p' /proc/self/status";
    for setup in ["", "trap '' HUP PIPE INT;", "exec <&-;"] {
        for probe in [report, "ls /proc/self/fd", "sh -c 'ulimit -n'"] {
            let run = |prefix: &str| {
                let script = format!("{setup} {prefix} {probe}");
                Run::new("sh").arg("-c").arg(script).arg(tool_path("read-values")).ok().stdout
            };
            assert_eq!(run("\"$0\" --repeat 2 --"), run("").repeat(2), "{setup} {probe}");
        }
    }
}

/// The fixture's exit status is the number of signals that it got.
#[test]
fn a_signal_reaches_the_command_once_and_the_report_is_written() {
    if !has_perf_events() {
        return;
    }
    let alone = ["INT", "TERM", "HUP", "USR1"].map(|signal| (signal, ""));
    for (signal, group) in alone.into_iter().chain([("INT", "-"), ("TERM", "-"), ("USR2", "-")]) {
        for disposition in ["--default-signal", IN_THE_BACKGROUND] {
            let mut command = counter_to_signal(disposition);
            let mut child = spawn(command.arg("--").arg(fixture("tasks/signals")).process_group(0));
            expect_line(&mut child.stdout, "ready");
            kill(signal, &format!("{group}{}", child.id()));
            let output = child.wait_with_output().unwrap();
            assert_eq!(output.status.code(), Some(1), "{signal} {group} {disposition}");
            assert!(String::from_utf8_lossy(&output.stderr).contains(",signals,task-clock,"));
        }
    }
}

#[test]
fn a_hangup_ends_the_repeats_except_under_nohup() {
    let script = "trap '' HUP; kill -s HUP $PPID; sleep 0.3; echo ran";
    for (disposition, output) in [("--default-signal", "ran\n"), (IN_THE_BACKGROUND, "ran\nran\n")]
    {
        let run = Run::new("env").arg(disposition).arg(tool_path("alloc-sizes"));
        assert_eq!(run.args("--repeat 2 -- sh -c").arg(script).output().stdout, output);
    }
}

#[test]
fn the_end_of_the_duration_is_a_success() {
    if !has_perf_events() {
        return;
    }
    let rows = csv("read-values").args("-e task-clock --duration 200ms -- sleep 100").ok().rows();
    assert_eq!(rows[0].text("thread"), "sleep");
}

#[test]
fn a_message_does_not_end_the_repeats() {
    let script = "trap 'echo got; exit 0' USR1; kill -s USR1 $PPID; while :; do sleep 0.01; done";
    assert_eq!(
        tool("alloc-sizes").args("--repeat 2 -- sh -c").arg(script).ok().stdout,
        "got\ngot\n"
    );
}

/// The child says when it runs, and then lives until the tool has ended.
#[test]
fn a_child_that_outlives_the_command_is_pointed_out() {
    let child = "echo; exec >&- 2>&-; while kill -0 $0; do sleep 0.1 & wait; done";
    let script = "{ sh -c \"$0\" $PPID & } | read line";
    for name in ["alloc-sizes", "contention", "hitprof"] {
        for (options, is_told) in [("", true), ("--no-inherit", false)] {
            let said = tool(name).args(options).args("-- sh -c").arg(script).arg(child).ok().stderr;
            assert_eq!(said.contains("the command left"), is_told, "{name} {options}: {said}");
        }
    }
}

/// The output ends only when the shell's child does.
#[test]
fn the_end_of_the_duration_reaches_a_wrappers_children() {
    let run = tool("hitprof").args("--duration 1s -- sh -c").arg("\"$0\" 30000; echo late");
    let said = run.arg(fixture("cpu/split")).ok().stderr;
    assert!(said.contains("left 1 process") && said.contains("sent SIGTERM"), "{said}");
    assert!(!said.contains(" 0 ns user"), "{said}");
}

#[test]
fn a_command_that_ignores_sigterm_is_killed() {
    if !has_perf_events() {
        return;
    }
    let run = tool("read-values").args("--format json -o - --duration 100ms -- sleep 100");
    let script = "trap '' TERM; exec \"$0\" --format json -o - --duration 100ms -- sleep 100";
    let wall = |run: Run| run.ok().json()["summary"]["wall_ns"].as_u64().unwrap() / 1_000_000_000;
    assert!(wall(run) < 5);
    assert!(
        (5..100)
            .contains(&wall(Run::new("sh").arg("-c").arg(script).arg(tool_path("read-values"))))
    );
}
