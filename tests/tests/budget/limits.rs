//! Absolute and relative limits, on programs whose counts and sizes are known by construction.

use std::fs;

use proftally_tests::{fixture, root, scratch};
use serde_json::json;

use crate::{assert_says, record, run};

#[test]
fn more_calls_break_a_budget_though_the_bytes_hardly_grow() {
    let directory = scratch();
    record("alloc-sizes", &directory, "--save old.pb.gz", "999 8 0 0").ok();
    let judge = |options: &str, sizes| {
        record("alloc-sizes", &directory, &format!("--baseline old.pb.gz {options}"), sizes)
    };
    judge("--fail-above 2", "1269 8 0 0").ok();
    judge("--budget n_allocs=+2%", "1019 8 0 0").ok();
    judge("--budget n_allocs=+2%", "1020 8 0 0").exits(4);
    let options = "--budget n_allocs=+2% --budget total_alloc=+2% --format json -o -";
    let over = judge(options, "1269 8 0 0").exits(4);
    assert_says(&over, &["n_allocs=+2% is broken: from 1,000 to 1,270, +27.0%", "+270 in parse"]);
    let summary = &over.json()["summary"];
    assert_eq!(summary["over_budget"], true);
    let [calls, bytes] = [0, 1].map(|it| &summary["budgets"][it]);
    assert_eq!((&calls["verdict"], &bytes["verdict"]), (&json!("broken"), &json!("kept")));
    assert_eq!(calls["rows"].as_array().unwrap().len(), 1);
}

#[test]
fn a_peak_is_judged_alone_and_against_a_baseline() {
    let directory = scratch();
    let judge = |options, sizes| record("alloc-sizes", &directory, options, sizes);
    judge("--frees --save old.pb.gz --budget peak_bytes=100MiB", "10 100 0 0").ok();
    let over = judge("--budget peak_bytes=100MiB", "10 101 0 0").exits(4);
    assert_says(&over, &["it is 101 MiB", "101 MiB in hold"]);
    assert!(!over.stderr.contains("in parse"), "{}", over.stderr);
    for name in ["peak_bytes", "peak_rss_bytes"] {
        let options = format!("--frees --baseline old.pb.gz --budget {name}=+5%");
        record("alloc-sizes", &directory, &options, "10 100 0 0").ok();
        let over = record("alloc-sizes", &directory, &options, "10 120 0 0").exits(4);
        assert_says(&over, &["+20.0 MiB in hold"]);
    }
    judge("--budget peak_rss_bytes=200MiB", "1 1 0 0").ok();
    judge("--save bare.pb.gz", "10 100 0 0").ok();
    let lacking = judge("--baseline bare.pb.gz --budget peak_bytes=+5%", "10 100 0 0").exits(125);
    assert_says(&lacking, &["peak_bytes is not known"]);
}

#[test]
fn nothing_under_a_function_allocates() {
    let directory = scratch();
    let judge = |options| record("alloc-sizes", &directory, options, "3 1 0 0");
    assert_says(&judge("--focus ^parse$ --budget n_allocs=0").exits(4), &["3 in parse"]);
    judge("--focus ^render$ --budget n_allocs=0").ok();
    let no_lines = run("alloc-sizes", &directory, "--focus ^render$ --budget n_allocs=0 --");
    let no_lines = no_lines.arg(fixture("recording/budgeted-without-lines")).args("3 1 0 0");
    assert_says(&no_lines.exits(125), &["only in a build with -g"]);
    // These stacks end before they come to `main`.
    let cut = judge("--depth 1 --focus ^main$ --budget n_allocs=0").exits(125);
    assert_says(&cut, &["cut short, and may belong to it"]);
}

#[test]
fn a_sleep_breaks_a_budget_on_the_wall_time() {
    let directory = scratch();
    for (name, file) in [("alloc-sizes", "old.pb.gz"), ("read-values", "old.data")] {
        let judge = |options: &str, sizes| record(name, &directory, options, sizes);
        judge(&format!("--save {file} --budget wall_ns=1h"), "1 1 200 0").ok();
        // The excess must be far more than the CPU time, which could otherwise account for it.
        let saved = run(name, &directory, "--budget wall_ns=100ms").arg(file).exits(4);
        assert_says(&saved, &["wall_ns=100ms is broken", "hitprof --wall"]);
        let options = format!("{file} --baseline {file} --budget wall_ns=+5% --format text");
        let same = run(name, &directory, &options).exits(5);
        assert!(same.stdout.starts_with("wall time from "), "{}", same.stdout);
        assert_says(&same, &["left open by noise", "at least 4 runs"]);
    }
    let merged = run("alloc-sizes", &directory, "old.pb.gz old.pb.gz --budget wall_ns=1h");
    assert_says(&merged.exits(1), &["cannot be judged"]);
}

