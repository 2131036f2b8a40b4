//! The periods' reports, and their saved files, add up to what the fixture `rounds` is known to do.

use std::fs;

use proftally_tests::{Output, Row, Run, fixture, scratch, tool, tool_path};
use serde_json::Value;
use tempfile::TempDir;

use crate::numbered;

const ROUNDS: u64 = 10;
const FAULTS: &str = "-e page-faults/period=1/u";

/// A recording in periods, with its report in CSV.
struct Periods {
    name: &'static str,
    ending: &'static str,
    directory: TempDir,
    report: Output,
}

impl Periods {
    fn of_work(name: &'static str, options: &str, ending: &'static str) -> Self {
        Self::record(name, options, ending, &format!("$TOOL -- $ROUNDS work {ROUNDS} {ending}"))
    }

    fn of_attached_work(name: &'static str, options: &str, ending: &'static str) -> Self {
        let script = format!(
            "$ROUNDS work {ROUNDS} {ending} &
             until [ /proc/$!/exe -ef $ROUNDS ]; do sleep 0.01; done
             $TOOL --attach $!"
        );
        Self::record(name, options, ending, &script)
    }

    fn record(name: &'static str, options: &str, ending: &'static str, script: &str) -> Self {
        let directory = scratch();
        let program = tool_path(name);
        let common = format!("--every 40ms --save %n{ending} --format csv -o -");
        let shell = Run::new("sh").arg("-c").arg(script).dir(&directory);
        let shell = shell.env("TOOL", format!("{} {common} {options}", program.display()));
        let report = shell.env("ROUNDS", fixture("periods/rounds")).ok();
        Self { name, ending, directory, report }
    }

    /// The report of all the saved files together.
    fn merged(&self, options: &str) -> Output {
        let files = numbered(self.directory.path(), self.ending);
        files.iter().fold(tool(self.name).args("--format csv").args(options), Run::arg).ok()
    }

    /// The rows that have this key, of which several periods must have some.
    #[track_caller]
    fn rows(&self, key: &str, value: &str) -> Vec<Row> {
        let rows: Vec<Row> =
            self.report.rows().into_iter().filter(|row| row.text(key) == value).collect();
        let periods = [rows.first(), rows.last()].map(|row| row.map(|it| it.number("period")));
        assert!(periods[0] < periods[1], "{:?}", self.report);
        rows
    }

    /// Checks a sum in the periods' reports, and in the report of their files.
    #[track_caller]
    fn assert_sum(&self, options: &str, (key, value): (&str, &str), column: &str, known: u64) {
        assert_eq!(sum(&self.rows(key, value), column), known, "{:?}", self.report);
        assert_eq!(self.merged(options).sums(key, column)[value], known);
    }
}

fn sum(rows: &[Row], column: &str) -> u64 {
    rows.iter().map(|row| row.number(column)).sum()
}

#[test]
fn every_sample_is_in_one_period() {
    for ending in [".pb.gz", ".data"] {
        let periods = Periods::of_work("hitprof", FAULTS, ending);
        periods.assert_sum("", ("function", "touch"), "hits", 50 * ROUNDS);
    }
}

#[test]
fn every_sample_of_an_attached_process_is_in_one_period() {
    let periods = Periods::of_attached_work("hitprof", FAULTS, ".data");
    periods.assert_sum("", ("function", "touch"), "hits", 50 * ROUNDS);
}

#[test]
fn children_that_come_and_go_are_counted_once() {
    let forks = "$TOOL -- sh -c '$ROUNDS forks 30; sleep 0.2; $ROUNDS forks 30'";
    // With stack dumps, the kernel would drop samples of such a burst on a busy machine.
    let samples = Periods::record("hitprof", &format!("{FAULTS} --no-stacks"), ".data", forks);
    assert_eq!(samples.report.sums("function", "hits")["touch"], 50 * 60);
    assert_eq!(samples.merged("").sums("function", "hits")["touch"], 50 * 60);
    let blocks = Periods::record("alloc-sizes", "", ".pb.gz", forks);
    assert_eq!(blocks.report.sums("alloc_size", "n_allocs")["7003"], 5 * 60);
    assert_eq!(blocks.merged("").sums("alloc_size", "n_allocs")["7003"], 5 * 60);
}

