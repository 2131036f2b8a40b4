//! The examples that ship with the crate, and what other programs make of their profiles.

use std::fs;

use proftally_tests::{Run, peer, scratch, tool};

use crate::{Backtrace, built, line_of, source, titles, with_header};

#[test]
fn the_rust_example_counts_its_misses() {
    let directory = scratch();
    let example = Run::new(built().join("examples/cache_misses"));
    let report = example.arg("misses.pb.gz").dir(&directory).ok().stdout;
    let backtraces = Backtrace::all(&report);
    assert_eq!(
        titles(&backtraces),
        ["cache-miss: 400 calls on orders:", "cache-miss: 40 calls on users:"]
    );
    let users = &backtraces[1];
    assert_eq!(users.functions()[..2], ["cache_misses::Cache::get", "cache_misses::list_orders"]);
    let file = source("examples/cache_misses.rs");
    assert!(users.frames[0].ends_with(&line_of(&file, "count!(")), "{users:?}");
    assert!(users.frames[1].ends_with(&line_of(&file, "\"users\"")), "{users:?}");
    let saved = tool("pprof-write").args("--format text misses.pb.gz").dir(&directory).ok();
    assert_eq!(saved.stdout, report);
}

#[test]
fn the_cpp_example_gives_thrifts_report_and_profiles_that_pprof_opens() {
    let Some(compiler) = peer("c++") else { return };
    let directory = scratch();
    with_header(compiler, directory.path())
        .args("-std=c++11 -g -Wall -Wextra -Wpedantic -Werror -o example")
        .arg(source("examples/virtual_calls.cpp"))
        .arg(built().join("libproftally_calls.a"))
        .args("-pthread -ldl -Wl,--gc-sections")
        .ok();
    let report = Run::new("./example").dir(&directory).ok().stdout;
    let backtraces = Backtrace::all(&report);
    assert_eq!(
        titles(&backtraces),
        [
            "T_GENERIC_PROTOCOL: 12 calls to N3rpc9ProcessorE with a N3rpc7CompactE:",
            "T_VIRTUAL_CALL: 36 calls on N3rpc7CompactE:",
            "T_VIRTUAL_CALL: 1 calls on N3rpc6BinaryE:",
        ]
    );
    let functions =
        ["rpc::read_field(rpc::Protocol&)", "rpc::Processor::process(rpc::Protocol&)", "main"];
    assert_eq!(backtraces[1].functions()[..3], functions);
    assert!(backtraces[1].frames[0].starts_with("  #2  /"), "{report}");

    if let Some(pprof) = peer("google-pprof") {
        let top = pprof.args("--text example T_VIRTUAL_CALL.prof").dir(&directory).ok().stdout;
        assert!(top.contains("Total: 37 samples") && top.contains("rpc::read_field"), "{top}");
    }
    fs::remove_file(directory.path().join("example")).unwrap();
    let saved = tool("pprof-write").args("--format text calls.pb.gz").dir(&directory).ok();
    assert_eq!(saved.stdout, report);

    let Some(go) = peer("go") else { return };
    let top = go.args("tool pprof -top -sample_index=T_VIRTUAL_CALL -tagfocus=name=Compact");
    let top = top.arg("calls.pb.gz").dir(&directory).ok().stdout;
    let row = top.lines().find(|line| line.contains("rpc::read_field"));
    assert_eq!(row.and_then(|row| row.split_whitespace().next()), Some("36"), "{top}");
    assert!(top.contains("of 37 total"), "{top}");
}
