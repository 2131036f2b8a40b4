//! What the tools, and Go's pprof, report of a capture that a test wrote.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use proftally_tests::{Output, Run, peer, scratch, tool};
use tempfile::TempDir;

pub(crate) type Sums = BTreeMap<String, u64>;

pub(crate) fn sums<const N: usize>(pairs: [(&str, u64); N]) -> Sums {
    pairs.into_iter().map(|(key, sum)| (key.into(), sum)).collect()
}

/// A capture in a file.
pub(crate) struct Capture {
    _directory: TempDir,
    pub(crate) path: PathBuf,
}

impl Capture {
    pub(crate) fn of(bytes: impl AsRef<[u8]>) -> Self {
        let directory = scratch();
        let path = directory.path().join("capture");
        fs::write(&path, bytes).unwrap();
        Self { _directory: directory, path }
    }

    /// `command` is a tool and its options.
    pub(crate) fn run(&self, command: &str) -> Run {
        let (name, options) = command.split_once(' ').unwrap_or((command, ""));
        tool(name).args(options).arg(&self.path)
    }

    #[track_caller]
    pub(crate) fn csv(&self, command: &str) -> Output {
        self.run(command).args("--format csv").ok()
    }

    /// The sums of these columns over all rows.
    #[track_caller]
    pub(crate) fn totals(&self, command: &str, columns: [&str; 2]) -> [u64; 2] {
        let rows = self.csv(command).rows();
        columns.map(|column| rows.iter().map(|row| row.number(column)).sum())
    }

    #[track_caller]
    pub(crate) fn refusal(&self, command: &str) -> String {
        self.run(command).exits(1).stderr
    }

    /// The flat values that `go tool pprof -top` shows for a sample type, in `unit`.
    pub(crate) fn pprof_top(&self, sample_type: &str, unit: &str) -> Option<Sums> {
        let pprof = peer("go")?.args("tool pprof -top -nodefraction=0 -symbolize=none");
        let pprof = pprof.args(&format!("-sample_index={sample_type} -unit={unit}"));
        let mut flat = Sums::new();
        for line in pprof.arg(&self.path).ok().stdout.lines() {
            if let [value, _, _, _, _, name, ..] = line.split_whitespace().collect::<Vec<_>>()[..]
                && let Ok(value @ 1..) = value.trim_end_matches(char::is_alphabetic).parse::<u64>()
            {
                *flat.entry(name.into()).or_default() += value;
            }
        }
        Some(flat)
    }
}

/// A column's sums by function or by site, without the zeros.
pub(crate) fn by(key: &str, column: &str, output: &Output) -> Sums {
    let mut sums = output.sums(key, column);
    sums.retain(|_, sum| *sum > 0);
    sums
}
