//! Gets a tool its data, from captures or from a command.

use std::env;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use proftally_capture::{self as capture, CommandCost, Needs, Outcome, Sink};
use proftally_page::Page;
use proftally_record::{Recording, Run, list_pids};
use proftally_table::Content;

use crate::baselines::{SavedRun, holds_runs};
use crate::output::resolved;
use crate::progress::while_showing;
use crate::rewind::Input;
use crate::suite::noun;
use crate::{Every, Options, Output, Session, Suite, usage};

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
        every: Option<Every<'_, Self::Data>>,
        session: &mut Session,
    ) -> anyhow::Result<Self::Data>;

    /// What the reader of a page can select from in a run, beside its baseline.
    fn explore(
        &self,
        run: &Self::Data,
        baseline: Option<&Self::Data>,
        session: &mut Session,
    ) -> anyhow::Result<Page>;
}

/// The data to report, and the data to compare it with.
#[non_exhaustive]
pub struct Runs<Data> {
    /// One for each run of the command, or one for all the captures. Never empty.
    pub current: Vec<Data>,
    /// One for each run of `--baseline`.
    pub baselines: Vec<Data>,
    /// What the command cost in each of the baselines, and in each of the current runs.
    pub(crate) costs: [Vec<Option<CommandCost>>; 2],
}

impl Session {
    /// Reads the baselines, and then reads the captures or records the command.
    pub fn load<L: Loader>(
        &mut self,
        options: &Options,
        loader: &L,
    ) -> anyhow::Result<Runs<L::Data>> {
        options.check()?;
        self.set_live(options.is_live());
        let save = options.save.as_ref().map(|path| self.output(path, options)).transpose()?;
        for folder in options.baselines.iter().filter(|path| holds_runs(path)) {
            if options.captures.len() > 1 {
                return Err(usage("several captures would be added up; name their folder instead"));
            }
            let place = options.save.as_deref().map(resolved);
            if place.as_deref().and_then(Path::parent) == Some(&resolved(folder)) {
                self.warn(format!("--save adds this run to the baseline {}", folder.display()));
            }
        }
        if !options.baselines.is_empty() && options.captures.len() > 1 {
            self.warn(format!(
                "before is {}; after is the sum of {}; each baseline needs a --baseline of its own",
                list(&options.baselines),
                list(&options.captures)
            ));
        }
        let (mut baselines, mut baseline_costs) = (Vec::new(), Vec::new());
        for baseline in &options.baselines {
            for (data, cost) in self.read_runs(baseline, loader)? {
                baselines.push(data);
                baseline_costs.push(cost);
            }
        }
        // A baseline that is too low only makes a budget stricter.
        (self.is_partial, self.unwatched) = (false, None);
        self.captures = options.captures.len();
        let (current, costs) = if options.is_live() {
            self.record_runs(options, loader, save.as_ref())?.into_iter().unzip()
        } else if let [folder] = &options.captures[..]
            && !baselines.is_empty()
        {
            self.read_runs(folder, loader)?.into_iter().unzip()
        } else {
            let data = loader.read(&options.captures, self)?;
            (vec![data], vec![self.cost.filter(|_| self.captures == 1)])
        };
        if self.captures > 1 {
            self.say(format_args!("merged {} captures", self.captures));
        }
        Ok(Runs { current, baselines, costs: [baseline_costs, costs] })
    }

    /// Records the command as often as `--repeat` says, or until a run fails.
    fn record_runs<L: Loader>(
        &mut self,
        options: &Options,
        loader: &L,
        save: Option<&Output>,
    ) -> anyhow::Result<Vec<SavedRun<L::Data>>> {
        let input = Input::here();
        let mut runs = Vec::new();
        for number in 1..=options.runs() {
            if number > 1
                && let Some(warning) = input.rewind()
            {
                self.warn(warning);
            }
            let mut run = options.run();
            run.output_to_stderr = self.takes_stdout();
            let data = loader.record(run, save, None, self)?;
            let ended_well = !self.was_interrupted() && self.command_failure().is_none();
            if ended_well || number == 1 {
                runs.push((data, self.cost));
            } else {
                self.warn(format!("run {number} did not end well, and is left out"));
            }
            if !ended_well {
                break;
            }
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
        let copy = self.spooled_copy(path);
        let read = || {
            if is_stdin && io::stdin().is_terminal() {
                bail!("it is a terminal, not a capture");
            }
            let file = if is_stdin { Path::new("/dev/stdin") } else { path };
            let outcome = capture::read_file(copy.as_deref().unwrap_or(file), needs, &mut sink);
            let mut outcome = outcome.map_err(|error| explain(error, path))?;
            check_kinds(&outcome, needs, self.suite)?;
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
        let mut message = format!("{wall} wall, {user} user, {system} system");
        if let Some(status @ 1..) = recording.status {
            message += &format!("; the command ended with status {status}");
        }
        self.say(message);
        if !recording.running_on.is_empty() {
            self.say(format_args!("the command runs on as {}", list_pids(&recording.running_on)));
        }
        self.pass_on(None, recording.outcome.clone());
        self.resident = recording.resident;
        self.peak_rss_bound = self.peak_rss_bound.max(recording.peak_rss_bound);
        self.recording = Some(recording);
    }

    /// The process that was recorded last.
    pub fn pid(&self) -> Option<u32> {
        self.recording.as_ref().map(|recording| recording.pid).or(self.periods.pid)
    }

    pub(crate) fn pass_on(&mut self, file: Option<&str>, outcome: Outcome) {
        self.clock_start = outcome.clock_start;
        self.cost = outcome.command;
        self.is_partial |= outcome.is_partial;
        for warning in outcome.warnings {
            self.warn_about(file, warning);
        }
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
fn check_kinds(outcome: &Outcome, needs: &Needs, suite: Suite) -> anyhow::Result<()> {
    let Some(&wanted) = needs.kinds.first() else { return Ok(()) };
    if outcome.holds.is_empty() || outcome.holds.iter().any(|kind| needs.kinds.contains(kind)) {
        return Ok(());
    }
    let mut message = format!("this {} holds no {}", outcome.format, noun(wanted));
    if let Some(damage) = &outcome.damage {
        message += &format!(" before its damage at offset {}", damage.offset);
    }
    for (index, &held) in outcome.holds.iter().enumerate() {
        message += if index == 0 { ", only " } else { ", and " };
        message += noun(held);
        if let Some(tool) = suite.reader_of(held) {
            message += &format!(", which `{tool}` reads");
        }
    }
    if let Some(tool) = suite.reader_of(wanted) {
        message += &format!("; `{tool} -- COMMAND` records {}", noun(wanted));
    }
    bail!(message)
}

/// The names of files. Of very many, the middle ones are only counted.
fn list(files: &[PathBuf]) -> String {
    const MOST: usize = 20;
    let mut names: Vec<String> = files.iter().map(|file| file.display().to_string()).collect();
    if names.len() > MOST {
        let middle = MOST / 2..names.len() - MOST / 2;
        names.splice(middle.clone(), [format!("{} more", middle.len())]);
    }
    names.join(", ")
}
