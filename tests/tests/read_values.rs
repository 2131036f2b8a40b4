//! `read-values` on captures: perf's own, and small ones whose every number is written here.

use std::fs;
use std::path::Path;

use proftally_tests::{Run, fixture, peer, processors, scratch, skip, tool};

/// A pipe-mode perf.data with hardware events and a `READ` record for each of `readings`:
/// the event's index, the tid, the value, and the enabled and running times.
fn capture(path: &Path, events: &[u64], readings: &[(u64, u32, u64, u64, u64)]) {
    const HEADER_ATTR: u64 = 64;
    const READ: u64 = 8;
    const TIMES_AND_ID: u64 = 7;
    const EXCLUDE_GUEST: u64 = 1 << 20;
    let header = |kind: u64, words: u64| kind | (8 + 8 * words) << 48;
    let mut words = vec![u64::from_le_bytes(*b"PERFILE2"), 16];
    for (id, &config) in (1..).zip(events) {
        let attr = [64 << 32, config, 0, 0, TIMES_AND_ID, EXCLUDE_GUEST, 0, 0];
        words.extend([header(HEADER_ATTR, 9)].into_iter().chain(attr).chain([id]));
    }
    for &(event, tid, value, enabled, running) in readings {
        words.extend([
            header(READ, 5),
            100 | u64::from(tid) << 32,
            value,
            enabled,
            running,
            event + 1,
        ]);
    }
    fs::write(path, Vec::from_iter(words.into_iter().flat_map(u64::to_le_bytes))).unwrap();
}

/// Cycles and instructions of two threads. Thread 101 shared its counters, and 102 never got one.
fn multiplexed(options: &str) -> String {
    let directory = scratch();
    let readings = [
        (1, 12345, 3000, 50, 50),
        (0, 12345, 1500, 50, 50),
        (0, 101, 1000, 400, 100),
        (1, 101, 1000, 400, 200),
        (0, 102, 0, 400, 0),
    ];
    capture(&directory.path().join("capture"), &[0, 1], &readings);
    tool("read-values").dir(&directory).args(options).arg("capture").ok().stdout
}

#[test]
fn classic_is_unscaled_and_in_the_order_of_first_readings() {
    let table = "\
# PID    TID  instructions  cycles
  100  12345          3000    1500
  100    101          1000    1000
  100    102             0       0
";
    assert_eq!(multiplexed(""), table);
    assert!(multiplexed("--totals").ends_with("  total      -          4000    2500\n"));
}

#[test]
fn raw_has_a_line_for_each_thread_and_event() {
    let table = "\
# PID    TID          Name  Raw  Count
  100  12345  instructions    1   3000
  100  12345        cycles    0   1500
";
    assert_eq!(multiplexed("--raw --tid 12345"), table);
}

#[test]
fn shared_counters_are_scaled_and_one_that_never_ran_is_unknown() {
    let table = "\
pid,tid,thread,event,value,time_enabled,time_running,scaled,estimated,instructions/cycles
100,101,,cycles,1000,400,100,4000,true,0.5
100,12345,,cycles,1500,50,50,1500,false,2
100,102,,cycles,0,400,0,,true,
100,12345,,instructions,3000,50,50,3000,false,2
100,101,,instructions,1000,400,200,2000,true,0.5
";
    assert_eq!(multiplexed("--format csv --ratio instructions/cycles"), table);
}

#[test]
fn text_has_shares_of_time_ratios_and_a_total() {
    let text = multiplexed("--format text --sort instructions");
    let lines: Vec<_> =
        text.lines().map(|it| Vec::from_iter(it.split_whitespace()).join(" ")).collect();
    assert_eq!(lines[2], "pid tid thread cycles counted instructions counted instructions/cycles");
    assert_eq!(lines[3], "100 12345 - 1,500 100.0% 3,000 100.0% 2.00");
    assert_eq!(lines[4], "100 101 - 4,000 25.0% 2,000 50.0% 0.50");
    assert_eq!(lines[6], "total 5,500 17.6% 5,000 55.6% 0.91");
}

#[test]
fn merged_captures_keep_their_threads_apart_and_match_events_by_name() {
    let directory = scratch();
    capture(&directory.path().join("a"), &[0, 1], &[(0, 7, 10, 1, 1), (1, 7, 20, 1, 1)]);
    capture(&directory.path().join("b"), &[1], &[(0, 7, 300, 1, 1)]);
    let run = || tool("read-values").dir(&directory).args("--format csv a b");
    assert_eq!(run().ok().rows().len(), 3);
    let sums = run().args("--by thread-name").ok().sums("event", "value");
    assert_eq!((sums["cycles"], sums["instructions"]), (10, 320));
}

