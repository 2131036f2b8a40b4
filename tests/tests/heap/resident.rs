//! The heap beside the resident size.

use std::process::Command;
use std::time::Duration;
use std::{fs, thread};

use proftally_tests::{fixture, tool};

use crate::portable::{assert_resident, the_resident_size_is_split};
use crate::with_each_allocator;

#[test]
fn each_kind_of_memory_has_the_size_that_the_program_wrote_to() {
    for program in with_each_allocator("resident") {
        the_resident_size_is_split("", &program);
    }
    the_resident_size_is_split("--mappings", "resident");
}

#[test]
fn the_recorders_tables_are_not_the_allocators_overhead() {
    let run = tool("alloc-sizes").args("--frees --format json -o - --");
    let output = run.arg(fixture("heap/resident")).args("0 small").ok();
    // glibc takes 32 bytes for each block of 16.
    let parts = [("live", 15, 17), ("allocator", 31, 35), ("recorder", 16, 24)];
    assert_resident(&output, &parts);
}

#[test]
fn text_names_the_parts_and_the_process() {
    let run = tool("alloc-sizes").args("--format text -o - -- sh -c").arg("\"$0\" 1000; true");
    let text = run.arg(fixture("heap/resident")).ok().stdout;
    for words in [
        "in the largest process",
        "MiB heap and allocator's overhead",
        "MiB own mappings",
        "10.0 MiB shared memory",
        "--mappings adds them",
    ] {
        assert!(text.contains(words), "{words} is not in {text}");
    }
}

#[test]
fn blocks_from_before_a_delay_are_not_called_overhead() {
    let run = tool("alloc-sizes").args("--frees --delay 100ms --duration 500ms --format text -o -");
    let text = run.arg("--").arg(fixture("heap/resident")).arg("5000").ok().stdout;
    assert!(text.contains("older blocks and allocator's overhead"), "{text}");
}

#[test]
fn each_period_has_its_own() {
    let run = tool("alloc-sizes").args("--every 400ms --duration 1200ms --format json -o - --");
    let periods = run.arg(fixture("heap/resident")).arg("5000").ok().stdout;
    for line in periods.lines().skip(1) {
        let summary = &serde_json::from_str::<serde_json::Value>(line).unwrap()["summary"];
        let [start, look] = ["period_start_ns", "rss_time_ns"].map(|it| summary[it].as_u64());
        assert!(look >= start, "{summary}");
    }
    assert_eq!(periods.lines().count(), 3);
}

#[test]
fn an_attached_process_has_the_split_and_the_peak_of_its_life() {
    let mut program = Command::new(fixture("heap/resident")).arg("60000").spawn().unwrap();
    let status = format!("/proc/{}/status", program.id());
    let peak = || -> u64 {
        let status = fs::read_to_string(&status).unwrap();
        let size = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        size.trim_end_matches("kB").trim().parse::<u64>().unwrap() << 10
    };
    while peak() < 100 << 20 {
        thread::sleep(Duration::from_millis(10));
    }
    let run = tool("alloc-sizes").args("--format json --duration 500ms --attach");
    let output = run.arg(program.id().to_string()).output();
    let peak = peak();
    program.kill().unwrap();
    program.wait().unwrap();
    // Its own mappings are from before, and so count with the allocator's pages.
    let parts = [("allocator", 76, 90), ("stacks", 4, 7), ("static", 6, 9), ("shared", 10, 10)];
    assert_resident(&output, &parts);
    let summary = &output.json()["summary"];
    assert_eq!(summary["rss_has_older_mappings"], true);
    assert!(summary["peak_rss_bytes"].as_u64().unwrap().abs_diff(peak) < 4 << 20, "{summary}");
}
