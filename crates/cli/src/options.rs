//! The flags that every tool has.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::builder::RangedU64ValueParser;
use clap::{Args, ValueEnum};
use proftally_record::Run;

use crate::{Budget, Filter, usage};

/// What to read or record, and where the report goes.
#[derive(Args, Clone, Debug)]
#[command(about = None, long_about = None)]
#[non_exhaustive]
pub struct Options {
    /// Captures to read; several are merged, and "-" is standard input
    #[arg(value_name = "CAPTURE")]
    pub captures: Vec<PathBuf>,
    /// The command to run and record
    #[arg(last = true, conflicts_with = "captures")]
    command: Vec<OsString>,

    /// Write the report there; with a command, %p is its pid and %e its name
    #[arg(short, long, value_name = "FILE", help_heading = "Report")]
    pub output: Option<PathBuf>,
    /// The events to report or record, by perf's names
    #[arg(short, long = "event", value_name = "NAME,...", help_heading = "Report")]
    events: Vec<String>,
    /// The width of the rows of --by time, and of the steps that a saved profile then keeps
    #[arg(long, value_name = "TIME", value_parser = parse_interval, help_heading = "Report")]
    pub interval: Option<u64>,
    /// Compare with an earlier capture, or with the medians of several or of a folder of them
    #[arg(long = "baseline", value_name = "CAPTURE", help_heading = "Compare")]
    pub baselines: Vec<PathBuf>,

    /// The threads and times to keep.
    #[command(flatten)]
    pub filter: Filter,

    /// Keep the recording, unfiltered
    #[arg(long, value_name = "FILE", help_heading = "Recording")]
    pub save: Option<PathBuf>,
    /// Start recording this long after the command, as in 1.5s
    #[arg(long, value_name = "TIME", value_parser = parse_time, help_heading = "Recording")]
    delay: Option<Duration>,
    /// Record this long, then end the command
    #[arg(long, value_name = "TIME", value_parser = parse_time, help_heading = "Recording")]
    duration: Option<Duration>,
    /// Report and save each period of this length while recording goes on; in a path, %n is the
    /// period's number and %t its start
    #[arg(long, value_name = "TIME", value_parser = parse_period, help_heading = "Recording")]
    pub every: Option<Duration>,
    /// Leave the command running when the recording ends
    #[arg(long, help_heading = "Recording")]
    keep_running: bool,
    /// Record running processes
    #[arg(long, value_name = "PID,...", conflicts_with_all = ["captures", "command"])]
    #[arg(value_delimiter = ',', help_heading = "Recording")]
    attach: Vec<u32>,
    /// With --attach, also record the descendants that they already have
    #[arg(long, help_heading = "Recording")]
    tree: bool,
    /// Leave child processes out
    #[arg(long, help_heading = "Recording")]
    no_inherit: bool,
    /// Run the command N times and report medians
    #[arg(long, value_name = "N", help_heading = "Recording")]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    repeat: Option<usize>,
}

impl Options {
    /// Whether a command or a process is recorded, rather than captures read.
    pub fn is_live(&self) -> bool {
        !self.command.is_empty() || !self.attach.is_empty()
    }

    /// Whether the report is of several runs, compared or repeated.
    pub fn has_several_runs(&self) -> bool {
        !self.baselines.is_empty() || self.runs() > 1
    }

    /// The names given to `--event`. A comma within `pmu/a,b/` separates nothing.
    pub fn events(&self) -> Vec<String> {
        let mut in_terms = false;
        let mut is_separator = |c: char| {
            in_terms ^= c == '/';
            c == ',' && !in_terms
        };
        self.events
            .join(",")
            .split(&mut is_separator)
            .filter(|it| !it.is_empty())
            .map(Into::into)
            .collect()
    }

    /// How many times the command is run.
    pub fn runs(&self) -> usize {
        self.repeat.unwrap_or(1)
    }

    /// Whether the program can have done some of its work before the recording starts.
    pub fn starts_late(&self) -> bool {
        !self.attach.is_empty() || self.delay.is_some()
    }

    /// Whether the recording can end while the program still has work to do.
    pub(crate) fn ends_before_the_command(&self) -> bool {
        !self.attach.is_empty() || self.duration.is_some() || self.keep_running
    }

    /// The command's program.
    pub fn program(&self) -> Option<&Path> {
        self.command.first().map(Path::new)
    }

    /// The name of the program or of the attached process.
    pub(crate) fn program_name(&self) -> Option<OsString> {
        if let Some(program) = self.program() {
            return program.file_name().map(OsStr::to_owned);
        }
        let name = fs::read(format!("/proc/{}/comm", self.attach.first()?)).ok()?;
        Path::new(OsStr::from_bytes(name.trim_ascii_end())).file_name().map(OsStr::to_owned)
    }

    /// The command's words, any of which may name a file that it reads.
    pub(crate) fn words(&self) -> impl Iterator<Item = &Path> {
        self.command.iter().map(Path::new)
    }

    pub(crate) fn run(&self) -> Run {
        let mut run = Run::default();
        run.command = self.command.clone();
        run.attach = self.attach.clone();
        run.tree = self.tree;
        run.keep_running = self.keep_running;
        run.delay = self.delay;
        run.duration = self.duration;
        run.no_inherit = self.no_inherit;
        run.events = self.events();
        run.handles_signals = true;
        run
    }

