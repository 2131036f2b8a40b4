//! One run of a tool: what it has told the user, and how it will exit.

use std::collections::{HashMap, HashSet};
use std::fmt::Display;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use proftally_capture::CommandCost;
use proftally_page::Page;
use proftally_record::{Recording, Resident};
use proftally_table::{Summary, printable};

use crate::budget::Verdict;
use crate::every::{Periods, gist};
use crate::ranking::Ranking;
use crate::time::TimeRows;
use crate::{Suite, limits};

const ERROR: u8 = 1;
const DAMAGED: u8 = 3;
const OVER_BUDGET: u8 = 4;
const LEFT_OPEN: u8 = 5;
const ERROR_BESIDE_A_COMMAND: u8 = 125;

/// One run of a tool.
#[derive(Default)]
pub struct Session {
    pub(crate) name: String,
    pub(crate) suite: Suite,
    /// Which rows the report shows. Those of several runs are ranked only once they are combined.
    pub(crate) ranking: Ranking,
    /// Errors that are told after the report.
    pub(crate) late_errors: Vec<anyhow::Error>,
    pub(crate) warnings: Vec<String>,
    /// What text says after the report.
    pub(crate) postscript: String,
    /// If the report is in the classic form, a person should hear that there is another.
    pub(crate) owes_hint_on_text: bool,
    /// The page that the next report is written into.
    pub(crate) page: Option<Page>,
    /// Warnings without their file, so that a fact about a format is said once.
    pub(crate) said: HashSet<String>,
    /// Files that no output may replace.
    pub(crate) protected: Vec<PathBuf>,
    pub(crate) outputs: Vec<PathBuf>,
    pub(crate) captures: usize,
    /// The start of the latest capture or recording, on its own clock.
    pub(crate) clock_start: Option<u64>,
    /// The steps of a report by time.
    pub(crate) time_rows: Option<TimeRows>,
    /// Copies of the pipes that are read twice.
    pub(crate) spooled: HashMap<PathBuf, File>,
    is_live: bool,
    /// A script depends on the report, so an interpreter's frames are recorded only on request.
    pub(crate) keeps_native_frames: bool,
    pub(crate) periods: Periods,
    /// The latest recording.
    pub(crate) recording: Option<Recording>,
    /// That of the latest recording or period.
    pub(crate) resident: Option<Resident>,
    pub(crate) is_damaged: bool,
    /// A part of the reported run is missing.
    pub(crate) is_partial: bool,
    pub(crate) is_over_budget: bool,
    /// A budget was set, and too little is known to say that it was kept.
    pub(crate) is_unjudged: bool,
    /// Noise leaves it open whether a budget was kept.
    pub(crate) is_left_open: bool,
    /// `--budget` or `--fail-above` was given.
    pub(crate) has_budget: bool,
    pub(crate) verdicts: Vec<Verdict>,
    /// Why the run may not show what a `--budget` is about.
    pub(crate) unwatched: Option<&'static str>,
    /// That of the latest capture's or recording's command.
    pub(crate) cost: Option<CommandCost>,
    /// The resident size that all the recorded commands stayed within.
    pub(crate) peak_rss_bound: Option<u64>,
}

impl Session {
    pub(crate) fn new(name: String, suite: Suite) -> Self {
        Self { name, suite, ..Self::default() }
    }

    pub(crate) fn set_live(&mut self, is_live: bool) {
        self.is_live = is_live;
        limits::set_failure_status(self.failure_status());
    }

    /// Takes the result of writing a file beside the report. If that failed, the report is still
    /// written, and the tool then ends with the error.
    pub fn fail_after_report(&mut self, written: anyhow::Result<()>) {
        self.late_errors.extend(written.err());
    }

    /// Tells the user, once, something that bears on the report. JSON repeats it.
    pub fn warn(&mut self, warning: impl Into<String>) {
        self.warn_about(None, warning.into());
    }

    /// Warns of each flag that was given in vain, with the reason.
    pub fn warn_of_idle_flags(&mut self, flags: &[(bool, &str, &str)]) {
        for (_, flag, why) in flags.iter().filter(|(is_idle, ..)| *is_idle) {
            self.warn(format!("{flag} does not change this report: {why}"));
        }
    }

    /// Keeps every output from replacing a file that the tool reads.
    pub fn protect(&mut self, input: &Path) {
        if !self.protected.iter().any(|known| known == input) {
            self.protected.push(input.to_owned());
        }
    }

