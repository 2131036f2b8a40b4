//! Files that perf records here and now, against what it reports on them.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use proftally_tests::{Output, Run, fixture, peer, scratch, skip, tool};

/// Runs `perf record`, or skips where this user or machine may not. Also returns the output.
pub(crate) fn record(
    options: &str,
    program: &Path,
    arguments: &str,
    directory: &Path,
) -> Option<(PathBuf, Output)> {
    let capture = directory.join("perf.data");
    // Some kernels refuse an ordinary user any call chain that could hold kernel frames.
    let perf = peer("perf")?.args("record -N --user-callchains -o").arg(&capture).args(options);
    let output = perf.arg("--").arg(program).args(arguments).output();
    if output.status != Some(0) {
        skip(&format!("perf cannot record {options} here"));
        return None;
    }
    Some((capture, output))
}

pub(crate) fn record_split(options: &str, directory: &Path) -> Option<PathBuf> {
    record(options, &fixture("cpu/split-fp"), "60", directory).map(|(capture, _)| capture)
}

/// The hits of each of the fixture's own functions, and of all others together.
pub(crate) fn hits(hitprof: Run, status: i32) -> BTreeMap<String, u64> {
    fold_others(hitprof.args("--format csv").exits(status).sums("function", "hits"))
}

pub(crate) fn perf_hits(capture: &Path) -> BTreeMap<String, u64> {
    let options = "report --stdio -q --no-children --no-group -g none -F sample,sym -i";
    let report = peer("perf").unwrap().args(options).arg(capture).ok().stdout;
    let hits = fold_others(report.lines().filter_map(|line| {
        let words: Vec<_> = line.split_whitespace().collect();
        Some((words.get(2)?.to_string(), words[0].parse().ok()?))
    }));
    assert!(hits["sixty"] > 0);
    hits
}

fn fold_others(hits: impl IntoIterator<Item = (String, u64)>) -> BTreeMap<String, u64> {
    let mut folded = BTreeMap::new();
    for (name, count) in hits.into_iter().filter(|(_, count)| *count > 0) {
        let is_own = ["sixty", "thirty", "ten"].contains(&name.as_str());
        *folded.entry(if is_own { name } else { "others".into() }).or_default() += count;
    }
    folded
}

#[test]
fn hits_equal_perf_report_in_each_mode() {
    let modes = [
        "-e cpu-clock",
        "-e cpu-clock -g -z",
        "-e cpu-clock --call-graph dwarf,1024 -d -T --sample-cpu",
        "-e cpu-clock --threads",
        "-e cpu-clock --threads -z -g",
        "-e cpu-clock --overwrite",
        "-e cpu-clock --buildid-mmap -k monotonic",
        "-e cpu-clock,page-faults -c 200000",
        "-e {cpu-clock,page-faults}:S",
    ];
    for options in modes {
        let directory = scratch();
        let Some(capture) = record_split(options, directory.path()) else { continue };
        assert_eq!(hits(tool("hitprof").arg(&capture), 0), perf_hits(&capture), "{options}");
    }
}

#[test]
fn pipe_mode_equals_perf_report() {
    let directory = scratch();
    let capture = directory.path().join("perf.data");
    let Some(_) = record_split("-e cpu-clock", directory.path()) else { return };
    let script = r#"perf record -qN -e cpu-clock -o - -- "$0" 60 | tee "$1" | "$2" --format csv -"#;
    let shell = Run::new("sh").arg("-c").arg(script).arg(fixture("cpu/split-fp")).arg(&capture);
    let report = shell.arg(proftally_tests::tool_path("hitprof")).ok();
    assert_eq!(fold_others(report.sums("function", "hits")), perf_hits(&capture));
}

