//! Runs a program under a time limit and reads its answer.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::Path;
use std::process::{Command, Stdio};

/// A command line under construction.
#[derive(Debug)]
pub struct Run(Command);

impl Run {
    /// `program`, ended after two minutes so that a hang fails the test. No signal is ignored in it,
    /// however the tests were started.
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        let mut command = Command::new("env");
        command.args(["--default-signal", "timeout", "--kill-after=5", "120"]).arg(program);
        command.env("DEBUGINFOD_URLS", "").env_remove("PROFTALLY_FORMAT").stdin(Stdio::null());
        Self(command)
    }

    /// Adds one argument.
    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.0.arg(argument);
        self
    }

    /// Adds the arguments in `words`, which blanks separate.
    pub fn args(mut self, words: &str) -> Self {
        self.0.args(words.split_whitespace());
        self
    }

    /// Sets an environment variable.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.0.env(name, value);
        self
    }

    /// Sets the working directory.
    pub fn dir(mut self, directory: impl AsRef<Path>) -> Self {
        self.0.current_dir(directory);
        self
    }

    /// Sets standard input.
    pub fn stdin(mut self, input: impl Into<Stdio>) -> Self {
        self.0.stdin(input);
        self
    }

    /// Runs it, however it ends.
    pub fn output(mut self) -> Output {
        let output = self.0.output().expect("`timeout` starts");
        Output {
            status: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }

    /// Runs it and asserts the exit status.
    #[track_caller]
    pub fn exits(self, status: i32) -> Output {
        let command = format!("{:?}", self.0);
        let output = self.output();
        assert_eq!(output.status, Some(status), "{command}\n{}", output.stderr);
        output
    }

    /// Runs it and asserts success.
    #[track_caller]
    pub fn ok(self) -> Output {
        self.exits(0)
    }
}

/// How a program ended.
#[derive(Debug)]
pub struct Output {
    /// The exit status; `None` after a signal.
    pub status: Option<i32>,
    /// Standard output.
    pub stdout: String,
    /// Standard error.
    pub stderr: String,
}

impl Output {
    /// Standard output as CSV with a header.
    pub fn rows(&self) -> Vec<Row> {
        let mut reader = csv::Reader::from_reader(self.stdout.as_bytes());
        reader.deserialize().map(|row| Row(row.expect("valid CSV"))).collect()
    }

    /// The sum of a CSV column for each value of another.
    pub fn sums(&self, key: &str, value: &str) -> BTreeMap<String, u64> {
        let mut sums = BTreeMap::new();
        for row in self.rows() {
            *sums.entry(row.text(key).to_owned()).or_default() += row.number(value);
        }
        sums
    }

    /// Standard output as JSON.
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).expect("valid JSON")
    }
}

/// One CSV row.
#[derive(Debug, PartialEq, Eq)]
pub struct Row(BTreeMap<String, String>);

impl Row {
    /// A cell.
    #[track_caller]
    pub fn text(&self, column: &str) -> &str {
        self.0.get(column).unwrap_or_else(|| panic!("no column {column} in {self:?}"))
    }

    /// A cell that holds a whole number, which may be negative.
    #[track_caller]
    pub fn signed(&self, column: &str) -> i64 {
        self.text(column).parse().unwrap_or_else(|_| panic!("{column} is no number in {self:?}"))
    }

    /// A cell that holds a whole number.
    #[track_caller]
    pub fn number(&self, column: &str) -> u64 {
        self.text(column).parse().unwrap_or_else(|_| panic!("{column} is no number in {self:?}"))
    }
}
