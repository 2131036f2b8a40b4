//! What holds for every reader, on one list of records that is written in each format.

use std::fmt::Write;

use proftally_capture::{Measure, Outcome, Sink, read_stream};
use proptest::prelude::*;
use proptest::test_runner::Config;
use serde_json::{Value, json};

use crate::bytes::Bytes;
use crate::collect::all_needs;
use crate::perf_writer::{Attr, FINISHED_ROUND, Recording};
use crate::pprof_writer::Pprof;
use crate::reported::Capture;
use crate::syscap_layouts::Syscap;

const MS: u64 = 1_000_000;

/// So many events of one size, at one stack. Record N happens N + 1 ms after the start.
#[derive(Clone, Debug)]
struct Record {
    /// Function numbers, innermost first.
    stack: Vec<u64>,
    count: u64,
    size: u64,
}

impl Record {
    fn weight(&self) -> u64 {
        self.count * self.size
    }

    fn folded(&self) -> String {
        self.stack.iter().rev().map(|function| format!("f{function}")).collect::<Vec<_>>().join(";")
    }

    fn addresses(&self) -> String {
        self.stack.iter().map(|function| format!(" {:#x}", function << 8)).collect()
    }
}

/// A tool's report, and its columns for the count and the weight.
type Report = (&'static str, [&'static str; 2]);
const SAMPLES: Report = ("hitprof", ["hits", "weight"]);
const ALLOCATIONS: Report = ("alloc-sizes --by site", ["n_allocs", "total_alloc"]);
const WAITS: Report = ("contention --by thread", ["waits", "wait_ns"]);

struct Written {
    format: &'static str,
    bytes: Vec<u8>,
    report: Report,
    /// The count and the weight of the whole.
    totals: [u64; 2],
    has_times: bool,
}