#[test]
fn a_child_that_came_and_went_leaks_in_one_period_only() {
    let directory = scratch();
    // The child runs just after the end of a period, and so not at that of the next.
    let script = "$ROUNDS work 0 .pb.gz; $ROUNDS forks 1; $ROUNDS work 0 .pb.gz";
    let run = tool("alloc-sizes").args("--frees --every 400ms --save %n.pb.gz --format csv -o -");
    let run = run.args("-- sh -c").arg(script).env("ROUNDS", fixture("periods/rounds"));
    let report = run.dir(&directory).ok();
    let rows = report.rows();
    let kept = rows.iter().filter(|row| row.text("alloc_size") == "7001");
    let leaked: u64 = kept.map(|row| row.number("leaked_bytes")).sum();
    assert_eq!(leaked, 3 * 7001, "{report:?}");
}

#[test]
fn folded_stacks_of_all_periods_add_up_in_one_file() {
    let directory = scratch();
    let run = tool("pprof-write").args("--every 40ms --save %n.pb.gz -o all.folded").args(FAULTS);
    let run = run.arg("--").arg(fixture("periods/rounds")).args("work 10 .pb.gz");
    run.dir(&directory).ok();
    let folded = fs::read_to_string(directory.path().join("all.folded")).unwrap();
    let counts = folded.lines().filter_map(|line| line.split_once(";one_round;touch "));
    let counts: Vec<u64> = counts.map(|(_, count)| count.parse().unwrap()).collect();
    assert!(counts.len() > 1 && counts.iter().sum::<u64>() == 500, "{folded}");
}

#[test]
fn allocations_add_up_and_live_bytes_carry_over() {
    let periods = Periods::of_work("alloc-sizes", "--frees", ".pb.gz");
    periods.assert_sum("", ("alloc_size", "7001"), "n_allocs", 3 * ROUNDS);
    periods.assert_sum("", ("alloc_size", "7003"), "total_alloc", 5 * ROUNDS * 7003);

    let kept = periods.rows("alloc_size", "7001");
    let live: Vec<u64> = kept.iter().map(|row| row.number("leaked_bytes")).collect();
    assert!(live.contains(&(15 * 7001)) && live.contains(&(30 * 7001)), "{live:?}");
    assert_eq!(live.last(), Some(&(2 * 7001)));
    let merged = periods.merged("--frees");
    assert!(merged.rows().iter().all(|row| row.text("leaked_bytes").is_empty()), "{merged:?}");
    assert!(merged.stderr.contains("periods were merged"), "{merged:?}");
}

#[test]
fn live_bytes_of_two_periods_are_not_added_in_a_later_stage_either() {
    let hosts = [(); 2].map(|()| Periods::of_work("alloc-sizes", "--frees", ".pb.gz"));
    let directory = scratch();
    for file in ["3.pb.gz", "4.pb.gz"] {
        let inputs = hosts.iter().map(|host| host.directory.path().join(file));
        inputs.fold(tool("pprof-write").arg("-o").arg(file), Run::arg).dir(&directory).ok();
    }
    let has_live_bytes = |files: &str| {
        let report = tool("alloc-sizes").args("--frees --format csv").args(files).dir(&directory);
        !report.ok().rows()[0].text("leaked_bytes").is_empty()
    };
    assert!(has_live_bytes("4.pb.gz") && !has_live_bytes("3.pb.gz 4.pb.gz"));
}

#[test]
fn every_wait_is_in_one_period() {
    let options = "--by object";
    let periods = Periods::of_work("contention", options, ".pb.gz");
    periods.assert_sum(options, ("object", "gate"), "waits", ROUNDS);
    let waited = sum(&periods.rows("object", "gate"), "wait_ns");
    assert!(waited > ROUNDS * 15_000_000, "{waited}");
    assert_eq!(periods.merged(options).sums("object", "wait_ns")["gate"], waited);
}

