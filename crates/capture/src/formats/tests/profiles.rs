use proptest::prelude::*;
use prost::encoding::{bytes, message};

use super::*;
use crate::pprof_schema::{self as schema, field};

/// Function numbers, innermost first, and a count.
type Record = (Vec<u64>, u64);

/// A file, with the totals of the records that end at or before each offset.
#[derive(Default)]
struct Written {
    bytes: Vec<u8>,
    totals: Totals,
    history: Vec<(usize, Totals)>,
}

impl Written {
    fn put(&mut self, bytes: impl AsRef<[u8]>) {
        self.bytes.extend(bytes.as_ref());
    }

    fn ends_record(&mut self, key: String, count: u64, weight: u64) {
        add(&mut self.totals, key, count, weight);
        self.history.push((self.bytes.len(), self.totals.clone()));
    }

    /// Reads the file back, then every start of it that holds a record. `is_noticed` tells whether
    /// the format can know of a cut, from what is left.
    fn check(&self, is_noticed: impl Fn(&[u8]) -> bool) {
        assert_eq!(read_whole(&self.bytes).totals, self.totals);
        for length in 0..self.bytes.len() {
            let start = &self.bytes[..length];
            let result = read(start);
            let whole = self.history.iter().rfind(|(end, _)| *end <= length);
            if let Some((_, expected)) = whole.filter(|_| is_noticed(start)) {
                let (found, outcome) = result.unwrap();
                assert_eq!(&found.totals, expected, "cut at {length}");
                assert!(outcome.damage.is_some_and(|damage| damage.offset <= length as u64));
            }
        }
    }

    /// No change of one byte may panic or hang.
    fn garble(&self) {
        for (at, byte) in (0..self.bytes.len()).zip([0xff, b'\n', b'9', 0].into_iter().cycle()) {
            let mut bytes = self.bytes.clone();
            bytes[at] = byte;
            drop(read(&bytes));
        }
    }
}

fn records() -> impl Strategy<Value = Vec<Record>> {
    prop::collection::vec((prop::sample::subsequence(vec![1, 2, 3, 4], 2..=4), 1..300u64), 1..5)
}

fn names(stack: &[u64]) -> String {
    join(stack.iter().rev().map(|function| format!("f{function}")), ";")
}

fn hex(stack: &[u64]) -> String {
    join(stack.iter().map(|address| format!("{address:#x}")), " ")
}

const MAPS: &str = "1000-2000 r-xp 00000400 00:00 7   /my app\n2000-3000 rw-p 0 00:00 0\n";

