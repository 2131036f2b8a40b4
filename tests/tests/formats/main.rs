//! The formats that other profilers share, against their real writers and readers.

mod callgrind;
mod converter;
mod json;
mod merging;
mod perf_script;
mod producers;
mod round_trip;
mod viewers;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use proftally_tests::{Run, peer, skip, tool};

type Sums = BTreeMap<String, u64>;

/// A tool's report on a capture: a column's sums for each value of a key column.
fn sums(name: &str, capture: &Path, options: &str, key: &str, value: &str) -> Sums {
    let mut sums = tool(name).arg(capture).args("--format csv").args(options).ok().sums(key, value);
    sums.retain(|_, sum| *sum > 0);
    sums
}

/// The sum of a column in a tool's default report.
fn total(name: &str, capture: &Path, column: &str) -> u64 {
    let rows = tool(name).arg(capture).args("--format csv").ok().rows();
    rows.iter().map(|row| row.number(column)).sum()
}

/// Converts captures into the file `name` beside the first.
fn convert(captures: &[&Path], options: &str, name: &str) -> PathBuf {
    let output = captures[0].with_file_name(name);
    let run = captures.iter().fold(tool("pprof-write"), Run::arg);
    run.args(options).arg("-o").arg(&output).ok();
    output
}

fn go_pprof() -> Option<Run> {
    Some(peer("go")?.args("tool pprof"))
}

/// What `pprof -top` prints.
#[derive(Debug, Default)]
struct Top {
    total: u64,
    flat: Sums,
    cumulative: Sums,
}

impl Top {
    /// Go's pprof on one sample type, in its base unit.
    fn of(files: &[&Path], sample_type: &str, options: &str) -> Option<Self> {
        let unit = if sample_type.ends_with("space") { "B" } else { "ns" };
        let run = go_pprof()?.args("-top -noinlines -nodefraction=0").args(options);
        let run = run.args(&format!("-sample_index={sample_type} -unit={unit}"));
        Some(Self::parse(&files.iter().fold(run, Run::arg).ok().stdout))
    }

    /// Rows are `FLAT FLAT% SUM% CUMULATIVE CUMULATIVE% NAME`, in both pprofs.
    fn parse(report: &str) -> Self {
        let number = |cell: &str| cell.trim_end_matches(char::is_alphabetic).parse::<u64>().ok();
        let mut top = Self::default();
        for line in report.lines() {
            let cells: Vec<_> = line.split_whitespace().collect();
            if let [flat, _, _, cumulative, _, name @ ..] = &cells[..]
                && let (Some(flat), Some(cumulative)) = (number(flat), number(cumulative))
            {
                top.total += flat;
                if flat > 0 {
                    *top.flat.entry(name.join(" ")).or_default() += flat;
                }
                top.cumulative.insert(name.join(" "), cumulative);
            }
        }
        top
    }
}

/// Leaves out the addresses without a name, which each viewer spells in its own way.
fn named(mut sums: Sums) -> Sums {
    sums.retain(|name, _| !name.starts_with(['[', '<']) && !name.starts_with("0x"));
    sums
}

/// Samples a program with perf, into `name` in `directory`.
fn perf_record(directory: &Path, name: &str, options: &str, program: &Path) -> Option<PathBuf> {
    let capture = directory.join(name);
    let record = peer("perf")?.args("record -q -N --no-bpf-event --user-callchains -c 500000");
    let output = record.args(options).arg("-o").arg(&capture).arg(program).arg("100").output();
    if output.status != Some(0) {
        skip(&format!("perf cannot record {options} here"));
        return None;
    }
    Some(capture)
}

/// Runs a program under heaptrack, and returns the file that it wrote into `directory`.
fn heaptrack(directory: &Path, name: &str, command: &[&str]) -> Option<PathBuf> {
    let run = peer("heaptrack")?.env("PYTHONMALLOC", "malloc").arg("-o").arg(directory.join(name));
    command.iter().fold(run, Run::arg).ok();
    let names = ["zst", "gz"].map(|extension| directory.join(format!("{name}.{extension}")));
    Some(names.into_iter().find(|file| file.exists()).expect("heaptrack wrote a file"))
}