#[test]
fn a_long_wait_is_open_until_the_period_in_which_it_ends() {
    let periods =
        Periods::record("contention", "--by object", ".pb.gz", "$TOOL -- $ROUNDS hold 900");
    let rows = periods.rows("object", "gate");
    let (last, earlier) = rows.split_last().unwrap();
    let counts = |row: &Row| (row.number("waits"), row.number("open_waits"));
    assert!(earlier.iter().all(|row| counts(row) == (0, 1)), "{rows:?}");
    // The first thread holds the lock and joins this one, but the wait has a timeout.
    assert!(!periods.report.stderr.contains("deadlock"), "{:?}", periods.report);
    assert!(counts(last) == (1, 0) && last.number("wait_ns") > 850_000_000, "{rows:?}");
    let merged = periods.merged("--by object");
    assert!(merged.rows().iter().all(|row| row.text("open_waits").is_empty()), "{merged:?}");
    assert!(!merged.stderr.contains("still open at the end"), "{merged:?}");
    assert!(merged.stderr.contains("only the last of them"), "{merged:?}");
}

#[test]
fn time_outside_the_waits_is_in_one_period() {
    for mode in ["", "--outside"] {
        let directory = scratch();
        let run = tool("contention").args(mode).args("--every 50ms --save %n.pb.gz --format json");
        let report = run.args("-o - -- sleep 0.4").dir(&directory).ok();
        assert_eq!(report.stderr.matches("in sleeps, I/O").count(), 1, "{report:?}");
        let unseen = |report: &Value| report["summary"]["unseen_blocked_ns"].as_u64().unwrap_or(0);
        let periods = report.stdout.lines().map(|line| serde_json::from_str(line).unwrap());
        let sum: u64 = periods.map(|period| unseen(&period)).sum();
        let files = numbered(directory.path(), ".pb.gz");
        let merged = files.iter().fold(tool("contention").args("--format json"), Run::arg);
        let merged = merged.ok().json();
        assert_eq!(unseen(&merged), sum, "{mode}");
        let elapsed = merged["summary"]["elapsed_ns"].as_u64().unwrap();
        assert!((200_000_000..=elapsed).contains(&sum), "{mode}: {sum} in {elapsed}");
    }
}

#[test]
fn a_sleep_seen_from_outside_is_divided_by_wall_but_is_one_wait() {
    let script = "$TOOL -- $ROUNDS hold 400";
    let waits = Periods::record("contention", "--outside --by object", ".pb.gz", script);
    waits.assert_sum("--by object", ("object", "gate"), "waits", 1);
    assert!(sum(&waits.rows("object", "gate"), "wait_ns") > 350_000_000, "{:?}", waits.report);

    let wall = Periods::record("hitprof", "--wall --by thread", ".pb.gz", script);
    assert_eq!(wall.merged("--by thread").sums("tid", "weight"), wall.report.sums("tid", "weight"));
    let rows = wall.report.rows();
    let first_thread = wall.rows("tid", rows[0].text("pid"));
    for row in &first_thread[1..first_thread.len() - 1] {
        let length = row.number("period_end_ns") - row.number("period_start_ns");
        assert!(row.number("weight").abs_diff(length) <= length / 20, "{:?}", wall.report);
    }
}

#[test]
fn each_threads_count_adds_up() {
    let events = "-e page-faults:u";
    for periods in [
        Periods::of_work("read-values", events, ".data"),
        Periods::of_work("read-values", &format!("{events} --no-ptrace"), ".data"),
        Periods::of_attached_work("read-values", events, ".data"),
    ] {
        let rows = periods.report.rows();
        let worker = rows.iter().find(|row| row.text("tid") != row.text("pid"));
        let worker = worker.expect("a second thread").text("tid");
        let faults = sum(&periods.rows("tid", worker), "value");
        // The rest are the first touches of its stack, its heap and libc's code.
        assert!((50 * ROUNDS..50 * ROUNDS + 150).contains(&faults), "{:?}", periods.report);
        let merged = periods.merged("");
        assert_eq!(merged.sums("tid", "value"), periods.report.sums("tid", "value"));
        assert_eq!(merged.rows().len(), 2, "{merged:?}");
    }
}