proptest! {
    #![proptest_config(seeded(4))]

    #[test]
    fn gperftools_cpu(records in records(), width in prop::sample::select(vec![4, 8]), big in any::<bool>()) {
        let words = |words: &[u64]| -> Vec<u8> {
            let word = |word: &u64| match big {
                true => word.to_be_bytes()[8 - width..].to_vec(),
                false => word.to_le_bytes()[..width].to_vec(),
            };
            words.iter().flat_map(word).collect()
        };
        let mut file = Written::default();
        file.put(words(&[0, 3, 0, 250, 0]));
        for (stack, count) in records {
            file.put([words(&[count, stack.len() as u64]), words(&stack)].concat());
            file.ends_record(format!("{stack:x?}"), count, count * 250_000);
        }
        file.put(words(&[0, 1, 0]));
        let maps_start = file.bytes.len();
        file.put(MAPS);
        prop_assert_eq!(read_whole(&file.bytes).maps, ["1000..2000 400 /my app"]);
        file.check(|start| start.len() < maps_start || start.len() > maps_start && !start.ends_with(b"\n"));
        file.garble();
    }

    #[test]
    fn gperftools_heap(records in records()) {
        let total: u64 = records.iter().map(|record| record.1).sum();
        let mut file = Written::default();
        file.put(format!("%warn\nheap profile: 0: 0 [ {total}: {} ] @ heapprofile\n", total * 8));
        for (stack, count) in records {
            file.put(format!("     0:    0 [ {count}: {}] @ {}\n", count * 8, hex(&stack)));
            file.ends_record(format!("8|{stack:x?}"), count, count * 8);
        }
        let end = file.bytes.len();
        file.put(["\nMAPPED_LIBRARIES:\n", MAPS].concat());
        file.check(|start| start.len() < end);
        file.garble();
    }

    #[test]
    fn jemalloc_heap(records in records()) {
        let total: u64 = records.iter().map(|record| record.1).sum();
        let mut file = Written::default();
        file.put(format!("heap_v2/1\n  t*: {total}: 0 [0: 0]\n  t0: {total}: 0 [0: 0] main\n"));
        for (stack, count) in records {
            file.put(format!("@ {}\n  t*: {count}: {} [0: 0]\n", hex(&stack), count * 16));
            let ownerless = format!("16|{stack:x?}");
            file.ends_record(ownerless.clone(), count, count * 16);
            // Only this line says whose blocks they are.
            file.put(format!("  t0: {count}: {} [0: 0]\n", count * 16));
            file.totals.remove(&ownerless);
            file.ends_record(format!("main|{ownerless}"), count, count * 16);
        }
        let end = file.history[file.history.len() - 2].0;
        file.put(["\nMAPPED_LIBRARIES:\n", MAPS].concat());
        prop_assert!(read_whole(&file.bytes).series[&SeriesId(0)].live_only);
        file.check(|start| start.len() < end);
        file.garble();
    }

    #[test]
    fn legacy_contention(records in records()) {
        let mut file = Written::default();
        file.put("--- contentionz 1 ---\ncycles/second = 2000000000\nsampling period = 10\n");
        for (stack, count) in records {
            file.put(format!("{} {count} @ {}\n", count * 6, hex(&stack)));
            file.ends_record(format!("mutex|{stack:x?}"), count * 10, count * 30);
        }
        file.check(|start| !start.ends_with(b"\n"));
        file.garble();
    }

    #[test]
    fn heaptrack(records in records()) {
        let mut file = Written::default();
        file.put("v 10400 3\nX ./app 1\nI 1000 8000\n");
        for n in 1..=4 { file.put(format!("s 2 f{n}\ni 40{n} 0 {n}\n")); }
        let mut traces = 0;
        for (pair, (stack, count)) in records.iter().enumerate() {
            for (depth, function) in stack.iter().rev().enumerate() {
                file.put(format!("t {function} {:x}\n", if depth == 0 { 0 } else { traces }));
                traces += 1;
            }
            file.put(format!("a 20 {traces:x}\n"));
            for _ in 0..count % 4 + 1 {
                file.put(format!("+ {pair}\n"));
                file.ends_record(format!("32|{}", names(stack)), 1, 32);
            }
            file.put(format!("- {pair}\nc a\n"));
        }
        file.put("\n# ips: 4\n");
        let metrics = read_whole(&file.bytes).metrics;
        let leaked: u64 = records.iter().map(|record| record.1 % 4 * 32).sum();
        prop_assert_eq!((metrics[&Metric::LiveBytes], metrics[&Metric::PeakBytes]), (leaked, leaked + 32));
        prop_assert_eq!(metrics[&Metric::Temporary], records.len() as u64);
        file.check(|_| true);
        file.garble();
    }

    #[test]
    fn folded_stacks(records in records()) {
        let mut file = Written::default();
        for (stack, count) in records {
            file.put(format!("{} {count}\n", names(&stack)));
            file.ends_record(names(&stack), count, count);
        }
        file.check(|start| !start.ends_with(b"\n") && !text(start).rsplit('\n').next().unwrap().trim().contains(' '));
        file.garble();
    }

    #[test]
    fn profile_proto(records in records()) {
        let mut file = profile(&["samples", "count", "cpu", "microseconds"]);
        for (stack, count) in records {
            put_sample(&mut file, &stack, &[count as i64, count as i64 * 7]);
            file.ends_record(names(&stack), count, count * 7000);
        }
        file.check(|start| file.history.iter().all(|(end, _)| *end != start.len()));
        file.garble();
    }
}

