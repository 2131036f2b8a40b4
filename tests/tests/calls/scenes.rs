//! Threads, forks, unloaded libraries and other awkward places to count in.

use std::fs;
use std::path::{Path, PathBuf};

use proftally_tests::{Output, Run, peer, root, scratch, skip};

use crate::{Backtrace, built, line_of, titles, with_header};

#[test]
fn stacks_are_whole_without_frame_pointers_and_names_are_copied() {
    let output = play("stacks", scratch().path());
    let all = Backtrace::all(&output.stdout);
    assert_eq!(
        titles(&all),
        [
            "deep: 1 calls:",
            "depth: 1 calls:",
            "leaf: 3 calls on a:",
            "leaf: 2 calls on b:",
            "odd\\n: 1 calls to \\u{1b}[2J with a \u{fffd}:",
        ]
    );
    assert_eq!(all[0].functions(), ["recurse"; 128]);
    let real_frames = all[1].frames.iter().filter(|frame| !frame.ends_with("(inlined)"));
    let (depth, warning) = output.stderr.split_once('\n').unwrap();
    assert_eq!(real_frames.count().to_string(), depth, "glibc's backtrace() differs");
    assert_eq!(warning, "stacks that were cut short when they were recorded: 1\n");
    assert_eq!(all[2].functions()[..3], ["last_statement", "stacks", "main"]);
    assert!(all[2].frames[0].ends_with(&line_of(&fixture("scenes.c"), "\"leaf\"")));
}

#[test]
fn ended_threads_keep_their_counts() {
    let report = play("threads", scratch().path()).stdout;
    assert_eq!(titles(&Backtrace::all(&report)), ["ending: 40 calls:", "living: 20000 calls:"]);
}

#[test]
fn a_snapshot_is_of_one_moment() {
    let reports = play("snapshots", scratch().path()).stdout;
    let mut earlier = 0;
    for report in reports.split("====\n") {
        let (first, second) = (total(report, "first"), total(report, "second"));
        assert!(first == second || first == second + 1, "{first} and {second}");
        assert!(first >= earlier);
        earlier = first;
    }
    assert!(earlier > 0);
}

#[test]
fn a_forked_child_starts_from_zero() {
    let reports = play("forks", scratch().path()).stdout;
    let reports: Vec<&str> = reports.split("====\n").collect();
    let [children @ .., parent] = &reports[..] else { unreachable!() };
    assert_eq!(children.len(), 3);
    for child in children {
        assert_eq!(titles(&Backtrace::all(child)), ["child: 7 calls:"]);
    }
    assert_eq!((total(parent, "parent"), total(parent, "child")), (1, 0));
}

#[test]
fn libraries_that_take_turns_at_one_address_stay_apart() {
    let directory = scratch();
    for flags in
        ["-DNAME=from_a -DFRAME=32 -o plugin-a.so", "-DNAME=from_b -DFRAME=96 -o plugin-b.so"]
    {
        compiler(directory.path(), "plugin.c").args("-shared -fPIC").args(flags).ok();
    }
    let output = play("plugins", directory.path());
    let all = Backtrace::all(&output.stdout);
    assert_eq!(titles(&all), ["plugin: 3 calls:", "plugin: 2 calls:"]);
    assert_eq!(all[0].functions()[..3], ["from_a", "plugins", "main"]);
    assert_eq!(all[1].functions()[..3], ["from_b", "plugins", "main"]);
    if output.stderr.contains("moved") {
        skip("the libraries were loaded at different addresses");
    }
}

#[test]
fn nothing_counted_is_an_empty_profile_and_failures_set_errno() {
    let directory = scratch();
    assert_eq!(play("failures", directory.path()).stdout, "");
    let header_and_trailer = [0_u64, 3, 0, 1, 0, 0, 1, 0].map(u64::to_le_bytes).concat();
    assert_eq!(fs::read(directory.path().join("never.prof")).unwrap(), header_and_trailer);
    let Some(go) = peer("go") else { return };
    let top = go.args("tool pprof -top empty.pb.gz").dir(&directory).ok().stdout;
    assert!(top.contains("Type: calls") && top.contains("of 0 total"), "{top}");
}

#[test]
fn an_allocator_can_count_and_optimised_rust_keeps_its_frames() {
    let directory = scratch();
    Run::new("rustc")
        .args("--edition=2024 -O -g -L")
        .arg(built().join("deps"))
        .arg(format!("--extern=proftally_calls={}/libproftally_calls.rlib", built().display()))
        .arg(fixture("allocator.rs"))
        .dir(&directory)
        .ok();
    let output = Run::new("./allocator").dir(&directory).ok();
    let all = Backtrace::all(&output.stdout);
    assert_eq!(titles(&all), ["leaf: 1 calls:", "new: 6 calls on large:"]);
    assert_eq!(all[0].functions()[..2], ["allocator::last_statement", "allocator::main"]);
    // The counter's copy of the category's three bytes.
    assert!(output.stderr.contains("inside another counted call"), "{}", output.stderr);
}

fn play(scene: &str, directory: &Path) -> Output {
    let libraries = built().display();
    compiler(directory, "scenes.c")
        .args("-o scenes -pthread -ldl -lproftally_calls")
        .arg(format!("-L{libraries}"))
        .arg(format!("-Wl,-rpath,{libraries}"))
        .ok();
    Run::new("./scenes").arg(scene).dir(directory).ok()
}

fn compiler(directory: &Path, file: &str) -> Run {
    let flags = "-O2 -g -fomit-frame-pointer -Wl,--build-id";
    with_header(Run::new("cc"), directory).args(flags).arg(fixture(file))
}

fn fixture(file: &str) -> PathBuf {
    root().join("tests/fixtures/calls").join(file)
}

fn total(report: &str, category: &str) -> u64 {
    let titles = report.lines().filter_map(|line| line.strip_prefix(category)?.strip_prefix(": "));
    titles.map(|title| title.split(' ').next().unwrap().parse::<u64>().unwrap()).sum()
}
