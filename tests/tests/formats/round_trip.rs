//! Every format that we write and also read gives the same table back.

use proftally_tests::{fixture, scratch};

use super::*;

/// The rows of a report with only these columns, in no particular order.
fn table(name: &str, file: &Path, options: &str, columns: &str) -> Vec<Vec<String>> {
    let rows = tool(name).arg(file).args("--format csv").args(options).ok().rows();
    let cells =
        |row: &proftally_tests::Row| columns.split(' ').map(|it| row.text(it).into()).collect();
    let mut table: Vec<Vec<String>> = rows.iter().map(cells).collect();
    assert!(!table.is_empty());
    table.sort();
    table
}

#[test]
fn samples_come_back() {
    let directory = scratch();
    let program = fixture("foreign/threads");
    // callgrind's own lines have whole microseconds, and this period does not.
    let options = "-e cpu-clock:u -g -c 500123";
    let Some(capture) = perf_record(directory.path(), "data", options, &program) else { return };
    let everything = "event image function hits weight percent inclusive_hits inclusive_percent";
    for (format, options, columns) in [
        ("pprof", "--inclusive", everything),
        ("firefox", "--inclusive", everything),
        ("firefox", "--by thread,line --inline", "pid tid thread function file line hits weight"),
        ("firefox", "--by time --interval 10ms", "start_ns hits weight"),
        ("callgrind", "--inclusive", everything),
        ("callgrind", "--by line --focus ^main$", "function hits weight"),
        ("callgrind", "--callers ^leaf$", "function hits"),
        ("legacy", "--inclusive", "image function hits inclusive_hits"),
    ] {
        let file = convert(&[&capture], &format!("--format {format}"), "converted");
        let of = |file| table("hitprof", file, options, columns);
        assert_eq!(of(&file), of(&capture), "{format} {options}");
    }
    // Folded stacks keep no images.
    let folded = convert(&[&capture], "", "converted.folded");
    for column in ["hits", "inclusive_hits"] {
        let of = |file| named(sums("hitprof", file, "--inclusive", "function", column));
        assert_eq!(of(&folded), of(&capture));
    }
}

#[test]
fn allocations_come_back() {
    let directory = scratch();
    let capture = directory.path().join("heap.pb.gz");
    let record = tool("alloc-sizes").arg("--save").arg(&capture).arg("--");
    record.arg(fixture("producers/blocks")).ok();
    for format in ["pprof", "callgrind", "firefox"] {
        let file = convert(&[&capture], &format!("--format {format}"), "converted");
        let of =
            |file| table("alloc-sizes", file, "--by site", "site file line n_allocs total_alloc");
        assert_eq!(of(&file), of(&capture), "{format}");
    }
}
