//! Loads captures or a recording as a filtered profile.

use std::path::{Path, PathBuf};

use anyhow::bail;
use proftally_capture::{Kind, Needs, Outcome, Sink, TaskId};
use proftally_profile::{Field, Merger, NameTest, Profile, Settings, Tally, export};
use proftally_record::{PerfFile, Recording, Run};

use super::serve::{self, task};
use super::{Keys, StackOptions, timeline};
use crate::load::describe;
use crate::{Loader, Options, Output, Session, advice, event_matches, usage};

/// Records a command into a sink.
pub type Recorder<'a> =
    &'a dyn Fn(&Run, &Needs, &mut dyn Sink) -> Result<Recording, proftally_record::Error>;

/// How much a report depends on stacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Stacks {
    /// Not at all.
    Unused,
    /// It says more with them.
    Welcome,
    /// Without them it would be wrong.
    Required,
}

/// What a tool wants in its profile.
#[non_exhaustive]
pub struct Plan<'a> {
    options: &'a Options,
    stack_options: &'a StackOptions,
    recorder: Recorder<'a>,
    /// The kinds of data. The first is the one that is recorded.
    pub kinds: Vec<Kind>,
    /// What the rows are told apart by.
    pub keys: Keys,
    /// The report's need of stacks, beyond what the keys and filters imply.
    pub stacks: Stacks,
    /// The report's need of source lines, likewise.
    pub lines: bool,
    /// Peak, leaked and temporary allocations are wanted.
    pub frees: bool,
    /// Hold times are wanted.
    pub holds: bool,
    /// Sees each profile once it is filtered, to refuse it or to warn.
    pub check: &'a dyn Fn(&Profile, &mut Session) -> anyhow::Result<()>,
    /// Changes each whole profile before it is filtered.
    pub prepare: &'a dyn Fn(&mut Profile, &mut Session),
    /// Samples a second.
    pub frequency: Option<u64>,
    /// Where each event goes, as a Chrome trace.
    pub timeline: Option<Output>,
    /// Functions that are never a lock's holder or birthplace.
    pub skip: Option<NameTest<'a>>,
}

impl<'a> Plan<'a> {
    /// A plan for counts and weights of one kind.
    pub fn new(
        options: &'a Options,
        stack_options: &'a StackOptions,
        kind: Kind,
        recorder: Recorder<'a>,
    ) -> Self {
        Self {
            options,
            stack_options,
            recorder,
            kinds: vec![kind],
            keys: Keys::default(),
            stacks: Stacks::Unused,
            lines: false,
            frees: false,
            holds: false,
            check: &|_, _| Ok(()),
            prepare: &|_, _| {},
            frequency: None,
            timeline: None,
            skip: None,
        }
    }

    fn requires_stacks(&self) -> bool {
        self.stacks == Stacks::Required
            || self.keys.has(Field::Site)
            || self.stack_options.filters_stacks()
    }

    fn needs(&self) -> Needs {
        let mut needs = Needs::default();
        needs.kinds.clone_from(&self.kinds);
        needs.stacks = self.stacks > Stacks::Unused || self.requires_stacks();
        needs.times = self.options.filter.window().is_some() || self.timeline.is_some();
        needs.frees = self.frees;
        needs.holds = self.holds;
        needs
    }