fn in_every_format(records: &[Record]) -> Vec<Written> {
    let count: u64 = records.iter().map(|record| record.count).sum();
    let weight: u64 = records.iter().map(Record::weight).sum();
    let text = |header: &str, line: &dyn Fn(&Record) -> String| {
        records
            .iter()
            .map(line)
            .fold(header.to_owned(), |all, line| all + &line + "\n")
            .into_bytes()
    };
    let pprof = |start: Pprof, values: &dyn Fn(&Record) -> Vec<i64>| {
        records.iter().fold(start, |profile, it| profile.sample(&it.folded(), &values(it))).file()
    };
    let both = |it: &Record| vec![it.count as i64, it.weight() as i64];
    let weights = Pprof::new("cpu/nanoseconds").period("cpu/nanoseconds", 1000 * MS);
    let folded = |it: &Record| format!("main;{};leaf {}", it.folded(), it.count);
    let counts = |it: &Record| format!("{} @{}", it.count, it.addresses());
    let waits = |it: &Record| format!("{} {}", it.weight(), counts(it));
    let heap = |it: &Record| format!("0: 0 [{}: {}] @{}", it.count, it.weight(), it.addresses());
    let jemalloc =
        |it: &Record| format!("@{}\n t*: {}: {} [0: 0]", it.addresses(), it.count, it.weight());
    let thread = |it: &Record| format!("--- Thread 1 (name: a/1) stack: ---\n{}", it.addresses());
    let costs = |it: &Record| format!("fn={}\n{} {}", it.folded(), it.size, it.weight());
    let heap_header = format!("heap profile: 0: 0 [{count}: {weight}] @ heapprofile\n");
    let jemalloc_header = format!("heap_v2/1\n t*: {count}: {weight} [0: 0]\n");
    let java_header = "--- contentionz 1 ---\nformat = java\nresolution = nanoseconds\n";
    let symbolized =
        [&b"--- symbol\n0x100 f1\n---\n--- profile\n"[..], &gperftools_cpu(records)].concat();
    let (length, recording) = (records.len() as u64, perf(records));
    let untimed = [
        ("folded", text("", &folded), SAMPLES, [count, count]),
        ("pprof", pprof(Pprof::new("samples/count cpu/ns"), &both), SAMPLES, [count, weight]),
        (
            "pprof weights",
            pprof(weights, &|it| vec![it.weight() as i64]),
            SAMPLES,
            [length, weight],
        ),
        (
            "pprof heap",
            pprof(Pprof::new("objects/count space/bytes"), &both),
            ALLOCATIONS,
            [count, weight],
        ),
        ("gperftools CPU", gperftools_cpu(records), SAMPLES, [count, count * 2000]),
        ("symbolized", symbolized, SAMPLES, [count, count * 2000]),
        ("gperftools heap", text(&heap_header, &heap), ALLOCATIONS, [count, weight]),
        ("jemalloc", text(&jemalloc_header, &jemalloc), ALLOCATIONS, [count, weight]),
        (
            "Go mutex",
            text("--- mutex:\ncycles/second=1000000000\n", &waits),
            ("contention", WAITS.1),
            [count, weight],
        ),
        (
            "Go count",
            text(&format!("goroutine profile: total {count}\n"), &counts),
            SAMPLES,
            [count, count],
        ),
        ("Java", text(java_header, &waits), ("contention", WAITS.1), [count, weight]),
        ("callgrind", text("events: Ir\n", &costs), SAMPLES, [weight, weight]),
        ("speedscope", speedscope(records), SAMPLES, [count, count]),
        (".heapprofile", heapprofile(records), ALLOCATIONS, [length, weight]),
        ("threadz", text("", &thread), SAMPLES, [length, length]),
    ];
    let timed = [
        ("perf.data", recording.file(), SAMPLES, [count, weight]),
        ("perf pipe", recording.pipe(), SAMPLES, [count, weight]),
        ("perf script", perf_script(records), SAMPLES, [count, weight]),
        ("Firefox", firefox(records), SAMPLES, [count, count]),
        (".cpuprofile", cpuprofile(records), SAMPLES, [count, length * MS]),
        ("syscap", syscap(records), SAMPLES, [count, count]),
        ("heaptrack", heaptrack(records), ALLOCATIONS, [count, weight]),
        ("wait log", wait_log(records), WAITS, [count, weight]),
    ];
    let written = |has_times| {
        move |(format, bytes, report, totals)| Written { format, bytes, report, totals, has_times }
    };
    untimed.map(written(false)).into_iter().chain(timed.map(written(true))).collect()
}

/// Each record with its time in nanoseconds.
fn timed(records: &[Record]) -> impl Iterator<Item = (u64, &Record)> {
    (1..).map(|ms| ms * MS).zip(records)
}

fn gperftools_cpu(records: &[Record]) -> Vec<u8> {
    let mut file = Bytes::new(false).words(&[0, 3, 0, 2, 0]);
    for record in records {
        let addresses: Vec<u64> = record.stack.iter().map(|function| function << 8).collect();
        file = file.words(&[record.count, addresses.len() as u64]).words(&addresses);
    }
    file.words(&[0, 1, 0]).all
}

fn perf(records: &[Record]) -> Recording {
    let mut recording = Recording::new(false, &[Attr::default()]);
    recording.name(1, "app");
    for (time, record) in timed(records) {
        for _ in 0..record.count {
            recording.sample(time, record.size);
        }
        recording.record(FINISHED_ROUND, 0, []);
    }
    recording
}

fn syscap(records: &[Record]) -> Vec<u8> {
    let mut syscap = Syscap::new(false);
    for (time, record) in timed(records) {
        for _ in 0..record.count {
            syscap.sample(time, 7, 7, &record.stack);
        }
    }
    syscap.file
}

