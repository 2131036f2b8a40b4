//! A script with numpy and threads, beside py-spy and memray.

use std::collections::BTreeMap;
use std::fs;

use crate::{Stage, installed};

const FUNCTIONS: [&str; 3] = ["distances", "order", "tally"];

/// Prints the bytes that each line of the script allocated, with what it called.
const SUM_BY_LINE: &str = "
import collections, memray
sums = collections.Counter()
for record in memray.FileReader('memray.bin').get_allocation_records():
    if 'ALLOC' in memray.AllocatorType(record.allocator).name:
        lines = [line for _, file, line in record.stack_trace() if file.endswith('arrays.py')]
        sums[lines[0] if lines else 0] += record.size
for line, size in sums.most_common(5): print(line, size)
";

#[test]
fn the_top_functions_are_py_spys() {
    let Some((python, py_spy)) = installed("3.12", "python3").zip(installed("3.12", "py-spy"))
    else {
        return;
    };
    let stage = Stage::new();
    // py-spy counts the threads that wait for a CPU too, so one worker leaves it no bias.
    let script = "arrays.py 120 1";
    let ours = stage.tool("hitprof").args("--interpreted --format csv -o - --by site --");
    let ours = ours.arg(&python).args(script).ok().sums("site", "hits");
    let theirs = stage.run(py_spy).args("record --rate 200 --format raw -o raw --");
    // It can fail to reap the script, after it has written its file.
    theirs.arg(&python).args(script).output();
    let mut theirs: BTreeMap<String, u64> = BTreeMap::new();
    for line in fs::read_to_string(stage.path("raw")).unwrap().lines() {
        let (stack, hits) = line.rsplit_once(' ').unwrap();
        let own = stack.rsplit(';').find_map(|frame| frame.split_once(" (arrays.py:"));
        *theirs.entry(own.unwrap_or_default().0.into()).or_default() +=
            hits.parse::<u64>().unwrap();
    }
    let total =
        |hits: &BTreeMap<String, u64>| FUNCTIONS.iter().map(|it| hits[*it] as f64).sum::<f64>();
    let room = 5.0 * (0.25 / total(&ours) + 0.25 / total(&theirs)).sqrt();
    for function in FUNCTIONS {
        let [our_share, their_share] = [&ours, &theirs].map(|it| it[function] as f64 / total(it));
        assert!((our_share - their_share).abs() < room, "{function}: {ours:?} and {theirs:?}");
    }
}

#[test]
fn the_allocating_lines_are_memrays() {
    let Some((python, memray)) = installed("3.12", "python3").zip(installed("3.12", "memray"))
    else {
        return;
    };
    let stage = Stage::new();
    let script = "arrays.py 20 2";
    let ours = stage.tool("alloc-sizes").args("--interpreted --format csv -o - --by site --");
    let mut rows = ours.arg(&python).args(script).ok().rows();
    rows.retain(|row| row.text("file").ends_with("arrays.py"));
    stage.run(memray).args("run -q -o memray.bin").args(script).ok();
    let theirs = stage.run(&python).arg("-c").arg(SUM_BY_LINE).ok().stdout;
    let mut compared = 0;
    for line in theirs.lines() {
        let (line, bytes) = line.split_once(' ').unwrap();
        let on_line = || rows.iter().filter(|row| row.text("line") == line);
        // memray has imported some modules before the script does.
        if on_line().any(|row| FUNCTIONS.contains(&row.text("site"))) {
            let ours: u64 = on_line().map(|row| row.number("total_alloc")).sum();
            assert!(ours.abs_diff(bytes.parse().unwrap()) < ours / 100, "{line}: {ours}\n{theirs}");
            compared += 1;
        }
    }
    assert!(compared >= 3, "{theirs}\n{rows:?}");
}