#[test]
fn a_killed_recording_reports_what_it_wrote() {
    let directory = scratch();
    let Some(whole) = record_split("-e cpu-clock", directory.path()) else { return };
    fs::remove_file(&whole).unwrap();
    // The command waits until perf has written some samples, and then kills it.
    let script = r#"while [ "$(wc -c < "$1")" -lt 30000 ]; do "$0" 30; done; kill -KILL $PPID"#;
    let perf = peer("perf").unwrap().args("record -q -m 2 -e cpu-clock -o").arg(&whole);
    perf.args("-- sh -c").arg(script).arg(fixture("cpu/split-fp")).arg(&whole).output();

    let report = tool("hitprof").args("--format csv").arg(&whole).exits(3);
    assert!(report.stderr.contains("never finished") || report.stderr.contains("cut short"));
    assert!(report.sums("function", "hits")["sixty"] > 0);
    assert!(report.rows()[0].text("event").starts_with("cpu-clock"));
}

#[test]
fn a_file_cut_in_its_descriptions_keeps_every_sample() {
    let directory = scratch();
    let Some(capture) = record_split("-e cpu-clock -g", directory.path()) else { return };
    let (expected, bytes) = (perf_hits(&capture), fs::read(&capture).unwrap());
    fs::write(&capture, &bytes[..bytes.len() - 100]).unwrap();
    assert_eq!(hits(tool("hitprof").arg(&capture), 3), expected);

    for length in [20, 200, bytes.len() / 2] {
        fs::write(&capture, &bytes[..length]).unwrap();
        let message = tool("hitprof").arg(&capture).exits(3).stderr;
        assert!(message.contains("perf.data") && message.contains("offset"), "{message}");
    }
}

#[test]
fn a_directory_must_be_whole() {
    let directory = scratch();
    let message = tool("hitprof").arg(directory.path()).exits(1).stderr;
    assert!(message.contains("not one that perf recorded"), "{message}");

    let Some(capture) = record_split("-e cpu-clock --threads", directory.path()) else { return };
    let message = tool("hitprof").arg(capture.join("data")).exits(1).stderr;
    assert!(message.contains("give the directory"), "{message}");
    fs::rename(capture.join("data.0"), capture.join("data.9999")).unwrap();
    assert!(tool("hitprof").arg(&capture).exits(3).stderr.contains("data.0 is missing"));
}

#[test]
fn every_tool_that_takes_samples_reads_them() {
    let directory = scratch();
    let Some(capture) = record_split("-e cpu-clock -c 250000 -g", directory.path()) else { return };
    let total: u64 = perf_hits(&capture).values().sum();
    let estimates = tool("read-values").args("--format csv").arg(&capture).ok();
    assert_eq!(estimates.sums("event", "value").values().sum::<u64>(), total * 250_000);

    let profile = directory.path().join("cpu.pb.gz");
    tool("pprof-write").arg("-o").arg(&profile).arg(&capture).ok();
    assert_eq!(hits(tool("hitprof").arg(profile), 0), perf_hits(&capture));
}

#[test]
fn counters_in_samples_and_from_perf_stat_are_not_added_twice() {
    let directory = scratch();
    let Some(capture) = record_split("-e {cpu-clock,page-faults}:S", directory.path()) else {
        return;
    };
    let script = peer("perf").unwrap().args("script -F period,event -i").arg(&capture).ok().stdout;
    let mut periods = BTreeMap::new();
    for (period, event) in script.lines().filter_map(|line| line.trim().split_once(' ')) {
        let event = event.trim().trim_end_matches(':').to_owned();
        *periods.entry(event).or_default() += period.parse::<u64>().unwrap();
    }
    let ours =
        || tool("read-values").args("--format csv").arg(&capture).ok().sums("event", "value");
    assert_eq!(ours(), periods);

    let stat = peer("perf").unwrap().args("stat record -x , -I 20 -e page-faults -o").arg(&capture);
    stat.arg(fixture("cpu/split-fp")).arg("100").ok();
    let report = peer("perf").unwrap().args("stat -x , report -i").arg(&capture).ok().stderr;
    let intervals = report.lines().filter_map(|line| line.split(',').nth(1)?.parse::<u64>().ok());
    assert_eq!(ours().into_values().collect::<Vec<_>>(), [intervals.sum::<u64>()]);
}