fn perf_script(records: &[Record]) -> Vec<u8> {
    let mut file = String::new();
    for (time, record) in timed(records) {
        let mut sample = format!("app 7 {:.6}: {} cycles:\n", time as f64 / 1e9, record.size);
        for function in &record.stack {
            writeln!(sample, "\t{function:16x} f{function}+0x1 (/app)").unwrap();
        }
        file += &(sample + "\n").repeat(record.count as usize);
    }
    file.into_bytes()
}

fn speedscope(records: &[Record]) -> Vec<u8> {
    let samples: Vec<Vec<u64>> = records.iter().map(|it| vec![0; it.stack.len()]).collect();
    let weights: Vec<u64> = records.iter().map(|record| record.count).collect();
    let profile =
        json!({"type": "sampled", "unit": "none", "samples": samples, "weights": weights});
    json!({"shared": {"frames": [{"name": "f"}]}, "profiles": [profile]}).to_string().into_bytes()
}

fn heapprofile(records: &[Record]) -> Vec<u8> {
    let node = |name, size, children: Vec<Value>| json!({"callFrame": {"functionName": name}, "selfSize": size, "children": children});
    let children = records.iter().map(|it| node(it.folded(), it.weight(), Vec::new())).collect();
    json!({"head": node("(root)".into(), 0, children)}).to_string().into_bytes()
}

fn cpuprofile(records: &[Record]) -> Vec<u8> {
    let steps =
        records.iter().flat_map(|it| (0..it.count).map(|nth| if nth == 0 { 1000 } else { 0 }));
    let steps: Vec<u64> = steps.collect();
    let file = json!({
        "nodes": [{"id": 1, "callFrame": {"functionName": "f"}}],
        "startTime": 0,
        "endTime": (records.len() + 1) * 1000,
        "samples": vec![1; steps.len()],
        "timeDeltas": steps,
    });
    file.to_string().into_bytes()
}

fn firefox(records: &[Record]) -> Vec<u8> {
    let thread = json!({
        "stringArray": ["f"],
        "funcTable": {"name": [0]},
        "frameTable": {"func": [0]},
        "stackTable": {"prefix": [null], "frame": [0]},
        "samples": {
            "stack": vec![0; records.len()],
            "timeDeltas": vec![1; records.len()],
            "weight": Vec::from_iter(records.iter().map(|record| record.count)),
        },
    });
    json!({"meta": {"preprocessedProfileVersion": 49}, "threads": [thread]})
        .to_string()
        .into_bytes()
}

fn heaptrack(records: &[Record]) -> Vec<u8> {
    let mut file = String::from("v 10400 2\ns f\ni 100 0 1\n");
    for (pair, (time, record)) in timed(records).enumerate() {
        let trace = if record.stack.is_empty() { 0 } else { pair + 1 };
        writeln!(file, "c {:x}\nt 1 0\na {:x} {trace:x}", time / MS, record.size).unwrap();
        file += &format!("+ {pair:x}\n").repeat(record.count as usize);
    }
    file.into_bytes()
}

/// Each thread's rows stand together, so the log as a whole is not in time order.
fn wait_log(records: &[Record]) -> Vec<u8> {
    let mut file = String::from("time_ns,thread,event\n");
    for thread in 0..records.iter().map(|record| record.count).max().unwrap_or(0) {
        for (time, record) in timed(records).filter(|(_, record)| thread < record.count) {
            writeln!(file, "{time},t{thread},wait\n{},t{thread},wake", time + record.size).unwrap();
        }
    }
    file.into_bytes()
}

fn records() -> impl Strategy<Value = Vec<Record>> {
    let stack = prop::collection::vec(1..6u64, 0..5);
    let record =
        (stack, 1..9u64, 1..5000u64).prop_map(|(stack, count, size)| Record { stack, count, size });
    prop::collection::vec(record, 1..40)
}

