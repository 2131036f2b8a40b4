//! A profile's bytes depend on its content alone.

use std::fs::{self, File};
use std::io::Read;

use flate2::read::GzDecoder;
use proftally_tests::{fixture, scratch, shared};

use super::*;

pub(crate) fn inflated(file: &Path) -> Vec<u8> {
    let mut bytes = Vec::new();
    GzDecoder::new(File::open(file).unwrap()).read_to_end(&mut bytes).unwrap();
    bytes
}

#[track_caller]
fn assert_any_order_and_stages_agree([a, b, c]: [&Path; 3]) -> PathBuf {
    let direct = convert(&[a, b, c], "", "direct.pb.gz");
    let same = |other: PathBuf| assert!(inflated(&other) == inflated(&direct), "{other:?} differs");
    same(convert(&[&direct], "", "again.pb.gz"));
    same(convert(&[c, a, b], "", "reordered.pb.gz"));
    same(convert(&[&convert(&[a, b], "", "ab.pb.gz"), c], "", "ab-c.pb.gz"));
    same(convert(
        &[&convert(&[c, b], "", "cb.pb.gz"), &convert(&[a], "", "a.pb.gz")],
        "",
        "cb-a.pb.gz",
    ));
    let alone = convert(&[a], "", "a.pb.gz");
    assert!(fs::read(convert(&[&alone], "", "a-again.pb.gz")).unwrap() == fs::read(alone).unwrap());
    direct
}

#[test]
fn runs_at_different_load_addresses_merge_in_any_order() {
    let directory = scratch();
    let record =
        |name, options| perf_record(directory.path(), name, options, &fixture("cpu/split"));
    let dwarf = "-e cpu-clock:u --call-graph dwarf,2048";
    let captures = [record("a", dwarf), record("b", dwarf), record("c", "-e cpu-clock:u -g")];
    let [Some(a), Some(b), Some(c)] = &captures else { return };
    let merged = assert_any_order_and_stages_agree([a, b, c]);
    let sixty = |capture: &Path| sums("hitprof", capture, "", "function", "hits")["sixty"];
    assert_eq!(sixty(&merged), sixty(a) + sixty(b) + sixty(c));
    assert_eq!(sums("hitprof", &merged, "--by thread", "tid", "hits").len(), 3);
}

#[test]
fn heaptrack_runs_merge_in_any_order_and_lose_their_peak() {
    let directory = scratch();
    let program = fixture("producers/blocks");
    let captures =
        ["a", "b", "c"].map(|it| heaptrack(directory.path(), it, &[program.to_str().unwrap()]));
    let [Some(a), Some(b), Some(c)] = &captures else { return };
    let merged = assert_any_order_and_stages_agree([a, b, c]);
    let rows = tool("alloc-sizes").arg(&merged).args("--frees --format csv").ok().rows();
    let row = rows.iter().find(|row| row.text("alloc_size") == "4096").unwrap();
    assert_eq!((row.number("leaked_bytes"), row.text("peak_bytes")), (3 * 7 * 4096, ""));
    let text = tool("pprof-write").arg(&merged).args("--format text --top 1").ok().stdout;
    assert!(text.starts_with("allocations: 3000 calls for 336000 bytes:\n"), "{text}");
}

#[test]
fn captures_of_different_kinds_merge_in_any_order() {
    let directory = scratch();
    let contents = [
        (
            "a",
            "time_ns,thread,event,kind,object\n5,t,wait,mutex,m\n5,t,wake,,\n6,t,wait,mutex,m\n900,t,wake,,\n900,t,wait,mutex,m\n",
        ),
        ("b", "--- contention:\ncycles/second=1000000000\n70 2 @ 0x11 0x22\n"),
        ("c", "main;_Z1fv 3\nmain;[unknown] 1\n"),
    ];
    let [a, b, c] = contents.map(|(name, content)| {
        fs::write(directory.path().join(name), content).unwrap();
        directory.path().join(name)
    });
    let merged = assert_any_order_and_stages_agree([&a, &b, &c]);
    let waits = sums("contention", &merged, "--by thread", "thread", "wait_ns");
    assert_eq!((waits.values().sum::<u64>(), total("hitprof", &merged, "hits")), (964, 4));
}

#[test]
fn public_perf_captures_survive_writing_reading_and_writing() {
    let directory = scratch();
    let (first, second) = (directory.path().join("1.pb.gz"), directory.path().join("2.pb.gz"));
    for name in
        ["callgraph-3.8", "hw_and_sw-3.4", "lost_samples-4.4", "armv7-3.4", "hybrid_topology"]
    {
        let Some(capture) = shared(&format!("perf/perf.data.{name}")) else { return };
        tool("pprof-write").arg(&capture).arg("-o").arg(&first).ok();
        tool("pprof-write").arg(&first).arg("-o").arg(&second).ok();
        assert!(inflated(&first) == inflated(&second), "{name}");
        let table = |capture: &Path| {
            let report = tool("hitprof").arg(capture).args("--by thread,image --format csv").ok();
            let mut lines: Vec<String> = report.stdout.lines().map(Into::into).collect();
            lines.sort();
            lines
        };
        assert_eq!(table(&first), table(&capture), "{name}");
    }
}
