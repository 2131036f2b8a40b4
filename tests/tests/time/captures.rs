//! The rows of a capture, beside perf's and pprof's.

use std::collections::BTreeMap;
use std::path::PathBuf;

use proftally_tests::{Run, fixture, peer, root, scratch, tool};

fn words() -> PathBuf {
    root().join("docs/examples/captures/words.data")
}

/// The steps that are not empty.
fn by_start(run: Run, column: &str) -> BTreeMap<u64, u64> {
    let sums = run.args("--format csv").ok().sums("start_ns", column);
    sums.into_iter()
        .filter(|&(_, sum)| sum > 0)
        .map(|(at, sum)| (at.parse().unwrap(), sum))
        .collect()
}

#[test]
fn each_step_has_the_samples_that_perf_script_lists() {
    let Some((record, script)) = peer("perf").zip(peer("perf")) else { return };
    let directory = scratch();
    let record =
        record.args("record -q -o perf.data -e cpu-clock:u -c 250000").arg(fixture("time/burst"));
    record.dir(&directory).ok();
    let ours = |name| tool(name).arg("perf.data").dir(&directory);
    let summary = &ours("hitprof").args("--format json").ok().json()["summary"];
    let zero = summary["clock_start_ns"].as_u64().unwrap();
    let mut expected: BTreeMap<u64, u64> = BTreeMap::new();
    for line in script.args("script --ns -F time").dir(&directory).ok().stdout.lines() {
        let time = line.trim().replace(['.', ':'], "").parse::<u64>().unwrap() - zero;
        *expected.entry(time - time % 7_000_000).or_default() += 250_000;
    }
    assert!(expected.len() > 5);
    for keys in ["time", "thread,time"] {
        let by = format!("--by {keys} --interval 7ms");
        assert_eq!(by_start(ours("hitprof").args(&by), "weight"), expected);
        assert_eq!(by_start(ours("read-values").args(&by), "value"), expected);
    }
}

#[test]
fn by_default_there_are_30_to_100_rows_without_a_gap() {
    for (name, column) in [("hitprof", "weight"), ("read-values", "value")] {
        let rows = tool(name).arg(words()).args("--by time --format csv").ok().rows();
        assert!((30..=100).contains(&rows.len()), "{name}: {}", rows.len());
        assert!(rows.windows(2).all(|it| it[0].number("end_ns") == it[1].number("start_ns")));
        let whole = tool(name).arg(words()).args("--by program --format csv").ok().rows();
        let sum: u64 = rows.iter().map(|row| row.number(column)).sum();
        assert_eq!(sum, whole[0].number(column), "{name}");
    }
}

#[test]
fn a_saved_profile_keeps_its_steps_and_refuses_finer_ones() {
    let directory = scratch();
    tool("pprof-write").arg(words()).args("--interval 20ms -o timed.pb.gz").dir(&directory).ok();
    let saved = |arguments| tool("hitprof").arg("timed.pb.gz").args(arguments).dir(&directory);
    for arguments in ["--by time --interval 40ms", "--by time --interval 20ms --time 100ms..200ms"]
    {
        let whole = tool("hitprof").arg(words()).args(arguments);
        assert_eq!(by_start(saved(arguments), "hits"), by_start(whole, "hits"));
    }
    assert!(saved("--by time --interval 30ms").exits(1).stderr.contains("steps of 20ms"));
    assert!(saved("--time 110ms..190ms").ok().stderr.contains("widened to 0.1s..0.2s"));

    let Some(go) = peer("go") else { return };
    let top = go.args("tool pprof -top -sample_index=samples timed.pb.gz").dir(&directory).ok();
    let hits: u64 = by_start(saved("--by time"), "hits").values().sum();
    assert!(top.stdout.contains(&format!("of {hits} total")), "{}", top.stdout);
}

#[test]
fn what_keeps_no_times_is_refused() {
    let captures = root().join("docs/examples/captures");
    for (name, file) in [("hitprof", "words.pb.gz"), ("read-values", "cache-counts.data")] {
        for arguments in ["--by time", "--time 1ms..", "--time 14:03..14:04"] {
            tool(name).arg(file).args(arguments).dir(&captures).exits(1);
        }
    }
}