proptest! {
    #![proptest_config(Config { cases: 6, max_shrink_iters: 20, ..crate::seeded() })]

    #[test]
    fn rows_add_up_to_the_total(records in records()) {
        for Written { format, bytes, report: (command, columns), totals, .. } in in_every_format(&records) {
            let report = Capture::of(bytes).run(command).args("--format json").ok().json();
            let summary = report["summary"].get("events").map_or(&report["summary"], |it| &it[0]);
            for (column, total) in columns.into_iter().zip(totals) {
                let rows = report["rows"].as_array().unwrap().iter();
                let sum: u64 = rows.map(|row| row[column].as_u64().unwrap()).sum();
                prop_assert_eq!((sum, summary[column].as_u64()), (total, Some(total)), "{}: {}", format, column);
            }
        }
    }
}

#[test]
fn no_cut_or_changed_byte_makes_a_reader_panic() {
    for Written { format, bytes, .. } in in_every_format(&distinct_records(3)) {
        for at in 0..bytes.len() {
            let mut changed = bytes.clone();
            changed[at] = b"\xff\n9-\r; \0"[at % 8];
            for mut input in [&bytes[..at], &changed] {
                let result = read_stream(&mut input, &all_needs(), &mut Watcher::default());
                let damage = result.ok().and_then(|outcome| outcome.damage);
                assert!(
                    damage.is_none_or(|it| it.offset <= bytes.len() as u64),
                    "{format} at {at}"
                );
            }
        }
    }
}

/// Counts measures, and wants only so many, or a checkpoint at each interval.
#[derive(Default)]
struct Watcher {
    measures: u64,
    count: u64,
    wanted_measures: Option<u64>,
    interval: Option<u64>,
    /// The time of each checkpoint, and the count up to it.
    checkpoints: Vec<(u64, u64)>,
}

impl Watcher {
    fn read(&mut self, mut bytes: &[u8], times: bool) -> Outcome {
        let mut needs = all_needs();
        needs.times = times;
        read_stream(&mut bytes, &needs, self).unwrap()
    }
}

impl Sink for Watcher {
    fn measure(&mut self, measure: &Measure<'_>) {
        self.measures += 1;
        self.count += measure.count;
    }

    fn next_checkpoint(&self) -> Option<u64> {
        Some(self.interval? * (self.checkpoints.len() as u64 + 1))
    }

    fn checkpoint(&mut self, time: u64) {
        self.checkpoints.push((time, self.count));
    }

    fn is_done(&self) -> bool {
        self.wanted_measures.is_some_and(|wanted| self.measures >= wanted)
    }
}

/// Records of two events each, which no format can add up.
fn distinct_records(length: u64) -> Vec<Record> {
    (1..=length).map(|number| Record { stack: vec![number], count: 2, size: number }).collect()
}

#[test]
fn a_sink_that_is_done_stops_every_reader() {
    for Written { format, bytes, .. } in in_every_format(&distinct_records(5000)) {
        for times in [false, true] {
            let mut sink = Watcher { wanted_measures: Some(3), ..Watcher::default() };
            let outcome = sink.read(&bytes, times);
            assert!((3..100).contains(&sink.measures), "{format}: {}", sink.measures);
            assert!(outcome.was_stopped && outcome.damage.is_none(), "{format}");
        }
        assert!(!Watcher::default().read(&bytes, false).was_stopped, "{format}");
    }
}

#[test]
fn a_checkpoint_follows_all_that_came_before_it() {
    for written in in_every_format(&distinct_records(100)).into_iter().filter(|it| it.has_times) {
        for times in [false, true] {
            let mut sink = Watcher { interval: Some(9 * MS + MS / 2), ..Watcher::default() };
            let start = sink.read(&written.bytes, times).clock_start.unwrap_or(0);
            assert_eq!((sink.count, sink.checkpoints.len()), (200, 10), "{}", written.format);
            for (time, count) in sink.checkpoints {
                let earlier_records = (start + time - 1) / MS;
                assert_eq!(count, 2 * earlier_records, "{} at {time}", written.format);
            }
        }
    }
}
