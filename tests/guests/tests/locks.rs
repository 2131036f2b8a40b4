//! `contention -- COMMAND`.

use std::collections::BTreeSet;

use proftally_tests::{Run, fixture};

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

/// glibc's types are recognized by their layout, which differs between versions and processors.
fn check_cycles_from_outside() {
    let run = csv("contention").args("--outside --").arg(fixture("watched/stuck"));
    let warnings = run.args("cycles 2000").ok().stderr;
    assert_eq!(warnings.matches("deadlock: ").count(), 11, "{warnings}");

    let run = csv("contention").args("--outside --").arg(fixture("watched/stuck"));
    let objects = run.args("idle 500").ok().rows();
    let objects: BTreeSet<_> =
        objects.iter().map(|it| (it.text("kind"), it.text("object"))).collect();
    let idle = [("barrier", "everybody"), ("cond-var", "work_arrived"), ("semaphore", "tickets")];
    assert!(objects.is_superset(&idle.into()), "{objects:?}");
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