#[test]
fn a_reused_id_is_one_line_for_perf_and_two_threads_by_name() {
    const COMM: u64 = 3 | 24 << 48;
    const FORK: u64 = 7 | 32 << 48;
    let directory = scratch();
    let path = directory.path().join("capture");
    capture(&path, &[0], &[(0, 7, 10, 1, 1), (0, 7, 20, 1, 1)]);
    let life = |name: u8| {
        let words = [FORK, 100 | 100 << 32, 7 | 100 << 32, 0, COMM, 100 | 7 << 32, name.into()];
        words.map(u64::to_le_bytes).concat()
    };
    let bytes = fs::read(&path).unwrap();
    let (head, reads) = bytes.split_at(bytes.len() - 96);
    fs::write(&path, [head, &life(b'a'), &reads[..48], &life(b'b'), &reads[48..]].concat())
        .unwrap();
    let run = || tool("read-values").arg(&path);
    assert_eq!(run().ok().stdout, "# PID  TID  cycles\n  100    7      30\n");
    let sums = run().args("--format csv").ok().sums("thread", "value");
    assert_eq!((sums["a"], sums["b"]), (10, 20));
}

#[test]
fn a_cut_capture_reports_its_whole_records() {
    let directory = scratch();
    let path = directory.path().join("capture");
    capture(&path, &[0], &[(0, 7, 10, 1, 1), (0, 8, 20, 1, 1)]);
    let bytes = fs::read(&path).unwrap();
    fs::write(&path, &bytes[..bytes.len() - 5]).unwrap();
    let output = tool("read-values").arg(&path).exits(3);
    assert_eq!(output.stdout, "# PID  TID  cycles\n  100    7      10\n");
}

/// A pipe-mode file of `perf stat record`, with each event's type, config and name. A reading is an
/// id, a CPU and a total. Ids count up from 1, but an event of the type [`TOOL`] has none.
fn stat_capture(path: &Path, events: &[(u64, u64, &str)], rounds: &[&[(u64, u32, u64)]]) {
    const HEADER_ATTR: u64 = 64;
    const STAT: u64 = 76;
    const STAT_ROUND: u64 = 77;
    const HEADER_FEATURE: u64 = 80;
    const EVENT_DESC: u64 = 12;
    let header = |kind: u64, words: usize| kind | (8 + 8 * words as u64) << 48;
    let mut words = vec![u64::from_le_bytes(*b"PERFILE2"), 16];
    let mut names = vec![EVENT_DESC, events.len() as u64];
    for (id, &(kind, config, name)) in (1..).zip(events) {
        let ids = Vec::from_iter((kind != TOOL).then_some(id));
        words.push(header(HEADER_ATTR, 8 + ids.len()));
        words.extend([kind | 64 << 32, config, 0, 0, 3, 0, 0, 0].into_iter().chain(ids));
        let mut padded = [0; 32];
        padded[..name.len()].copy_from_slice(name.as_bytes());
        names.push(32 << 32);
        names.extend(padded.as_chunks().0.iter().copied().map(u64::from_le_bytes));
    }
    words.push(header(HEADER_FEATURE, names.len()));
    words.extend(names);
    for readings in rounds {
        for &(id, cpu, value) in *readings {
            words.extend([header(STAT, 5), id, cpu.into(), value, 1000, 1000]);
        }
        words.extend([header(STAT_ROUND, 2), 0, 1000]);
    }
    fs::write(path, Vec::from_iter(words.into_iter().flat_map(u64::to_le_bytes))).unwrap();
}

const TOOL: u64 = 0xffff_fffe;

#[test]
fn what_perf_measures_itself_does_not_join_another_event() {
    let directory = scratch();
    let events = [(1, 2, "page-faults"), (TOOL, 1, "duration_time"), (TOOL, 2, "user_time")];
    // Running totals at two intervals. The duration is read on the first CPU alone.
    let first = [(1, 0, 10), (0, 0, 5000), (0, 0, 300), (1, 1, 1), (0, 1, 20)];
    let second = [(1, 0, 30), (0, 0, 9000), (0, 0, 700), (1, 1, 2), (0, 1, 40)];
    stat_capture(&directory.path().join("stat"), &events, &[&first, &second]);
    let output = tool("read-values").dir(&directory).args("--format csv stat").ok();
    let sums = output.sums("event", "scaled");
    assert_eq!((sums["page-faults"], sums["duration_time"], sums["user_time"]), (32, 9000, 740));
    assert!(!output.stderr.contains("not supported"), "{}", output.stderr);
}

