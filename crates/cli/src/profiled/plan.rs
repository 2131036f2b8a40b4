//! What a tool wants in its profile, and what that asks of readers, recorders and the pipeline.

use proftally_capture::{Kind, Needs, Sink, ThreadState};
use proftally_profile::{Detail, Field, Namer, Profile, Settings};
use proftally_record::{Recording, Run};
use proftally_track::Folding;
use regex::Regex;

use super::pattern::means_namesake;
use super::{EarlyEnd, Keys, PageRequest, StackOptions, Standouts, Timeline};
use crate::{Options, Session, usage};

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
    pub(super) options: &'a Options,
    pub(super) stack_options: &'a StackOptions,
    pub(super) recorder: Recorder<'a>,
    /// Wall-clock time is wanted, in these states or in all.
    pub(super) wall: bool,
    pub(super) states: &'a [ThreadState],
    /// The program walks its own stacks for the samples.
    pub(super) whole_stacks: bool,
    /// The kinds of data. The first is the one that is recorded.
    pub kinds: Vec<Kind>,
    /// What the rows are told apart by.
    pub keys: Keys,
    /// The report's need of stacks, beyond what the keys and filters imply.
    pub stacks: Stacks,
    /// The report's need of source lines, likewise.
    pub lines: bool,
    /// It needs the lines of the user's own code, if not those of the system's libraries.
    pub own_lines: bool,
    /// The report itself says where a build with lines would tell more.
    pub hints_at_lines: bool,
    /// The report spells out the inlined functions of whole stacks. By default, with `--inline`.
    pub inline: bool,
    /// The report is text or a picture. Stripped functions and namesakes then get names of their
    /// own, and cut stacks get a root that says so.
    pub for_people: bool,
    /// The user asked for functions, so namesakes keep their one name even for people.
    pub is_by_function: bool,
    /// Stripped functions get names in any form, since the rows have no column for their start.
    pub names_stripped: bool,
    /// What the roots of the report's trees match.
    pub roots: Option<&'a Regex>,
    /// Peak, leaked and temporary allocations are wanted.
    pub frees: bool,
    /// The live heap over time is wanted.
    pub growth: bool,
    /// The report keeps steps of time if the capture has times, and does without if it has none.
    pub welcomes_times: bool,
    /// The same for the time of each measure.
    pub welcomes_moments: bool,
    /// The report is a page.
    pub(super) page: Option<PageRequest<'a>>,
    /// The report is a profile.proto, which can keep times.
    pub writes_profile: bool,
    /// The report tells every thread apart, whatever the keys.
    pub shows_threads: bool,
    /// The same for processes.
    pub shows_processes: bool,
    /// A call graph's inclusive costs by function will do in place of stacks.
    pub takes_call_graph: bool,
    /// Hold times are wanted.
    pub holds: bool,
    /// Sees each profile once it is filtered, to refuse it or to warn.
    pub check: &'a dyn Fn(&Profile, &mut Session) -> anyhow::Result<()>,
    /// Changes each whole profile before it is filtered.
    pub prepare: &'a dyn Fn(&mut Profile, &mut Session),
    /// Samples a second.
    pub frequency: Option<u64>,
    /// Where each event goes, as a Chrome trace.
    pub timeline: Option<Timeline>,
    /// The report is text, which says when something stood out.
    pub standouts: Option<Standouts<'a>>,
    /// When an attached process that has no `--duration` need not be recorded any longer.
    pub early_end: Option<EarlyEnd>,
    /// The tool's own analysis of each capture or recording, before it is merged or saved.
    pub analyse: &'a dyn Fn(Profile) -> Profile,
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
            wall: false,
            states: &[],
            whole_stacks: false,
            kinds: vec![kind],
            keys: Keys::default(),
            stacks: Stacks::Unused,
            lines: false,
            own_lines: false,
            hints_at_lines: false,
            inline: stack_options.inline,
            for_people: false,
            is_by_function: false,
            names_stripped: false,
            roots: None,
            frees: false,
            growth: false,
            welcomes_times: false,
            welcomes_moments: false,
            page: None,
            writes_profile: false,
            shows_threads: false,
            shows_processes: false,
            takes_call_graph: false,
            holds: false,
            check: &|_, _| Ok(()),
            prepare: &|_, _| {},
            frequency: None,
            timeline: None,
            standouts: None,
            early_end: None,
            analyse: &|profile| profile,
        }
    }

    pub(super) fn requires_stacks(&self) -> bool {
        self.stacks == Stacks::Required
            || self.keys.has(Field::Site)
            || self.stack_options.filters_stacks()
    }

    /// Whether names such as `JS:*fib a.js:1` are taken apart.
    pub(super) fn wants_plain_names(&self) -> bool {
        self.for_people || self.stack_options.jit || self.stack_options.interpreted
    }

    pub(super) fn needs(&self) -> Needs {
        let mut needs = Needs::default();
        needs.kinds.clone_from(&self.kinds);
        needs.stacks = self.stacks > Stacks::Unused || self.requires_stacks();
        needs.times = self.options.filter.has_window()
            || self.timeline.is_some()
            || self.welcomes_times
            || self.divides_time().is_some();
        needs.frees = self.frees || self.growth;
        needs.heap_over_time = true;
        needs.holds = self.holds;
        needs.wall = self.wall;
        needs.omits_lines = !self.needs_lines() && !self.own_lines;
        needs
    }

    pub(super) fn settings(&self) -> Settings<'a> {
        let mut settings = Settings::default();
        settings.search = self.stack_options.search();
        settings.window = self.options.filter.window();
        settings.timeline = self.timeline.is_some() || self.welcomes_moments;
        settings.standouts = self.looks_for_standouts();
        settings
    }

    /// How a recording can add up the threads that have ended, with no change to the report.
    pub(super) fn folding(&self) -> Option<Folding> {
        let has = |field| self.keys.has(field);
        if self.shows_threads || self.writes_profile || self.timeline.is_some() || has(Field::Tid) {
            return None;
        }
        // The locks of two processes are two locks.
        let has_locks = has(Field::Label("object")) || has(Field::Label("resource"));
        let by_process = self.shows_processes || has(Field::Pid) || has_locks;
        self.options.filter.folding(Folding { by_process, by_name: has(Field::Thread) })
    }

    fn needs_lines(&self) -> bool {
        self.lines
            || self.stack_options.inline
            || self.stack_options.filters_stacks()
            || self.keys.has(Field::Line)
            || self.keys.has(Field::Site)
    }

    /// A profile that is saved has lines whatever the report needs.
    pub(super) fn namer(&self, is_saved: bool) -> Namer {
        // A tag by file needs them, and one by offset is what a tree has without them.
        let has_file_tag =
            self.roots.is_some_and(|it| means_namesake(it) && !it.as_str().contains("[0x"));
        let needs_lines = is_saved || self.needs_lines() || has_file_tag;
        let namer = if needs_lines || self.own_lines && self.stack_options.has_own() {
            Namer::new(Detail::Lines)
        } else if self.own_lines {
            Namer::new(Detail::Lines).without_lines_in(proftally_profile::is_foreign_image)
        } else {
            Namer::new(Detail::Functions)
        };
        if self.options.every.is_some() { namer.for_periods() } else { namer }
    }

    /// The kind of data that a command is recorded for.
    pub(super) fn recorded_kind(&self) -> Kind {
        self.kinds[0]
    }

    pub(super) fn check_flags(&self) -> anyhow::Result<()> {
        super::wall::check_flags(self)?;
        let StackOptions { stacks, no_stacks, depth, .. } = *self.stack_options;
        if self.stack_options.with_source && self.page.is_none() {
            return Err(usage("--with-source is for a page, as with -o report.html"));
        }
        if no_stacks && self.requires_stacks() {
            return Err(usage("this report needs stacks, which --no-stacks leaves out"));
        }
        if no_stacks && let Some(what) = self.keys.known_by_stacks() {
            return Err(usage(format!(
                "{what} are known by their stacks, which --no-stacks leaves out"
            )));
        }
        self.options.only_live(&[
            ("--frequency", self.frequency.is_some()),
            ("--whole-stacks", self.whole_stacks),
            ("--stacks", stacks),
            ("--jit", self.stack_options.jit),
            ("--no-stacks", no_stacks),
            ("--depth", depth.is_some()),
        ])
    }
}
