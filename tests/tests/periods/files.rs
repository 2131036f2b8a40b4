//! Where the periods go: files of their own, or one stream.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use proftally_tests::{Run, fixture, peer, root, scratch, tool, tool_path};
use serde_json::Value;

use crate::{numbered, wait_for};

#[test]
fn json_has_a_line_for_each_period_and_they_leave_no_gap() {
    let mut schemas = boon::Schemas::new();
    let host = Run::new("uname").arg("-n").ok().stdout;
    for name in ["hitprof", "alloc-sizes", "contention", "read-values"] {
        let file = root().join(format!("docs/schema/{name}.json"));
        let schema = boon::Compiler::new().compile(file.to_str().unwrap(), &mut schemas).unwrap();
        let options = "--every 50ms --duration 300ms --format json -o - -- sleep 60";
        let (mut end, mut last) = (0, 0);
        for line in tool(name).args(options).ok().stdout.lines() {
            let report: Value = serde_json::from_str(line).unwrap();
            schemas.validate(&report, schema).unwrap_or_else(|error| panic!("{error:#}"));
            let number = |name: &str| report["summary"][name].as_u64().unwrap();
            assert_eq!((number("period"), number("period_start_ns")), (last + 1, end), "{name}");
            assert_eq!(report["summary"]["host"], host.trim());
            (end, last) = (number("period_end_ns"), number("period"));
        }
        assert!(last > 1 && end >= 300_000_000, "{name}: {last} periods until {end}");
    }
}

#[test]
fn a_file_is_named_after_its_number_and_its_start_in_utc() {
    let directory = scratch();
    let now = || Run::new("date").args("-u +%Y%m%dT%H%M%SZ").ok().stdout.trim().to_owned();
    let before = now();
    let run = tool("alloc-sizes").args("--every 100ms -o %t/%e-%n.csv -- sleep 0.3");
    run.env("TZ", "Asia/Tokyo").dir(&directory).ok();
    let after = now();
    let files = Run::new("find").args(". -type f").dir(&directory).ok().stdout;
    let mut files: Vec<(&str, &str)> =
        files.lines().map(|path| path[2..].split_once('/').unwrap()).collect();
    files.sort_unstable();
    for (index, &(stamp, name)) in files.iter().enumerate() {
        assert!(stamp.len() == before.len() && (&*before..=&*after).contains(&stamp), "{stamp}");
        assert_eq!(name, format!("sleep-{}.csv", index + 1));
    }
    assert!(files.len() > 1, "{files:?}");
}

#[test]
fn what_would_lose_periods_is_refused_before_the_command_starts() {
    let directory = scratch();
    for (name, options, cause) in [
        ("hitprof", "--every 1s --save all.data", "could hold only one period"),
        ("pprof-write", "--every 1s -o flame.svg", "could hold only one period"),
        ("contention", "--every 1s --timeline waits.json", "could hold only one period"),
        ("alloc-sizes", "--every 500ms --save %t.pb.gz", "shorter periods need %n"),
        ("read-values", "--every 1s --repeat 2", "takes no --repeat"),
        ("hitprof", "--every 1s --time 1s..2s", "--time cannot choose among periods"),
        ("hitprof", "--every 1ms", "at least 10ms"),
    ] {
        let said = tool(name).args(options).args("-- touch ran").dir(&directory).exits(2).stderr;
        assert!(said.contains(cause), "{options}: {said}");
    }
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 0);
}

#[test]
fn a_kill_of_everything_leaves_only_whole_periods() {
    for (name, ending) in [("hitprof", ".data"), ("alloc-sizes", ".pb.gz")] {
        let directory = scratch();
        let mut command = Command::new(tool_path(name));
        command.args(["--every", "30ms", "-o", "log.json", "--save", &format!("%n{ending}"), "--"]);
        command.arg(fixture("periods/rounds")).args(["work", "3000"]).stderr(Stdio::null());
        let mut group = command.current_dir(&directory).process_group(0).spawn().unwrap();
        wait_for(|| fs::metadata(directory.path().join(format!("4{ending}"))).map_err(text));
        Run::new("sh").arg("-c").arg(format!("kill -KILL -{}", group.id())).ok();
        group.wait().unwrap();

        let files = numbered(directory.path(), ending);
        assert_eq!(fs::read_dir(&directory).unwrap().count(), files.len() + 1);
        files.iter().fold(tool(name), Run::arg).ok();
        let log = fs::read_to_string(directory.path().join("log.json")).unwrap();
        assert!(log.lines().all(|line| serde_json::from_str::<Value>(line).is_ok()), "{log}");
        // A period is saved, and then reported.
        assert!((files.len() - 1..=files.len()).contains(&log.lines().count()), "{log}");
    }
}

#[test]
fn a_table_that_is_rotated_starts_again_with_its_header() {
    let directory = scratch();
    let script = "until [ -s log.csv ]; do sleep 0.02; done; mv log.csv old.csv
                  until [ -s log.csv ]; do sleep 0.02; done";
    tool("read-values").args("--every 50ms -o log.csv -- sh -c").arg(script).dir(&directory).ok();
    let text = fs::read_to_string(directory.path().join("log.csv")).unwrap();
    assert!(text.starts_with("pid,") && text.matches("period_start_ns").count() == 1, "{text}");
}

#[test]
fn recording_goes_on_after_a_file_could_not_be_written() {
    let directory = scratch();
    fs::create_dir(directory.path().join("2.pb.gz")).unwrap();
    let run = tool("alloc-sizes").args("--every 30ms --save %n.pb.gz --format csv -o - --");
    let run = run.arg(fixture("periods/rounds")).args("work 10 .pb.gz");
    let report = run.dir(&directory).exits(125);
    assert!(report.stderr.contains("2.pb.gz: cannot write"), "{report:?}");
    assert!(report.stderr.contains("1 period could not be reported or saved"), "{report:?}");
    assert_eq!(report.sums("alloc_size", "n_allocs")["7001"], 30);
}

#[test]
fn perf_reads_a_later_period_by_itself() {
    let Some(perf) = peer("perf") else { return };
    let directory = scratch();
    let run = tool("hitprof").args("-e page-faults/period=1/u --every 40ms --save %n.data");
    let run = run.args("--format csv -o - --").arg(fixture("periods/rounds")).args("work 10 .data");
    let rows = run.dir(&directory).ok().rows();
    let last = rows.iter().rfind(|row| row.text("function") == "touch").unwrap();
    let file = format!("{}.data", last.number("period"));
    let script = perf.args("script -G -F comm,ip,sym -i").arg(file).dir(&directory).ok().stdout;
    let is_touch = |line: &&str| line.contains("rounds") && line.ends_with(" touch");
    assert_eq!(script.lines().filter(is_touch).count() as u64, last.number("hits"), "{script}");
}

fn text(error: std::io::Error) -> String {
    error.to_string()
}