    fn settings(&self) -> Settings<'a> {
        let mut settings = Settings::default();
        settings.search = self.stack_options.search();
        settings.lines = self.lines
            || self.stack_options.inline
            || self.stack_options.filters_stacks()
            || self.keys.has(Field::Line)
            || self.keys.has(Field::Site);
        settings.window = self.options.filter.window();
        settings.timeline = self.timeline.is_some();
        settings.skip = self.skip;
        settings
    }

    /// Keeps the series that are wanted, and refuses what they cannot serve.
    fn choose(
        &self,
        profile: &mut Profile,
        outcome: &Outcome,
        events: &[String],
    ) -> anyhow::Result<()> {
        let series = profile.series().to_vec();
        let mut kept: Vec<bool> = series.iter().map(|it| self.kinds.contains(&it.kind)).collect();
        if !kept.contains(&true) && outcome.damage.is_some() {
            // It was cut before it said what it holds, so the report is empty.
            profile.keep_series(|_| false);
            return Ok(());
        } else if !kept.contains(&true) {
            let (what, tool) = describe(self.kinds[0]);
            bail!("this {} holds no {what}; `{tool} -- COMMAND` records them", outcome.format);
        }
        let names = || series.iter().zip(&kept).filter(|it| *it.1).map(|it| it.0.name.as_str());
        if let Some(event) = events.iter().find(|it| !names().any(|name| event_matches(it, name))) {
            bail!("it has no event {event}, only {}", names().collect::<Vec<_>>().join(", "));
        }
        for (is_kept, series) in kept.iter_mut().zip(&series) {
            *is_kept &=
                events.is_empty() || events.iter().any(|it| event_matches(it, &series.name));
        }
        if kept.contains(&false) {
            profile.keep_series(|series| kept[series]);
        }
        serve::check(
            profile,
            &self.options.filter,
            &self.keys,
            self.requires_stacks(),
            self.timeline.is_some(),
        )
    }

    /// Filters a whole profile, and says what its reader should know.
    fn finish(&self, mut profile: Profile, session: &mut Session) -> anyhow::Result<Profile> {
        (self.prepare)(&mut profile, session);
        let filter = &self.options.filter;
        let was_empty = profile.entries().next().is_none();
        profile.keep_window();
        profile.keep_threads(|thread| filter.keeps(task(thread)));
        if let Some(pattern) = &self.stack_options.focus {
            profile.focus(&|name| pattern.is_match(name));
        }
        if let Some(pattern) = &self.stack_options.ignore {
            profile.ignore(&|name| pattern.is_match(name));
        }
        if !was_empty && profile.entries().next().is_none() {
            let whose = if self.options.has_several_runs() { " of one run" } else { "" };
            session.warn(format!("the filters leave nothing{whose} to report"));
        }
        (self.check)(&profile, session)?;
        let by_site = self.kinds[0] != Kind::Samples;
        if self.keys.has(Field::Function) || self.requires_stacks() || self.lines {
            for share in profile.unknown_shares(by_site) {
                session.warn(advice::unknown_share(&share));
            }
        }
        serve::caveats(&profile, &self.keys).for_each(|caveat| session.warn(caveat));
        if let Some(output) = &self.timeline {
            output.write(session.pid(), |output| timeline::write(&profile, output))?;
        }
        Ok(profile)
    }

    fn check_flags(&self) -> anyhow::Result<()> {
        let StackOptions { stacks, no_stacks, depth, .. } = *self.stack_options;
        if no_stacks && self.requires_stacks() {
            return Err(usage("this report needs stacks, which --no-stacks leaves out"));
        }
        if no_stacks && self.keys.has(Field::Label("holder")) {
            return Err(usage("holders are known by their stacks, which --no-stacks leaves out"));
        }
        self.options.only_live(&[
            ("--frequency", self.frequency.is_some()),
            ("--stacks", stacks),
            ("--no-stacks", no_stacks),
            ("--depth", depth.is_some()),
        ])
    }
}

impl Loader for Plan<'_> {
    type Data = Profile;

    fn read(&self, captures: &[PathBuf], session: &mut Session) -> anyhow::Result<Profile> {
        self.check_flags()?;
        let wanted = |task: TaskId| self.options.filter.keeps_ids(Some(task.pid), Some(task.tid));
        let mut settings = self.settings();
        settings.wanted = Some(&wanted);
        let mut merger = Merger::default();
        for path in captures {
            let tally = Tally::new(settings.clone())?;
            merger.add(session.read(path, &self.needs(), tally, |tally, outcome| {
                let mut profile = tally.finish(outcome)?;
                add_warnings(&profile, false, outcome);
                self.choose(&mut profile, outcome, &self.options.events())?;
                Ok(profile)
            })?);
        }
        self.finish(merger.finish()?, session)
    }

    fn record(
        &self,
        mut run: Run,
        save: Option<&Output>,
        session: &mut Session,
    ) -> anyhow::Result<Profile> {
        self.check_flags()?;
        if self.kinds[0] != Kind::Samples && !run.events.is_empty() {
            return Err(usage(
                "--event chooses what to sample or count, and this tool does neither",
            ));
        }
        let StackOptions { stacks, no_stacks, depth, .. } = *self.stack_options;
        run.depth = depth;
        run.frequency = self.frequency;
        let mut needs = self.needs();
        needs.stacks = !no_stacks && (needs.stacks || stacks || depth.is_some() || save.is_some());
        let as_perf_data = |it: &&Output| self.kinds[0] == Kind::Samples && !is_profile(it.path());
        let draft = save.filter(as_perf_data).map(Output::draft).transpose()?;
        let save = save.filter(|_| draft.is_none());
        run.requires_times = needs.times;
        needs.times |= draft.is_some();
        let mut perf_file = draft.as_ref().map(|it| it.file().map(PerfFile::new)).transpose()?;

        let mut settings = self.settings();
        settings.live = true;
        settings.depth = depth.map(|depth| depth as usize);
        settings.lines |= save.is_some();
        let mut tally = Tally::new(settings)?;
        perf_file.iter_mut().for_each(|file| tally.copy_to(file));
        let mut recording = (self.recorder)(&run, &needs, &mut tally)?;
        let mut profile = tally.finish(&mut recording.outcome)?;
        add_warnings(&profile, true, &mut recording.outcome);
        session.recorded(recording.clone());
        if let Some((draft, file)) = draft.zip(perf_file) {
            draft.commit(file.finish(&recording), session.pid())?;
        }
        if let Some(save) = save {
            save.write(session.pid(), |output| export::pprof(&profile, output))?;
        }
        self.choose(&mut profile, &recording.outcome, &[])?;
        self.finish(profile, session)
    }
}

fn add_warnings(profile: &Profile, is_live: bool, outcome: &mut Outcome) {
    outcome.warnings.extend(profile.symbol_warnings.iter().map(advice::symbol_warning));
    outcome.warnings.extend(advice::cut_stacks(&profile.cut_stacks, is_live));
}

fn is_profile(path: Option<&Path>) -> bool {
    path.is_some_and(|path| path.to_string_lossy().ends_with(".pb.gz"))
}