#[test]
fn repeating_gives_the_wall_time_and_fills_a_folder() {
    let directory = scratch();
    fs::create_dir(directory.path().join("base")).unwrap();
    let options = "--repeat 3 --save base/%p.pb.gz --format json -o -";
    let report = record("alloc-sizes", &directory, options, "9 1 50 0").ok().json();
    let time = |name: &str| report["summary"][name].as_u64().unwrap();
    assert!(time("wall_median_ns") >= 50_000_000);
    assert!(time("wall_ns").abs_diff(time("wall_median_ns")) <= time("wall_spread_ns"));

    fs::write(directory.path().join("base/.gitkeep"), "").unwrap();
    fs::write(directory.path().join("base/README"), "These are from the main branch.\n").unwrap();
    let options = "--baseline base --budget n_allocs=+0% --format json -o -";
    let output = record("alloc-sizes", &directory, options, "9 1 0 0").ok();
    assert_eq!(output.json()["summary"]["baseline_runs"], 3);
    assert_says(&output, &["README is no capture"]);

    let saved = run("alloc-sizes", &directory, options).arg("base").ok();
    assert_eq!(saved.json()["summary"]["runs"], 3);

    fs::create_dir(directory.path().join("empty")).unwrap();
    let empty = record("alloc-sizes", &directory, "--baseline empty", "9 1 0 0").exits(125);
    assert_says(&empty, &["empty: the folder has no capture"]);
}

#[test]
fn counts_waits_and_shares_have_budgets() {
    let directory = scratch();
    let judge = |options| record("read-values", &directory, options, "1 64 0 0");
    judge("-e page-faults,task-clock --budget page-faults=1M --budget task-clock=1h").ok();
    judge("-e page-faults --budget scaled=1").exits(4);
    assert_says(&judge("-e page-faults --budget cylces=1").exits(125), &["no such value"]);

    fs::write(directory.path().join("stacks"), "main;parse;read 30\nmain;render 70\n").unwrap();
    let share = |limit| run("hitprof", &directory, "stacks --focus parse --budget").arg(limit);
    share("percent=30%").ok();
    assert_says(&share("percent=29.9%").exits(4), &["it is 30.0%"]);
    assert_says(&share("hits=29").exits(4), &["30 in read"]);

    let log =
        "time_ns,thread,object,event\n0,a,m,wait\n1000,a,m,wake\n2000,b,n,wait\n9000,b,n,wake\n";
    fs::write(directory.path().join("waits.csv"), log).unwrap();
    let waits = |limit| run("contention", &directory, "waits.csv --budget").arg(limit);
    waits("wait_ns=8us").ok();
    waits("max_ns=7us").ok();
    let over = waits("max_ns=5us").exits(4);
    assert_says(&over, &["it is 7.00 us"]);
    assert_eq!(over.stderr.matches(" us in ").count(), 1, "{}", over.stderr);
}

#[test]
fn a_budget_that_cannot_be_judged_is_refused_before_the_run() {
    let directory = scratch();
    for (options, why) in [
        ("--budget n_allocs", "NAME=LIMIT"),
        ("--budget calls=5", "the values are total_alloc, n_allocs"),
        ("--budget n_allocs=+2%", "needs a --baseline"),
        ("--budget n_allocs=2%", "a growth such as +5%"),
        ("--budget wall_ns=64MiB", "a limit such as 250ms"),
        ("--budget wall_ns=1s --duration 1s", "runs to its own end"),
        ("--budget n_allocs=5 --by time", "a whole run"),
        ("--budget n_allocs=5 --callers main", "cannot be used with"),
    ] {
        assert_says(&run("alloc-sizes", &directory, options).args("-- touch ran").exits(2), &[why]);
    }
    assert!(!directory.path().join("ran").exists());
}

#[test]
fn no_budget_passes_on_less_than_the_whole() {
    let directory = scratch();
    let late = record("alloc-sizes", &directory, "--delay 100s --budget n_allocs=0", "9 1 0 0");
    assert_says(&late.exits(125), &["cannot be judged"]);
    let failed = run("alloc-sizes", &directory, "--budget wall_ns=1 -- sh -c").arg("exit 7");
    assert_says(&failed.exits(7), &["the command failed"]);
    run("alloc-sizes", &directory, "--save failed.pb.gz -- sh -c").arg("exit 7").exits(7);
    let saved = run("alloc-sizes", &directory, "failed.pb.gz --budget wall_ns=1h");
    assert_says(&saved.exits(1), &["the command failed"]);
    for (options, sizes) in [
        ("--sample 1GiB --budget n_allocs=500", "1000 0 0 0"),
        ("--sample 1GiB --budget total_alloc=500", "1000 0 0 0"),
        ("--time 1h..2h --budget n_allocs=0", "9 1 0 0"),
    ] {
        let unseen = record("alloc-sizes", &directory, options, sizes);
        assert_says(&unseen.exits(125), &["cannot be judged"]);
    }
    let in_use = r#"{"head": {"callFrame": {"functionName": "(root)"}, "selfSize": 0, "id": 1,
        "children": [{"callFrame": {"functionName": "keep"}, "selfSize": 4096, "id": 2,
        "children": []}]}, "samples": []}"#;
    fs::write(directory.path().join("node.heapprofile"), in_use).unwrap();
    let snapshot = |limit| run("alloc-sizes", &directory, "node.heapprofile --budget").arg(limit);
    assert_says(&snapshot("n_allocs=5").exits(1), &["does not keep it"]);
    snapshot("live_bytes=4095").exits(4);
    // This file is older than the record of its command's cost.
    let old = run("hitprof", root(), "docs/examples/captures/words.pb.gz --budget wall_ns=1h");
    assert_says(&old.exits(1), &["cannot be judged"]);
}
