//! `contention` on wait logs whose answers were worked out by hand, and on a Go profile.

use std::fs;

use proftally_tests::{Output, Run, optional_fixture, scratch, tool};

const HEADER: &str = "time_us,thread,event,kind,object\n";

/// A joins for 1.5 s, which belongs to no object, and B waits for M for 0.5 s.
const TWO_THREADS: &str =
    "0,A,wait,join,\n1500000,A,wake,join,\n2000000,B,wait,mutex,M\n2500000,B,wake,mutex,M\n";

const TWO_SECTIONS: &str = "
elapsed time: 2.5s
_________________________contention per thread_________________________
thread A                     : 1.5s   75.0%   60.0% (elapsed time)
thread B                     : 0.500000s   25.0%   20.0% (elapsed time)
TOTAL     (global contention): 2s    100%

___________contention per NPTL object___________
mutex M                      : 0.500000s    100%
TOTAL                        : 0.500000s    100%

";

/// Runs the tool on these rows, in a directory that also has the file `names`.
fn run(rows: &str, options: &str, names: &str) -> Output {
    let directory = scratch();
    fs::write(directory.path().join("waits.csv"), [HEADER, rows].concat()).unwrap();
    fs::write(directory.path().join("names"), names).unwrap();
    tool("contention").dir(&directory).args(options).arg("waits.csv").output()
}

#[track_caller]
fn report(rows: &str, options: &str) -> Output {
    let output = run(rows, options, "");
    assert_eq!(output.status, Some(0), "{}", output.stderr);
    output
}

#[test]
fn classic_is_the_layout_of_ptt() {
    let output = report(TWO_THREADS, "");
    assert_eq!((&*output.stdout, &*output.stderr), (TWO_SECTIONS, ""));
}

#[test]
fn pairs_add_the_third_section() {
    let third = "\
_____________________contention per thread & NPTL object_____________________
thread B                     mutex M                      : 0.500000s    100%
TOTAL                                                     : 0.500000s    100%

";
    assert_eq!(report(TWO_THREADS, "--pairs").stdout, [TWO_SECTIONS, third].concat());
}

#[test]
fn zero_waiting_divides_by_nothing() {
    let expected = "
Can't calculate elapsed time.
_________________________contention per thread_________________________
thread A                     : 0.000000s      0%       ? (elapsed time)
TOTAL     (global contention): 0.000000s    100%

___________contention per NPTL object___________
mutex M                      : 0.000000s      0%
TOTAL                        : 0.000000s    100%

";
    let rows = "5,A,wait,mutex,M\n5,A,wake,mutex,M\n";
    assert_eq!(report(rows, "").stdout, expected);
    assert_eq!(report(rows, "--format csv").rows()[0].text("percent"), "");
    assert_eq!(report("", "--format csv").rows(), []);
}

#[test]
fn an_unmatched_wake_adds_nothing() {
    let output =
        report("10,A,wait,mutex,M\n30,A,wake,mutex,M\n90,A,wake,mutex,M\n", "--format csv");
    assert_eq!(output.rows()[0].number("wait_ns"), 20_000);
    assert!(output.stderr.contains("no wait"), "{}", output.stderr);
}

#[test]
fn a_doubled_wait_warns_and_counts_from_the_second() {
    let output =
        report("10,A,wait,mutex,M\n30,A,wait,mutex,M\n90,A,wake,mutex,M\n", "--format csv");
    assert_eq!(output.rows()[0].number("wait_ns"), 60_000);
    assert!(output.stderr.contains("already waiting"), "{}", output.stderr);
}

#[test]
fn an_open_wait_is_listed_and_in_no_total() {
    let rows = "0,A,wait,mutex,M\n0,B,wait,mutex,N\n7000,B,wake,mutex,N\n";
    let classic = report(rows, "");
    assert!(classic.stdout.contains("mutex M                      : 0.000000s"));
    assert!(classic.stderr.contains("A waits for mutex M"), "{}", classic.stderr);
    assert!(report(rows, "--format text").stdout.contains("A waits for mutex M (7.00 ms so far)"));
    let summary = &report(rows, "--format json").json()["summary"];
    assert_eq!((&summary["wait_ns"], &summary["open_waits"]), (&7_000_000.into(), &1.into()));
}

