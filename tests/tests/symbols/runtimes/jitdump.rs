//! Jitdumps, from a program that uses one address for two functions in turn.

use std::fs;
use std::path::{Path, PathBuf};

use proftally_tests::{Output, Run, fixture, peer, scratch, skip, tool};

use super::{hits_by_line, map_path, record, samples};
use crate::reports::hitprof;

/// Each function has one caller, so a stack shows whether its name is that of the moment.
#[track_caller]
fn assert_named_by_moment(output: &Output) {
    let [first, second] = ["main;run_first;first", "main;run_second;second"]
        .map(|stack| samples(output, &["_start;", stack]));
    assert!(first > 100 && second > 20, "{}", output.stdout);
    assert_eq!(samples(output, &[";first"]), first, "{}", output.stdout);
    assert_eq!(samples(output, &[";second"]), second, "{}", output.stdout);
    assert_eq!(samples(output, &["run_first;[unknown]"]), 0, "{}", output.stdout);
}

fn perf_record(directory: &Path, options: &str, command: impl FnOnce(Run) -> Run) -> Option<()> {
    let perf = peer("perf")?.dir(directory).env("HOME", directory);
    let output =
        command(perf.args("record -qN -o perf.data -e cpu-clock:u -F 1000").args(options)).output();
    if output.status != Some(0) {
        skip("perf cannot record here");
        return None;
    }
    Some(())
}

fn jitdump_in(directory: &Path) -> PathBuf {
    let mut paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    paths.find(|path| path.extension().is_some_and(|it| it == "dump")).unwrap()
}

#[test]
fn a_reused_address_has_the_name_line_and_caller_of_each_moment() {
    let home = scratch();
    let command = |run: Run| run.arg(fixture("runtimes/reuse"));
    let Some(live) = record(home.path(), "--save reuse.data", command) else { return };
    assert_named_by_moment(&live);
    let saved = tool("pprof-write").dir(&home).args("--format folded reuse.data").ok();
    assert_eq!(saved.stdout, live.stdout);
    let lines = hits_by_line(&hitprof(home.path(), "--by line reuse.data").ok());
    assert!(lines["first made.up:11"] > 100 && lines["second made.up:21"] > 20, "{lines:?}");
}

#[test]
fn periods_keep_the_moments() {
    let home = scratch();
    let command = |run: Run| run.arg(fixture("runtimes/reuse"));
    let run = tool("pprof-write").dir(&home).args("-e cpu-clock:u --every 100ms -o %n.folded --");
    if command(run).ok().stderr.contains("sampled by CPU timers") {
        return skip("perf events are not allowed here");
    }
    let periods =
        (1..).map_while(|n| fs::read_to_string(home.path().join(format!("{n}.folded"))).ok());
    assert_named_by_moment(&Output { status: None, stdout: periods.collect(), stderr: "".into() });
}

#[test]
fn a_jitdump_that_is_written_only_at_the_end_names_each_moment_too() {
    let home = scratch();
    let command = |run: Run| run.arg(fixture("runtimes/reuse")).arg("buffered");
    let Some(live) = record(home.path(), "--save reuse.data", command) else { return };
    fs::remove_file(map_path(&live)).unwrap();
    // A saved recording is read with the whole jitdump at hand.
    let saved = tool("pprof-write").dir(&home).args("--format folded reuse.data").ok();
    for name in ["first", "second"] {
        assert!(samples(&saved, &[name]) > 20, "{}", saved.stdout);
        assert_eq!(samples(&live, &[name]), samples(&saved, &[name]), "{}", live.stdout);
    }
}

#[test]
fn names_and_lines_agree_with_perf_inject() {
    const SCRIPT: &str = "function fib(n) {\n return n < 2 ? n : fib(n - 1) + fib(n - 2)\n}
        while (process.cpuUsage().user < 300000) fib(25)";
    let home = scratch();
    let home = home.path();
    let command = |run: Run| run.arg(fixture("runtimes/reuse"));
    let Some(()) = perf_record(home, "-k mono", command) else { return };
    let perf = peer("perf").unwrap().dir(home).env("HOME", home);
    perf.args("inject --jit -i perf.data -o injected.data").ok();
    let [direct, injected] = ["perf.data", "injected.data"].map(|capture| {
        let hits = hitprof(home, capture).ok().sums("function", "hits");
        (hits["first"], hits["second"])
    });
    assert_eq!(direct, injected);

    // V8 shifts the addresses of its lines, and node 20 garbles their paths.
    let Some(_) = peer("node") else { return };
    fs::write(home.join("fib.js"), SCRIPT).unwrap();
    let Some(()) = perf_record(home, "-k mono", |run| run.args("node --perf-prof fib.js")) else {
        return;
    };
    let output = hitprof(home, "--by line perf.data").ok();
    let rows = output.rows();
    let optimised = rows.iter().filter(|row| row.text("function").contains("*fib "));
    let lines: Vec<_> = optimised.map(|row| row.text("line")).collect();
    assert!(
        lines.contains(&"2") && lines.iter().all(|line| ["1", "2", "3"].contains(line)),
        "{output:?}"
    );
}

#[test]
fn what_is_wrong_with_a_jitdump_is_said() {
    let home = scratch();
    let home = home.path();
    let Some(()) = perf_record(home, "", |run| run.arg(fixture("runtimes/reuse"))) else { return };
    let said = || hitprof(home, "perf.data").ok().stderr;
    assert!(said().contains("record with `perf record -k mono`"), "{}", said());

    let path = jitdump_in(home);
    let bytes = fs::read(&path).unwrap();
    let mut without_size = bytes.clone();
    without_size[44..48].fill(0);
    for (contents, complaint) in [
        (&bytes[..bytes.len() - 1], ".dump: it is cut short"),
        (&without_size[..], ".dump: it is damaged at offset 40"),
        (&bytes[1..], ".dump: it is not a jitdump file"),
    ] {
        fs::write(&path, contents).unwrap();
        assert!(said().contains(complaint), "{}", said());
    }
    fs::remove_file(&path).unwrap();
    assert!(said().contains(".dump was not found"), "{}", said());
}
