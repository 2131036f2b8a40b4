//! The text of `perf script`, in each of its layouts, against the perf.data that it came from.

use std::fs;

use proftally_tests::{fixture, processors, scratch};

use super::*;

fn script(capture: &Path, options: &str) -> PathBuf {
    let text = peer("perf").unwrap().arg("script").args(options).arg("-i").arg(capture).ok().stdout;
    let file = capture.with_file_name("script.txt");
    fs::write(&file, text).unwrap();
    file
}

/// Only the fixture's own functions, since perf chooses other aliases in libraries.
fn own(mut sums: Sums) -> Sums {
    sums.retain(|name, _| ["leaf", "even", "odd", "work", "main"].contains(&name.as_str()));
    assert!(sums.contains_key("leaf"), "{sums:?}");
    sums
}

#[test]
fn every_layout_with_call_chains_gives_the_stacks_and_threads() {
    let directory = scratch();
    let program = fixture("foreign/threads");
    let options = "-e cpu-clock:u -g --sample-cpu";
    let Some(capture) = perf_record(directory.path(), "data", options, &program) else { return };
    let inclusive = |file| own(sums("hitprof", file, "--inclusive", "function", "inclusive_hits"));
    let threads = |file, key| sums("hitprof", file, "--by thread", key, "hits");
    let text = script(&capture, "");
    let (stacks, tids) = (inclusive(&capture), threads(&capture, "tid"));
    assert_eq!(total("hitprof", &text, "weight"), total("hitprof", &capture, "weight"));
    assert!(threads(&text, "thread").contains_key("a: worker 1"));
    for layout in [
        "",
        "--header --ns -F +pid,+misc",
        "--show-mmap-events --show-task-events",
        "-F +insn,+insnlen",
        "-F comm,tid,period,event,ip,sym,dso",
        "-F comm,pid,tid,cpu,ip,sym",
        "-F tid,time,ip,sym,symoff",
        "-F ip,sym",
    ] {
        script(&capture, layout);
        assert_eq!(tool("hitprof").arg(&text).ok().stderr, "", "{layout}");
        assert_eq!(total("hitprof", &text, "hits"), tids.values().sum::<u64>(), "{layout}");
        assert_eq!(inclusive(&text), stacks, "{layout}");
        if layout != "-F ip,sym" {
            assert_eq!(threads(&text, "tid"), tids, "{layout}");
        }
    }
    script(&capture, "-F +pid");
    let by_process = |file| sums("hitprof", file, "--by process", "pid", "hits");
    assert_eq!(by_process(&text), by_process(&capture));
}

/// With these lines perf prints in file order, which is the order of time on one processor only.
#[test]
fn the_ends_of_rounds_are_no_samples() {
    let directory = scratch();
    let capture = directory.path().join("data");
    let (Some(_), [_, first]) = (peer("perf"), processors()) else { return };
    let perf = Run::new("taskset").arg("-c").arg(first).args("perf record -q -N --no-bpf-event");
    let record = perf.args("--user-callchains -c 500000 -e cpu-clock:u -g -o").arg(&capture);
    if record.arg(fixture("foreign/threads")).arg("100").output().status != Some(0) {
        return skip("perf cannot record here");
    }
    let text = script(&capture, "--show-mmap-events --show-task-events --show-round-events");
    assert!(fs::read_to_string(&text).unwrap().contains("PERF_RECORD_FINISHED_ROUND"));
    assert_eq!(tool("hitprof").arg(&text).ok().stderr, "");
    let inclusive = |file| own(sums("hitprof", file, "--inclusive", "function", "inclusive_hits"));
    let threads = |file| sums("hitprof", file, "--by thread", "tid", "hits");
    assert_eq!((inclusive(&text), threads(&text)), (inclusive(&capture), threads(&capture)));
}

#[test]
fn every_layout_without_them_gives_each_events_hits_and_weight() {
    let directory = scratch();
    let program = fixture("foreign/threads");
    let options = "-e cpu-clock:u,page-faults/period=3/u -d";
    let Some(capture) = perf_record(directory.path(), "data", options, &program) else { return };
    let events = |file, column| sums("hitprof", file, "", "event", column);
    let functions = |file| own(sums("hitprof", file, "-e cpu-clock", "function", "hits"));
    let text = script(&capture, "");
    for layout in ["", "-F +addr", "-F comm,tid,period,event,ip,sym", "-F time,period,event,ip,sym"]
    {
        script(&capture, layout);
        assert_eq!(events(&text, "hits"), events(&capture, "hits"), "{layout}");
        assert_eq!(events(&text, "weight"), events(&capture, "weight"), "{layout}");
        assert_eq!(functions(&text), functions(&capture), "{layout}");
    }
    let refusal = tool("hitprof").arg("--inclusive").arg(&text).exits(1).stderr;
    assert!(refusal.contains("needs stacks"), "{refusal}");
}

#[test]
fn inlined_functions_and_source_lines_stay_with_their_address() {
    let directory = scratch();
    let program = fixture("foreign/threads");
    let options = "-e cpu-clock:u -c 3000000 --call-graph dwarf,1024";
    let capture = directory.path().join("data");
    let Some(perf) = peer("perf") else { return };
    let record = perf.args("record -q -N").args(options).arg("-o").arg(&capture).arg(program);
    if record.output().status != Some(0) {
        return skip("perf cannot record here");
    }
    let text = script(&capture, "--max-stack 1 -F +srcline");
    for options in ["", "--inline"] {
        let hits = |file| sums("hitprof", file, options, "function", "hits");
        for function in ["leaf", "inlined"] {
            assert_eq!(hits(&text).get(function), hits(&capture).get(function), "{function}");
        }
    }
    let lines = |file| sums("hitprof", file, "--inline --by line --focus ^leaf$", "line", "hits");
    assert_eq!(lines(&text), lines(&capture));
}