    pub(crate) fn check(&self) -> anyhow::Result<()> {
        if !self.is_live() && self.captures.is_empty() {
            return Err(usage("name a capture to read, or a command after `--`"));
        }
        self.only_live(&[
            ("--save", self.save.is_some()),
            ("--delay", self.delay.is_some()),
            ("--duration", self.duration.is_some()),
            ("--keep-running", self.keep_running),
            ("--no-inherit", self.no_inherit),
            ("--repeat", self.repeat.is_some()),
        ])?;
        self.check_every()?;
        let is_per_run = |path: &PathBuf| path.to_string_lossy().contains("%p");
        if self.tree && self.attach.is_empty() {
            return Err(usage("--tree is for --attach; a command's children are recorded anyway"));
        }
        if self.runs() > 1 && self.keep_running {
            return Err(usage("--repeat needs a command that ends, not --keep-running"));
        }
        if self.runs() > 1 && !self.attach.is_empty() {
            return Err(usage("--repeat needs a command, not --attach"));
        }
        if self.runs() > 1 && !self.save.iter().all(is_per_run) {
            return Err(usage("with --repeat, --save needs a %p in its path to keep each run"));
        }
        if self.has_several_runs() && self.filter.has_ids() {
            return Err(usage("ids differ from run to run; filter by --process or --thread"));
        }
        if self.captures.iter().chain(&self.baselines).filter(|it| it.as_os_str() == "-").count()
            > 1
        {
            return Err(usage("standard input can be read only once"));
        }
        Ok(())
    }

    fn check_every(&self) -> anyhow::Result<()> {
        let why = if self.every.is_none() {
            return Ok(());
        } else if !self.is_live() {
            "--every is for recording a command, after `--`; --by time divides a capture"
        } else if self.has_several_runs() {
            "--every reports one run as it goes, so it takes no --repeat or --baseline; \
             --save its periods, and compare those"
        } else if self.filter.has_window() {
            "--time cannot choose among periods; use --delay and --duration"
        } else {
            return Ok(());
        };
        Err(usage(why))
    }

    /// Refuses those of these flags that were given, unless something is recorded.
    pub(crate) fn only_live(&self, flags: &[(&str, bool)]) -> anyhow::Result<()> {
        match flags.iter().find(|&&(_, is_given)| is_given && !self.is_live()) {
            Some((flag, _)) => Err(usage(format!("{flag} is for recording a command, after `--`"))),
            None => Ok(()),
        }
    }
}

/// The shape of a report that is a table.
#[derive(Args, Clone, Debug)]
#[command(about = None, long_about = None)]
#[non_exhaustive]
pub struct TableOptions {
    /// The report's form [default: by the output's extension, else $PROFTALLY_FORMAT, else text
    /// on a terminal, else classic]
    #[arg(long, help_heading = "Report")]
    pub(crate) format: Option<Format>,
    /// One row for each value of these keys
    #[arg(long, value_name = "KEY,...", value_delimiter = ',', help_heading = "Report")]
    pub by: Vec<String>,
    /// Only the N heaviest rows; 0 is all [default: 25 in text, else all]
    #[arg(long, value_name = "N", help_heading = "Report")]
    pub top: Option<usize>,
    /// Rank the rows by this column
    #[arg(long, value_name = "COLUMN", help_heading = "Report")]
    pub sort: Option<String>,
    /// Exit with 4 when the total grew by more than this since the baseline
    #[arg(long, value_name = "PERCENT", requires = "baselines", value_parser = parse_percent)]
    #[arg(help_heading = "Compare")]
    pub(crate) fail_above: Option<f64>,
    /// Exit with 4 when a column's total, wall_ns or peak_rss_bytes is above a limit such as 64MiB,
    /// or grew by more than one such as +2%; with 5 when noise leaves that open
    #[arg(long = "budget", value_name = "NAME=LIMIT", help_heading = "Compare")]
    pub budgets: Vec<Budget>,
}

/// The form of a report.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
#[non_exhaustive]
pub enum Format {
    /// For a person
    Text,
    /// The original tool's layout
    Classic,
    /// One table, in bytes and nanoseconds
    Csv,
    /// The CSV's rows, with a summary and the warnings
    Json,
    /// For a pull request
    #[value(alias = "md")]
    Markdown,
    /// One page for a browser, which needs nothing else
    Html,
}

/// A time such as `250ms` or `1.5s`. A bare number is seconds.
pub(crate) fn parse_time(text: &str) -> Result<Duration, String> {
    match text.parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).map_err(|error| error.to_string()),
        Err(_) => humantime::parse_duration(text).map_err(|error| error.to_string()),
    }
}

fn parse_period(text: &str) -> Result<Duration, String> {
    const SHORTEST: Duration = Duration::from_millis(10);
    let length = parse_time(text)?;
    if length < SHORTEST { Err("a period must be at least 10ms".into()) } else { Ok(length) }
}

/// In nanoseconds.
fn parse_interval(text: &str) -> Result<u64, String> {
    match u64::try_from(parse_time(text)?.as_nanos()) {
        Ok(width @ 1000..) => Ok(width),
        Ok(_) => Err("it must be 1us or more".into()),
        Err(_) => Err(format!("{text} is too long")),
    }
}

fn parse_percent(text: &str) -> Result<f64, &'static str> {
    let percent = text.trim_end_matches('%').parse::<f64>().ok();
    percent.filter(|it| it.is_finite() && *it >= 0.0).ok_or("expected a percentage, such as 5")
}
