//! `contention`, from inside and from outside.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use proftally_tests::{Output, Run, fixture};

use crate::csv;

fn record(program: &str, scene: &str) -> Run {
    csv("contention").args("--by object,holder --").arg(fixture(program)).arg(scene)
}

/// The object, holder, waits and open waits of each mutex.
fn mutexes(run: Run) -> BTreeSet<String> {
    let mut rows = run.ok().rows();
    rows.retain(|row| row.text("kind") == "mutex");
    let columns = ["object", "holder", "waits", "open_waits"];
    rows.iter().map(|row| columns.map(|column| row.text(column)).join("|")).collect()
}

fn check_holders() {
    let retaken = mutexes(record("locks/retake", "two_of_three"));
    assert_eq!(retaken, ["guard|produce|2|0".to_owned()].into());

    let unloaded = mutexes(record("locks/unload", "still_open").arg(fixture("locks")));
    let expected = ["shared|main|1|0", "shared|take_in_red|1|0", "shared|take_in_tan|0|1"];
    assert_eq!(unloaded, expected.map(String::from).into());

    let deadlock = record("locks/retake", "deadlock").exits(137).stderr;
    assert!(deadlock.contains("deadlock: "), "{deadlock}");
}

#[test]
fn holders_are_named() {
    check_holders();
}

#[test]
fn holders_are_named_on_old_glibc() {
    check_holders();
}

#[test]
fn locks_work_while_threads_are_stopped_on_old_glibc() {
    let output = csv("contention").args("--by thread-name --").arg(fixture("locks/stopped")).ok();
    assert!(output.sums("thread", "waits")["stopped"] > 100);
}

/// Attaches to a scene of the fixture `stuck` once its threads have come to rest.
fn attach_to(scene: &str) -> Output {
    let mut command = Command::new(fixture("watched/stuck"));
    let mut stuck = command.arg(scene).stdout(Stdio::piped()).spawn().unwrap();
    let mut line = String::new();
    BufReader::new(stuck.stdout.take().unwrap()).read_line(&mut line).unwrap();
    assert_eq!(line, "ready\n");
    let output = csv("contention").arg("--attach").arg(stuck.id().to_string()).output();
    stuck.kill().and_then(|()| stuck.wait()).unwrap();
    output
}

/// glibc's types are recognized by their layout, which differs between versions and processors.
fn check_cycles_from_outside() {
    let warnings = attach_to("cycles").stderr;
    assert_eq!(warnings.matches("deadlock: ").count(), 11, "{warnings}");

    let output = attach_to("forgotten");
    let rows = output.rows();
    let objects: BTreeSet<_> = rows.iter().map(|it| (it.text("kind"), it.text("object"))).collect();
    let idle = [("barrier", "everybody"), ("cond-var", "work_arrived"), ("semaphore", "tickets")];
    assert_eq!(objects, idle.into(), "{output:?}");
}

/// The one wait is open in several periods, and counts in the last of them.
fn check_periods_from_outside() {
    let run = csv("contention").args("--outside --by object --every 500ms --");
    let output = run.arg(fixture("periods/rounds")).args("hold 2000").ok();
    assert_eq!(output.sums("object", "waits")["gate"], 1, "{output:?}");
    assert!(output.sums("object", "wait_ns")["gate"] > 1_500_000_000, "{output:?}");
}

#[test]
fn a_wait_is_in_one_period_from_outside() {
    check_periods_from_outside();
}

#[test]
fn a_wait_is_in_one_period_from_outside_at_paranoid_3() {
    check_periods_from_outside();
}

#[test]
fn a_process_that_is_hidden_from_outside_is_refused_under_yama() {
    let refusal = csv("contention").arg("--attach").arg(std::process::id().to_string()).output();
    assert!(refusal.status != Some(0) && refusal.stderr.contains("ptrace_scope"), "{refusal:?}");
}

#[test]
fn cycles_are_found_from_outside() {
    check_cycles_from_outside();
}

#[test]
fn cycles_are_found_from_outside_on_old_glibc() {
    check_cycles_from_outside();
}

#[test]
fn cycles_are_found_from_outside_at_paranoid_3() {
    check_cycles_from_outside();
}
