//! valgrind's own files against `callgrind_annotate`.

use proftally_tests::{fixture, scratch};

use super::*;

const FUNCTIONS: [&str; 6] = ["leaf", "even", "odd", "keep", "work", "main"];

fn valgrind(directory: &Path, tool: &str, options: &str) -> Option<PathBuf> {
    let run = peer("valgrind")?.args(&format!("-q --tool={tool} --{tool}-out-file=out {options}"));
    run.arg(fixture("foreign/threads")).arg("1").dir(directory).ok();
    Some(directory.join("out"))
}

/// One event's total, and its cost for each of the fixture's functions under valgrind's name.
fn annotate(program: &str, file: &Path, event: &str, options: &str) -> (u64, Sums) {
    let run = peer(program).unwrap().args(&format!("--auto=no --show={event} --sort={event}"));
    let (mut total, mut costs) = (0, Sums::new());
    for line in run.args(options).arg(file).ok().stdout.lines() {
        let cost = line.split_whitespace().next().and_then(|it| it.replace(',', "").parse().ok());
        match (cost, line.split_once("threads.c:")) {
            (Some(cost), _) if line.contains("PROGRAM TOTALS") => total = cost,
            (Some(cost @ 1..), Some((_, name))) => {
                costs.insert(name.split(' ').next().unwrap().into(), cost);
            }
            _ => {}
        }
    }
    (total, costs)
}

/// Our sums for the fixture's functions.
fn ours(file: &Path, options: &str, column: &str) -> Sums {
    let rows = tool("hitprof").arg(file).args("--format csv").args(options).ok().rows();
    let mut sums = Sums::new();
    for row in rows.iter().filter(|row| FUNCTIONS.contains(&row.text("function"))) {
        *sums.entry(row.text("function").into()).or_default() += row.number(column);
    }
    sums
}

#[test]
fn own_and_inclusive_costs_equal_callgrind_annotate() {
    let directory = scratch();
    let detailed = "--dump-instr=yes --collect-jumps=yes --cache-sim=yes";
    for (options, event) in
        [("", "Ir"), (detailed, "Dr"), ("--compress-pos=no --compress-strings=no", "Ir")]
    {
        let Some(file) = valgrind(directory.path(), "callgrind", options) else { return };
        let (total, by_level) = annotate("callgrind_annotate", &file, event, "--threshold=100");
        assert_eq!(sums("hitprof", &file, "", "event", "weight")[event], total);
        let mut own = Sums::new();
        for (name, cost) in by_level {
            *own.entry(name.replace("'2", "")).or_default() += cost;
        }
        assert_eq!(ours(&file, &format!("-e {event}"), "weight"), own, "{options}");

        // The outermost level of a recursion has the cost of all.
        let (_, mut inclusive) =
            annotate("callgrind_annotate", &file, event, "--threshold=100 --inclusive=yes");
        inclusive.retain(|name, _| !name.ends_with("'2"));
        assert_eq!(ours(&file, &format!("-e {event} --inclusive"), "inclusive_hits"), inclusive);
    }
}

#[test]
fn a_call_graph_gives_no_stacks_unless_callers_are_separated() {
    let directory = scratch();
    let Some(file) = valgrind(directory.path(), "callgrind", "") else { return };
    for options in ["--callers leaf", "--focus even", "--inclusive --by image"] {
        let refusal = tool("hitprof").arg(&file).args(options).exits(1).stderr;
        assert!(refusal.contains("--separate-callers"), "{options}: {refusal}");
    }
    let inclusive = ours(&file, "--inclusive", "inclusive_hits");
    let lines = sums("hitprof", &file, "--by line", "line", "hits");

    valgrind(directory.path(), "callgrind", "--separate-callers=100");
    let from_stacks = ours(&file, "--inclusive", "inclusive_hits");
    // The others' costs depend on the order in which the threads run.
    for function in ["leaf", "even", "odd"] {
        assert_eq!(from_stacks[function], inclusive[function], "{function}");
    }
    // `even` runs the loop three times, twice of them under `odd`, and the worker five times.
    let leaf = |options| ours(&file, options, "hits")["leaf"] as f64;
    assert!((leaf("--focus ^odd$") / leaf("") - 2.0 / 8.0).abs() < 0.001);
    // The inlined statement is on line 10, and runs 8 × 30,000 times.
    assert!(lines["10"] >= 3 * 240_000, "{}", lines["10"]);
}

#[test]
fn cachegrind_equals_cg_annotate() {
    let directory = scratch();
    let Some(file) = valgrind(directory.path(), "cachegrind", "--cache-sim=yes") else { return };
    for event in ["Ir", "Dw"] {
        let (total, own) = annotate("cg_annotate", &file, event, "--threshold=0");
        assert_eq!(sums("hitprof", &file, "", "event", "weight")[event], total);
        assert_eq!(ours(&file, &format!("-e {event}"), "weight"), own);
    }
}
