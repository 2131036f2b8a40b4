//! Filters and keys keep what perf and pprof keep of the same capture.

use std::collections::BTreeMap;
use std::path::Path;

use proftally_tests::{fixture, peer, scratch, skip, tool};

const FUNCTIONS: [&str; 3] = ["sixty", "thirty", "ten"];

/// Records two processes, `split-fp` and `split-fixed`, as `perf.data`.
fn record(directory: &Path) -> Option<()> {
    let script = format!(
        "{} 40 & {} 60; wait",
        fixture("cpu/split-fp").display(),
        fixture("cpu/split-fixed").display()
    );
    let perf = peer("perf")?
        .dir(directory)
        .args("record -o perf.data -N -e cpu-clock:u -g --user-callchains -- sh -c")
        .arg(script);
    (perf.output().status == Some(0)).then_some(()).or_else(|| {
        skip("perf events are not allowed");
        None
    })
}

fn of_the_fixture(mut hits: BTreeMap<String, u64>) -> BTreeMap<String, u64> {
    hits.retain(|name, hits| FUNCTIONS.contains(&name.as_str()) && *hits > 0);
    assert!(!hits.is_empty());
    hits
}

fn ours(directory: &Path, arguments: &str) -> BTreeMap<String, u64> {
    let report = tool("hitprof").dir(directory).args("perf.data --format csv").args(arguments).ok();
    of_the_fixture(report.sums("function", "hits"))
}

/// Adds up a report whose lines have a count in column `count` and end with a name.
fn parse(report: &str, count: usize, name: usize) -> BTreeMap<String, u64> {
    let mut hits = BTreeMap::new();
    for words in report.lines().map(|line| line.split_whitespace().collect::<Vec<_>>()) {
        if let (Some(Ok(count)), Some(name)) =
            (words.get(count).map(|it| it.parse::<u64>()), words.get(name))
        {
            *hits.entry(name.to_string()).or_default() += count;
        }
    }
    of_the_fixture(hits)
}

fn perf_report(directory: &Path, arguments: &str) -> BTreeMap<String, u64> {
    let perf = peer("perf").unwrap().dir(directory);
    parse(
        &perf
            .args("report --stdio -n -g none --no-children -s sym,pid,comm")
            .args(arguments)
            .ok()
            .stdout,
        1,
        3,
    )
}

#[test]
fn tasks_and_times_agree_with_perf_report() {
    let directory = scratch();
    let directory = directory.path();
    let Some(()) = record(directory) else { return };
    let report =
        tool("hitprof").dir(directory).args("perf.data --by process --format json").ok().json();
    let pid = &report["rows"][0]["pid"];
    assert_eq!(ours(directory, ""), perf_report(directory, ""));
    assert_eq!(
        ours(directory, &format!("--pid {pid}")),
        perf_report(directory, &format!("--pid {pid}"))
    );
    assert_eq!(
        ours(directory, &format!("--tid {pid}")),
        perf_report(directory, &format!("--tid {pid}"))
    );
    assert_eq!(ours(directory, "--process fp$"), perf_report(directory, "--comms split-fp"));
    assert_eq!(ours(directory, "--thread fixed"), perf_report(directory, "--comms split-fixed"));

    let start = report["summary"]["clock_start_ns"].as_u64().unwrap();
    let middle = report["summary"]["elapsed_ns"].as_u64().unwrap() / 2;
    let absolute =
        format!("{}.{:09}", (start + middle) / 1_000_000_000, (start + middle) % 1_000_000_000);
    let late = ours(directory, &format!("--time {middle}ns.."));
    assert_eq!(late, perf_report(directory, &format!("--time {absolute},")));
    assert_ne!(late, ours(directory, ""));
}

#[test]
fn focus_and_ignore_agree_with_pprof() {
    let directory = scratch();
    let directory = directory.path();
    let (Some(_), Some(())) = (peer("go"), record(directory)) else { return };
    tool("pprof-write").dir(directory).args("perf.data -o cpu.pb.gz").ok();
    for filter in ["focus=^outer$", "ignore=^outer$", "focus=recurse|thirty"] {
        let pprof = peer("go")
            .unwrap()
            .dir(directory)
            .args("tool pprof -top -sample_index=0 -nodefraction=0");
        let top = pprof.arg(format!("-{filter}")).arg("cpu.pb.gz").ok().stdout;
        assert_eq!(ours(directory, &format!("--{filter}")), parse(&top, 0, 5), "{filter}");
    }
}

#[test]
fn each_thread_and_program_gets_its_own_share_of_the_total() {
    let directory = scratch();
    let directory = directory.path();
    let Some(()) = record(directory) else { return };
    let hitprof =
        |arguments: &str| tool("hitprof").dir(directory).arg("perf.data").args(arguments).ok();
    let script = peer("perf").unwrap().dir(directory).args("script -G -F comm").ok().stdout;
    let expected = script.lines().filter(|line| line.trim() == "split-fp").count() as u64;
    assert_eq!(hitprof("--by program --format csv").sums("process", "hits")["split-fp"], expected);
    assert_eq!(
        hitprof("--by thread-name --format csv").sums("thread", "hits")["split-fp"],
        expected
    );
    for (flag, title) in
        [("--per-thread", "thread \"split-fp\""), ("--per-process", "process \"split-fp\"")]
    {
        let reports = hitprof(flag).stdout;
        let report =
            reports.split("profiling results for ").find(|it| it.starts_with(title)).unwrap();
        assert!(report.contains(&format!("total ticks:    {expected} (")), "{report}");
    }
}