    pub(crate) fn warn_about(&mut self, file: Option<&str>, warning: String) {
        if self.periods.messages.is_some() {
            // Each period's JSON has its own figures, but they make no news.
            if self.said.insert(gist(&warning)) {
                self.say(format_args!("warning: {warning}"));
            }
            if !self.warnings.contains(&warning) {
                self.warnings.push(warning);
            }
        } else if self.said.insert(warning.clone()) {
            let warning = match file {
                Some(file) => format!("{file}: {warning}"),
                None => warning,
            };
            self.say(format_args!("warning: {warning}"));
            self.warnings.push(warning);
        }
    }

    /// Says something that each period would say again with other figures, for the first only.
    pub fn say_once(&mut self, message: &str) {
        let Some(period) = self.period() else { return self.say(message) };
        if self.said.insert(gist(message)) {
            self.say(format_args!("in period {}: {message}", period.number));
        }
    }

    /// Writes a line to standard error. If that is closed, there is nobody to tell.
    pub fn say(&self, message: impl Display) {
        let line = format!("{}: {}\n", self.name, printable(&message.to_string()));
        match &self.periods.messages {
            Some(messages) => messages.say(line),
            None => _ = io::stderr().write_all(line.as_bytes()),
        }
    }

    /// The largest resident size of the latest recording, once that has ended.
    pub fn peak_rss(&self) -> Option<u64> {
        self.recording.as_ref()?.peak_rss
    }

    /// What the largest process had in memory, if the recorder has looked.
    pub fn resident(&self) -> Option<Resident> {
        self.resident
    }

    /// The status of a command that failed.
    pub(crate) fn command_failure(&self) -> Option<u8> {
        self.recording.as_ref()?.status.filter(|&status| status != 0)
    }

    pub(crate) fn was_interrupted(&self) -> bool {
        self.recording.as_ref().is_some_and(|recording| recording.interrupted)
    }

    /// Why a total within its budget does not show that the run kept it.
    pub(crate) fn doubt(&self, may_be_over: bool) -> Option<&'static str> {
        if self.is_partial {
            Some("a part of the run was not recorded")
        } else if self.was_interrupted() {
            Some("the run was interrupted")
        } else if may_be_over {
            Some("what was dropped, was not sampled or is still waiting may exceed it")
        } else {
            None
        }
    }

    /// The exit status after a report.
    pub(crate) fn status(&self) -> u8 {
        if !self.late_errors.is_empty() {
            self.failure_status()
        } else if let Some(status) = self.command_failure() {
            status
        } else if self.is_damaged {
            DAMAGED
        } else if self.is_over_budget {
            OVER_BUDGET
        } else if self.is_unjudged {
            self.failure_status()
        } else if self.is_left_open {
            LEFT_OPEN
        } else {
            0
        }
    }

    /// The exit status after an error.
    pub(crate) fn failure_status(&self) -> u8 {
        if self.is_live { ERROR_BESIDE_A_COMMAND } else { ERROR }
    }

    pub(crate) fn summarize(&self, summary: &mut Summary) {
        summary.set("tool", self.name.as_str());
        summary.set("complete", !self.is_damaged);
        summary.set("partial", self.is_partial);
        summary.set("captures", self.captures as u64);
        summary.set("clock_start_ns", self.clock_start.filter(|_| self.captures <= 1));
        if let Some(rows) = &self.time_rows {
            summary.set("interval_ns", rows.steps.width);
            summary.set("unix_start_ns", rows.wall_start);
        }
        let recording = self.recording.as_ref();
        summary.set("command_status", recording.and_then(|it| it.status).map(u32::from));
        if let Some(&pid) = recording.and_then(|it| it.running_on.first()) {
            summary.set("running_pid", pid as u32);
        }
        summary.set("wall_ns", recording.map(|it| it.wall.as_nanos() as u64));
        summary.set("peak_rss_bytes", self.peak_rss());
        summary.set("user_ns", recording.map(|it| it.user.as_nanos() as u64));
        summary.set("system_ns", recording.map(|it| it.system.as_nanos() as u64));
        if !self.verdicts.is_empty() {
            let is_known = self.is_over_budget || !(self.is_unjudged || self.is_left_open);
            summary.set("over_budget", is_known.then_some(self.is_over_budget));
            summary.set_list("budgets", self.verdicts.iter().map(Verdict::summary));
        }
        if let Some(period) = self.period() {
            for (column, value) in period.facts() {
                summary.set(column.name(), value);
            }
            summary.set("host", host_name().as_str());
        }
    }
}

/// This machine's name, as `uname -n` prints it.
pub(crate) fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}