#[test]
fn a_hybrid_processor_has_a_ratio_for_each_type_of_core() {
    let directory = scratch();
    let names = [
        "cpu_core/instructions/",
        "cpu_atom/cycles/",
        "cpu_atom/instructions/",
        "cpu_core/cycles/",
    ];
    let readings = [(1, 0, 6000), (2, 0, 400), (3, 0, 100), (4, 0, 2000)];
    stat_capture(&directory.path().join("all"), &names.map(|name| (0, 0, name)), &[&readings]);
    let run = |options| tool("read-values").dir(&directory).args(options);

    let text = run("--format text all").ok().stdout;
    let lines: Vec<_> =
        text.lines().map(|it| Vec::from_iter(it.split_whitespace()).join(" ")).collect();
    assert!(
        lines[2].ends_with("cpu_core instructions/cycles cpu_atom instructions/cycles"),
        "{text}"
    );
    assert!(lines[3].ends_with(" 3.00 0.25"), "{text}");
    let rows = run("--format csv --ratio instructions/cycles all").ok().rows();
    let ratios = Vec::from_iter(rows.iter().map(|row| row.text("instructions/cycles")));
    assert_eq!(ratios, ["3", "0.25", "0.25", "3"]);

    let events = [(0, 0, names[0]), (0, 0, names[1])];
    stat_capture(&directory.path().join("mixed"), &events, &[&readings[..2]]);
    assert!(!run("--format text mixed").ok().stdout.contains("instructions/cycles"));
    run("--ratio instructions/cycles mixed").exits(2);
}

/// Has perf record the fixture in `directory`, or skips.
fn perf_records(directory: &Path, options: &str, mode: &str) -> Option<()> {
    peer("perf")?;
    // With -s, threads that end on two processors at once can damage the file.
    let [_, first] = processors();
    let perf = Run::new("taskset").arg("-c").arg(first).arg("perf");
    let run = perf.dir(directory).args(options).args("-o perf.data --");
    let output = run.arg(fixture("tasks/tasks")).args(mode).output();
    (output.status == Some(0)).then_some(()).or_else(|| {
        skip(&format!("perf cannot record here: {}", output.stderr));
        None
    })
}

fn perf(directory: &Path, options: &str) -> String {
    Run::new("perf").dir(directory).args(options).ok().stdout
}

#[test]
fn the_table_is_that_of_perf_report() {
    let directory = scratch();
    let options = "record -N -s -e page-faults,cpu-clock,minor-faults";
    let Some(()) = perf_records(directory.path(), options, "many 200") else { return };
    let ours = |options| tool("read-values").dir(&directory).args(options).arg("perf.data").ok();
    let perfs = |options| {
        let report = perf(directory.path(), &format!("report --stdio -T {options}"));
        let heading = report.rfind("PID").unwrap();
        report[report[..heading].rfind('#').unwrap()..].to_owned()
    };
    assert!(ours("").stdout.lines().count() > 100);
    assert_eq!(ours("").stdout, perfs(""));
    // perf runs its raw lines together.
    assert_eq!(ours("--raw").stdout.replace('\n', ""), perfs("--pretty raw").replace('\n', ""));
    assert!(ours("").stderr.contains("inherit"), "{}", ours("").stderr);
}

#[test]
fn without_readings_sample_periods_are_labelled_as_estimates() {
    let directory = scratch();
    let Some(()) = perf_records(directory.path(), "record -N -e page-faults", "flat") else {
        return;
    };
    let output = tool("read-values").dir(&directory).args("--format csv perf.data").ok();
    let mut periods = std::collections::BTreeMap::<String, u64>::new();
    for line in perf(directory.path(), "script -F tid,period").lines() {
        let (tid, period) = line.trim().split_once(' ').unwrap();
        *periods.entry(tid.to_owned()).or_default() += period.trim().parse::<u64>().unwrap();
    }
    assert_eq!(output.sums("tid", "value"), periods);
    assert!(output.rows().iter().all(|row| row.text("estimated") == "true"));
    assert!(output.stderr.contains("read-values -- COMMAND"), "{}", output.stderr);
}

#[test]
fn running_totals_in_samples_are_not_added_up() {
    let directory = scratch();
    let options = "record -N --no-inherit -c 10 -e {page-faults,minor-faults}:S";
    let Some(()) = perf_records(directory.path(), options, "flat") else { return };
    let output = tool("read-values").dir(&directory).args("--format csv perf.data").ok();
    let sums = output.sums("event", "value");
    assert!(sums.len() == 2 && sums.values().all(|it| (3800..4300).contains(it)), "{sums:?}");
}

#[test]
fn a_perf_stat_file_has_the_whole_programs_count() {
    let directory = scratch();
    let Some(()) = perf_records(directory.path(), "stat record -e page-faults", "flat") else {
        return;
    };
    let rows = tool("read-values").dir(&directory).args("--format csv perf.data").ok().rows();
    assert!(rows.len() == 1 && (10_000..10_300).contains(&rows[0].number("value")), "{rows:?}");
}
