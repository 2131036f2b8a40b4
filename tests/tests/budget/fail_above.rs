//! `--fail-above` judges a total, and never passes on less than the whole run.

use std::fs::{self, File};

use proftally_tests::{Run, fixture, scratch};
use tempfile::TempDir;

use crate::run;

/// A directory with `old.pb.gz`, of 64 allocations.
fn with_baseline() -> TempDir {
    let directory = scratch();
    let save = run("alloc-sizes", &directory, "--save old.pb.gz --");
    save.arg(fixture("recording/loop")).args("1 64").ok();
    directory
}

#[track_caller]
fn assert_unjudged(run: Run, status: i32) {
    let said = run.exits(status).stderr;
    assert!(said.contains("cannot be judged"), "{said}");
}

#[test]
fn the_budget_is_judged_on_the_total() {
    let directory = scratch();
    fs::write(directory.path().join("old"), "main;f 600\nmain;g 400\n").unwrap();
    fs::write(directory.path().join("new"), "main;f 750\nmain;g 350\n").unwrap();
    let hitprof = |arguments| run("hitprof", &directory, arguments).args("--format csv");
    hitprof("new --baseline old --fail-above 10").ok();
    let over = hitprof("new --baseline old --fail-above 9.9%").exits(4);
    assert!(over.stderr.contains("+10.0%") && over.rows().len() == 2, "{over:?}");
    hitprof("old --baseline new --fail-above 0").ok();
    hitprof("new --fail-above 5").exits(2);
}

#[test]
fn a_failed_command_is_not_judged() {
    let directory = with_baseline();
    let judge = run("alloc-sizes", &directory, "--baseline old.pb.gz --fail-above 0 -- sh -c");
    let judge = judge.arg("\"$0\" 1 6400; exit 7").arg(fixture("recording/loop"));
    let said = judge.exits(7).stderr;
    assert!(said.contains("total_alloc from") && !said.contains("over the budget"), "{said}");
}

#[test]
fn an_interrupted_run_does_not_pass() {
    let directory = with_baseline();
    let judge = run("alloc-sizes", &directory, "--baseline old.pb.gz --fail-above 1e6 -- sh -c");
    let script = "trap 'exit 0' TERM; kill $PPID; while :; do :; done";
    assert_unjudged(judge.arg(script), 125);
}

#[test]
fn a_gap_in_a_recording_survives_saving_and_merging() {
    let directory = with_baseline();
    let late = "--baseline old.pb.gz --fail-above 1 --delay 100s --save late.pb.gz --";
    let late = run("alloc-sizes", &directory, late).arg(fixture("recording/loop")).args("1 6400");
    assert_unjudged(late, 125);
    run("pprof-write", &directory, "late.pb.gz old.pb.gz -o both.pb.gz").ok();
    for saved in ["late.pb.gz", "both.pb.gz"] {
        let read = |arguments| run("alloc-sizes", &directory, arguments).arg(saved);
        assert_unjudged(read("--baseline old.pb.gz --fail-above 1"), 1);
        assert_eq!(read("--format json").ok().json()["summary"]["partial"], true);
    }
    run("alloc-sizes", &directory, "--baseline both.pb.gz --fail-above 0 old.pb.gz").ok();
}

#[test]
fn a_gap_survives_in_perf_data_too() {
    let directory = scratch();
    for (delay, is_partial) in [("", false), ("--delay 100s", true)] {
        run("hitprof", &directory, delay).args("--save run.data -- true").ok();
        let report = run("hitprof", &directory, "--format json run.data").ok().json();
        assert_eq!(report["summary"]["partial"], is_partial);
    }
}

#[test]
fn a_wait_that_has_not_ended_counts_against_passing() {
    let directory = scratch();
    let log = |rows: &str| format!("time_us,thread,event,kind,object\n0,a,wait,mutex,m\n{rows}");
    let idle = "0,b,wait,cond-var,c\n900,c,wait,join,\n";
    fs::write(directory.path().join("old"), log("100,a,wake,mutex,m\n")).unwrap();
    fs::write(directory.path().join("idle"), log("100,a,wake,mutex,m\n") + idle).unwrap();
    fs::write(directory.path().join("stuck"), log(idle)).unwrap();
    let judge = |name| run("contention", &directory, "--baseline old --fail-above 5").arg(name);
    judge("idle").ok();
    assert_unjudged(judge("stuck"), 1);
}

#[test]
fn each_repeat_reads_the_same_input() {
    let directory = scratch();
    let input = directory.path().join("input");
    fs::write(&input, "640\n").unwrap();
    let arguments = "--repeat 3 --by site --focus ^allocate$ --format csv -o - -- sh -c";
    let repeat = run("alloc-sizes", &directory, arguments).arg("read n; exec \"$0\" 1 ${n:-64}");
    let rows = repeat.arg(fixture("recording/loop")).stdin(File::open(input).unwrap()).ok().rows();
    assert_eq!((rows[0].number("n_allocs"), rows[0].number("spread")), (640, 0));
}
