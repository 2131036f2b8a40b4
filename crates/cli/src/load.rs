//! Gets a tool its data, from captures or from a command.

use std::env;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use proftally_capture::{self as capture, Kind, Needs, Outcome, Sink};
use proftally_record::{Recording, Run};
use proftally_table::Content;

use crate::progress::while_showing;
use crate::rewind::Input;
use crate::{Options, Output, Session};

/// How a tool reduces events to its data.
pub trait Loader {
    /// What one run, or several merged captures, come to.
    type Data;

    /// Reads and merges captures, each through [`Session::read`].
    fn read(&self, captures: &[PathBuf], session: &mut Session) -> anyhow::Result<Self::Data>;

    /// Records one run, saves it if asked, and passes it to [`Session::recorded`].
    fn record(
        &self,
        run: Run,
        save: Option<&Output>,
        session: &mut Session,
    ) -> anyhow::Result<Self::Data>;
}

/// The data to report, and the data to compare it with.
#[non_exhaustive]
pub struct Runs<Data> {
    /// One for each run of the command, or one for all the captures. Never empty.
    pub current: Vec<Data>,
    /// One for each `--baseline`.
    pub baselines: Vec<Data>,
}

impl Session {
    /// Reads the baselines, and then reads the captures or records the command.
    pub fn load<L: Loader>(
        &mut self,
        options: &Options,
        loader: &L,
    ) -> anyhow::Result<Runs<L::Data>> {
        options.check()?;
        self.is_live = options.is_live();
        let save = options.save.as_ref().map(|path| self.output(path, options)).transpose()?;
        let baselines = options.baselines.chunks(1).map(|baseline| loader.read(baseline, self));
        let mut runs =
            Runs { current: Vec::new(), baselines: baselines.collect::<Result<_, _>>()? };
        // A baseline that is too low only makes a budget stricter.
        self.is_partial = false;
        self.captures = options.captures.len();
        if !options.is_live() {
            runs.current.push(loader.read(&options.captures, self)?);
        }
        let input = Input::here();
        while options.is_live() && runs.current.len() < options.runs() {
            if !runs.current.is_empty() {
                input.rewind().into_iter().for_each(|warning| self.warn(warning));
            }
            let mut run = options.run();
            run.output_to_stderr = self.takes_stdout();
            let run = loader.record(run, save.as_ref(), self)?;
            let is_whole = !self.was_interrupted() && self.command_failure().is_none();
            match runs.current.len() {
                done @ 1.. if !is_whole => {
                    self.warn(format!("run {} did not end well, and is left out", done + 1));
                }
                _ => runs.current.push(run),
            }
            if !is_whole {
                break;
            }
        }
        if self.captures > 1 {
            self.say(format_args!("merged {} captures", self.captures));
        }
        Ok(runs)
    }

    /// Reads one capture into `sink`, lets `finish` turn that into data, and tells the user of
    /// warnings and damage. A capture that holds none of the needed kinds is an error.
    pub fn read<S: Sink, Data>(
        &mut self,
        path: &Path,
        needs: &Needs,
        mut sink: S,
        finish: impl FnOnce(S, &mut Outcome) -> anyhow::Result<Data>,
    ) -> anyhow::Result<Data> {
        let is_stdin = path.as_os_str() == "-";
        let name = if is_stdin { "standard input".into() } else { path.display().to_string() };
        let read = || {
            if is_stdin && io::stdin().is_terminal() {
                bail!("it is a terminal, not a capture");
            }
            let file = if is_stdin { Path::new("/dev/stdin") } else { path };
            let outcome = capture::read_file(file, needs, &mut sink);
            let mut outcome = outcome.map_err(|error| explain(error, path))?;
            check_kinds(&outcome, needs)?;
            Ok((finish(sink, &mut outcome)?, outcome))
        };
        let (data, outcome) =
            while_showing(&format!("reading {name}"), read).context(name.clone())?;
        self.pass_on(Some(&name), outcome);
        Ok(data)
    }

    /// Tells the user how a recording went, and keeps its status.
    pub fn recorded(&mut self, recording: Recording) {
        let show = |time: Duration| Content::Nanoseconds.show(time.as_nanos() as u64);
        let [wall, user, system] = [recording.wall, recording.user, recording.system].map(show);
        let failure = recording.status.filter(|&status| status != 0);
        let failure = failure.map(|status| format!("; the command ended with status {status}"));
        self.say(format_args!(
            "{wall} wall, {user} user, {system} system{}",
            failure.unwrap_or_default()
        ));
        self.pass_on(None, recording.outcome.clone());
        self.recording = Some(recording);
    }

    /// The process that was recorded last.
    pub fn pid(&self) -> Option<u32> {
        self.recording.as_ref().map(|recording| recording.pid)
    }

    fn pass_on(&mut self, file: Option<&str>, outcome: Outcome) {
        self.clock_start = outcome.clock_start;
        self.is_partial |= outcome.is_partial;
        outcome.warnings.into_iter().for_each(|warning| self.warn_about(file, warning));
        if let Some(damage) = outcome.damage {
            self.is_damaged = true;
            self.warn(format!(
                "{}: damaged or cut short at offset {}: {}; the report covers what comes before",
                file.unwrap_or("the recording"),
                damage.offset,
                damage.cause
            ));
        }
    }
}

/// Adds the command line that was probably meant to the error for a program.
fn explain(error: capture::Error, path: &Path) -> anyhow::Error {
    let is_on_path = || {
        let directories = env::var_os("PATH").unwrap_or_default();
        !path.exists() && env::split_paths(&directories).any(|it| it.join(path).is_file())
    };
    if !matches!(error, capture::Error::Program) && !is_on_path() {
        return error.into();
    }
    let mut words: Vec<String> = env::args_os().map(|it| it.to_string_lossy().into()).collect();
    let program = env::args_os().position(|word| word == path.as_os_str());
    words.insert(program.unwrap_or(words.len()), "--".into());
    anyhow!("{}; to record it, run: {}", capture::Error::Program, words.join(" "))
}

/// Refuses a capture that holds only other tools' data. One that holds nothing is merely empty.
fn check_kinds(outcome: &Outcome, needs: &Needs) -> anyhow::Result<()> {
    let Some(&wanted) = needs.kinds.first() else { return Ok(()) };
    if outcome.holds.is_empty() || outcome.holds.iter().any(|kind| needs.kinds.contains(kind)) {
        return Ok(());
    }
    let held = outcome.holds.iter().map(|&kind| describe(kind));
    let held: Vec<String> =
        held.map(|(what, tool)| format!("{what}, which `{tool}` reads")).collect();
    let (what, tool) = describe(wanted);
    let cut =
        outcome.damage.as_ref().map(|it| format!(" before its damage at offset {}", it.offset));
    bail!(
        "this {} holds no {what}{}, only {}; `{tool} -- COMMAND` records {what}",
        outcome.format,
        cut.unwrap_or_default(),
        held.join(", and ")
    )
}

/// What a kind of data is called, and the tool that reports and records it.
pub(crate) fn describe(kind: Kind) -> (&'static str, &'static str) {
    match kind {
        Kind::Samples => ("samples", "hitprof"),
        Kind::Allocations => ("allocations", "alloc-sizes"),
        Kind::Waits => ("waits", "contention"),
        Kind::Counters => ("counter readings", "read-values"),
        _ => ("counted calls", "pprof-write"),
    }
}