#[test]
fn percentiles_are_of_the_nearest_rank() {
    let wait =
        |ms: u64| format!("{0},A,wait,mutex,M\n{1},A,wake,mutex,M\n", ms * 300_000, ms * 301_000);
    let rows = report(&(1..=200).map(wait).collect::<String>(), "--format csv").rows();
    let exact = ["waits", "wait_ns", "max_ns"].map(|column| rows[0].number(column));
    assert_eq!(exact, [200, 20_100_000_000, 200_000_000]);
    for (column, truth) in [("p50_ns", 100_000_000), ("p99_ns", 198_000_000)] {
        assert!(rows[0].number(column).abs_diff(truth) <= truth / 32, "{rows:?}");
    }
}

#[test]
fn blocked_time_ranks_before_idle_time() {
    let rows = "0,A,wait,cond-var,idle\n0,B,wait,rwlock,hot\n10,B,wake,rwlock,hot\n990,A,wake,,\n";
    assert_eq!(
        report(rows, "--format csv").stdout,
        "kind,object,waits,wait_ns,blocked_ns,percent,p50_ns,p99_ns,max_ns,open_waits\n\
         rwlock,hot,1,10000,10000,1,10000,10000,10000,0\n\
         cond-var,idle,1,990000,0,99,990000,990000,990000,0\n"
    );
}

const BY_ADDRESS: &str = "0,4711,wait,mutex,0x00AB\n10,4711,wake,mutex,0x00AB\n";

#[test]
fn aliases_name_objects_and_threads_however_they_are_saved() {
    for names in [
        "0xab queue lock\n4711 worker\n",
        "\u{feff}# locks\r\n\r\n0X00AB\tqueue lock\r\n4711\tworker",
        "address;name\n\"ab\";\"queue lock\";\n;;\n4711;worker;\n",
        "Name,Note,Address\r\"queue lock\",\"hot, at noon\",0xab\rworker,,4711\r",
        "Names\n  0xab, queue lock  \n0xab queue lock\n4711,worker\n",
    ] {
        let output = run(BY_ADDRESS, "--pairs --format csv --aliases names", names);
        let row = &output.rows()[0];
        let found = (row.text("thread"), row.text("object"), &*output.stderr);
        assert_eq!(found, ("worker", "queue lock", ""), "{names:?}");
    }
}

#[test]
fn a_faulty_alias_is_named_by_its_line() {
    for (names, status, message) in [
        ("0xab queue\n0xcd\n", 1, "names: line 2: 0xcd has no name"),
        ("0xab queue\n0X0AB b\n", 1, "names: line 2: 0X0AB is named b here, but queue on line 1"),
        ("0xab queue\n0xcd other\n", 0, "the first on line 2"),
        ("address\nqueue\n", 0, "names: no line has both an address and a name"),
    ] {
        let output = run(BY_ADDRESS, "--aliases names", names);
        assert_eq!(output.status, Some(status));
        assert!(output.stderr.contains(message), "{}", output.stderr);
    }
}

#[test]
fn the_timeline_has_each_wait_once() {
    let rows = "100,A,wait,mutex,M\n100,A,wake,mutex,M\n120,A,wait,mutex,M\n\
                110,B,wait,barrier,gate\n190,B,wake,barrier,gate\n";
    let trace = report(rows, "-o /dev/null --timeline -").json();
    let events = trace["traceEvents"].as_array().unwrap().iter().filter(|it| it["ph"] == "X");
    let mut spans: Vec<String> = events
        .map(|it| format!("{} {} {} {}", it["ts"], it["dur"], it["name"], it["args"]["open"]))
        .collect();
    spans.sort();
    let expected = [
        r#"0.0 0.0 "mutex M" false"#,
        r#"10.0 80.0 "barrier gate" false"#,
        r#"20.0 70.0 "mutex M" true"#,
    ];
    assert_eq!(spans, expected);
}

#[test]
fn a_go_mutex_profile_is_reported_by_site() {
    let Some(program) = optional_fixture("locks/go") else { return };
    let directory = scratch();
    Run::new(&program).dir(&directory).arg("mutex.pb.gz").ok();
    let rows = tool("contention").dir(&directory).args("--format csv mutex.pb.gz").ok().rows();
    assert_eq!((rows[0].text("site"), rows[0].number("waits")), ("main.hold", 3));
    assert_eq!(rows[0].text("blocked_ns"), rows[0].text("wait_ns"));

    let refusal = tool("contention").arg("--").arg(&program).exits(125).stderr;
    assert!(refusal.contains("Go's own profiles"), "{refusal}");
}

#[test]
fn an_address_is_no_threads_id() {
    let rows = "0,10,wait,mutex,0x10\n5,10,wake,mutex,0x10\n";
    let rows = run(rows, "--pairs --format csv --aliases names", "0x10 queue\n").rows();
    assert_eq!((rows[0].text("thread"), rows[0].text("object")), ("10", "queue"));
}