/// The tables of a profile with these types and units, and the functions `f1` to `f4`.
fn profile(types: &[&str]) -> Written {
    let mut file = Written::default();
    let out = &mut file.bytes;
    for string in ["", "f1", "f2", "f3", "f4"].iter().chain(types) {
        bytes::encode(field::STRING, &string.as_bytes().to_vec(), out);
    }
    for name in (5..).step_by(2).take(types.len() / 2) {
        message::encode(field::SAMPLE_TYPE, &schema::ValueType { name, unit: name + 1 }, out);
    }
    for id in 1..=4 {
        let line = vec![schema::Line { function_id: id, line: 1 }];
        let function = schema::Function { id, name: id, ..Default::default() };
        message::encode(field::FUNCTION, &function, out);
        message::encode(field::LOCATION, &schema::Location { id, line, ..Default::default() }, out);
    }
    file
}

fn put_sample(file: &mut Written, stack: &[u64], values: &[i64]) {
    let sample = schema::Sample { location_id: stack.into(), value: values.into(), label: vec![] };
    message::encode(field::SAMPLE, &sample, &mut file.bytes);
}

#[test]
fn sample_types_of_other_profilers_become_series() {
    let cases = [
        (
            "cycles_sample count cycles_event count faults_sample count faults_event count",
            "cycles faults",
        ),
        ("goroutine count", "goroutine"),
        ("samples count time nanoseconds", "time"),
        ("objects count space bytes", "allocations"),
        ("contentions count delay microseconds", "waits"),
        (
            "cpu-samples count cpu-time nanoseconds alloc-samples count alloc-space bytes",
            "allocations cpu-time",
        ),
    ];
    for (types, expected) in cases {
        let types: Vec<_> = types.split(' ').collect();
        let mut file = profile(&types);
        put_sample(&mut file, &[1], &vec![1; types.len() / 2]);
        let series = read_whole(&file.bytes).series;
        assert_eq!(join(series.into_values().map(|series| series.name), " "), expected);
    }
}

#[test]
fn a_profile_that_cannot_be_counted_is_refused() {
    for (stack, value, cause) in [(1, -1, "negative values"), (9, 1, "lacks location 9")] {
        let mut file = profile(&["samples", "count"]);
        put_sample(&mut file, &[stack], &[value]);
        assert!(refusal(&file.bytes).contains(cause));
    }
    assert!(refusal("v 10400 3\nx 4 /app\n").contains("raw heaptrack data"));
    assert!(refusal("v 10400 4\n").contains("format 4"));
}

#[test]
fn messy_folded_stacks_read_the_same() {
    let expected = Totals::from([("main;a b".into(), (5, 5)), ("main".into(), (1, 1))]);
    for folded in [
        "main;a b 2\nmain 1\nmain;a b 3",
        "\u{feff}CPU profile\r\n\r\n# run 7\r\nmain;a b\t5\r\n\r\n main  1 \r\n",
    ] {
        assert_eq!(read_whole(folded).totals, expected);
    }
    for (folded, cause) in [
        ("Profile of run 7\nmain;a 5\n", "line 1: \"Profile of run 7\" could be a title"),
        ("main;a 5 6\nmain;b 1 2\n", "line 1: every line has two counts"),
        ("main;a 5\nmain;b 1,200\n", "line 2: the count \"1,200\" is not"),
        ("main;a 5\nmain;b\nmain;c 1\n", "line 2: \"main;b\" is not a stack and a count"),
    ] {
        assert!(refusal(folded).starts_with(cause), "{}", refusal(folded));
    }
}

#[test]
fn other_text_is_no_capture() {
    for text in [
        "hello world\n",
        "\n\n2 apples\n",
        "apples 3\npears 4\n",
        "16\t100\n32\t7\n",
        "alloc_size,total_alloc,n_allocs\n8,16,2\n",
        "name;age\nann;31\nbob;45\n",
        "name;room\nann;Room 12\nbob;Room 14\n",
        "2026-01-01;10;3 4\n2026-01-02;11;5 6\n",
        "x = 1; y = 2\nx = 3; y = 4\n",
        "It rained; we stayed in room 12\n",
        "pid,tid,thread,event,value,time_enabled,time_running\n1,1,a,cycles,5,6,6\n",
        "{\"stack\": \"a;b\", \"count\": 5}\n",
        "v 1 2\n",
    ] {
        assert!(matches!(read(text.as_bytes()), Err(Error::UnknownFormat)), "{text}");
    }
}
