//! Adds up the events of one capture: locate, tally, and only then name.

mod labels;
mod locator;
mod lock_kind;
mod naming;
mod rows;
mod text;
mod threads;

use std::collections::BTreeMap;
use std::ops::Range;

use proftally_capture::{
    self as capture, Counter, FrameId, Frames, Label, LabelsId, Map, Measure, Metric, Outcome,
    Owner, Series, SeriesId, Sink, StackId, Symbols, Task, TaskId, ThreadId,
};

use crate::model::{Key, Moment, Row};
use crate::stacks::Stack;
use crate::values::wait_bucket;
use crate::{Error, NameTest, Profile, Search};
use labels::Labels;
pub use locator::CutStacks;
use locator::Locator;
use rows::Rows;
use threads::Threads;

/// What a [`Tally`] keeps.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Settings<'a> {
    /// Where binaries and debug files are.
    pub search: Search,
    /// Find source lines and inlined functions.
    pub lines: bool,
    /// The most frames to unwind from a stack dump.
    pub depth: Option<usize>,
    /// The events come from this machine, as they happen.
    pub live: bool,
    /// The nanoseconds since the capture's start that [`Profile::keep_window`] keeps.
    pub window: Option<Range<u64>>,
    /// The tasks whose stacks are worth locating. If set, stacks outside the window are not.
    pub wanted: Option<&'a dyn Fn(TaskId) -> bool>,
    /// Keep each measure's time, for [`Profile::timeline`].
    pub timeline: bool,
    /// Functions that are never a lock's holder or birthplace.
    pub skip: Option<NameTest<'a>>,
}

/// A sink that turns one capture into a [`Profile`]. Its memory follows distinct stacks.
pub struct Tally<'a> {
    settings: Settings<'a>,
    copy: Option<&'a mut dyn Sink>,
    series: BTreeMap<SeriesId, Series>,
    threads: Threads,
    locator: Locator,
    labels: Labels,
    /// Until the end, a key's series and labels are their ids in the capture.
    rows: Rows,
    profile: Profile,
}

impl<'a> Tally<'a> {
    /// An empty tally.
    pub fn new(settings: Settings<'a>) -> Result<Self, Error> {
        Ok(Self {
            locator: Locator::new(&settings)?,
            settings,
            copy: None,
            series: BTreeMap::new(),
            threads: Threads::default(),
            labels: Labels::default(),
            rows: Rows::default(),
            profile: Profile::default(),
        })
    }

    /// Passes every event on to `sink`, with call chains in place of stack dumps.
    pub fn copy_to(&mut self, sink: &'a mut dyn Sink) {
        self.copy = Some(sink);
    }

    /// Names what was tallied.
    pub fn finish(self, outcome: &mut Outcome) -> Result<Profile, Error> {
        let Self { settings, series, threads, locator, labels, rows, mut profile, .. } = self;
        profile.rows = rows.finish();
        list_series(&mut profile, series);
        profile.is_partial = outcome.is_partial || outcome.damage.is_some();
        profile.wall_start = outcome.wall_start;
        profile.elapsed = outcome.elapsed;
        profile.elapsed_in_window = outcome.elapsed.map(|elapsed| match &settings.window {
            Some(window) => window.end.min(elapsed).saturating_sub(window.start),
            None => elapsed,
        });
        profile.threads = threads.finish(&profile, outcome);
        let cut = profile.entries().map(|entry| entry.metric(Metric::CutStacks));
        if let cut @ 1.. = cut.fold(0, u64::saturating_add).saturating_sub(locator.cut_here()) {
            outcome.warnings.push(format!(
                "stacks that were cut short when they were recorded: {cut}; \
                one ends at the limit of --depth, in generated code and at a coroutine's start"
            ));
        }
        locator.name(&mut profile, settings.lines);
        labels.name(&mut profile, settings.skip);
        profile.checked()
    }

    fn forward(&mut self, event: impl FnOnce(&mut dyn Sink)) {
        if let Some(copy) = &mut self.copy {
            event(*copy);
        }
    }

    fn is_wanted(&self, owner: Owner, outside_window: bool) -> bool {
        let Some(wanted) = self.settings.wanted else { return true };
        !outside_window && if let Owner::Task(task) = owner { wanted(task) } else { true }
    }
}

/// Gives the profile its series, and refers to them by position from now on.
fn list_series(profile: &mut Profile, series: BTreeMap<SeriesId, Series>) {
    let positions: BTreeMap<u32, u32> = series.keys().map(|id| id.0).zip(0..).collect();
    profile.series = series.into_values().collect();
    for Row { key, values } in &mut profile.rows {
        key.series = positions[&key.series];
        let metrics = &mut profile.series[key.series as usize].metrics;
        if values.metric(Metric::CutStacks) > 0 && !metrics.contains(&Metric::CutStacks) {
            metrics.push(Metric::CutStacks);
        }
    }
    let lost = profile.lost.iter();
    profile.lost = lost.filter_map(|(k, &n)| Some(((*positions.get(&k.0)?, k.1), n))).collect();
}

impl Sink for Tally<'_> {
    fn series(&mut self, id: SeriesId, series: &Series) {
        self.forward(|copy| copy.series(id, series));
        self.series.insert(id, series.clone());
    }

    fn task(&mut self, task: &Task<'_>) {
        self.forward(|copy| copy.task(task));
        self.threads.follow(task);
        self.locator.follow(task);
    }

    fn map(&mut self, map: &Map<'_>) {
        self.forward(|copy| copy.map(map));
        self.locator.map(map);
    }

    fn symbols(&mut self, symbols: &Symbols<'_>) {
        self.forward(|copy| copy.symbols(symbols));
        self.locator.learn(symbols);
    }

    fn define_thread(&mut self, id: ThreadId, thread: &capture::Thread<'_>) {
        self.forward(|copy| copy.define_thread(id, thread));
        self.threads.define(id, thread);
    }

    fn define_frame(&mut self, id: FrameId, frame: &capture::Frame<'_>) {
        self.forward(|copy| copy.define_frame(id, frame));
        self.locator.define_frame(id, frame);
    }

    fn define_stack(&mut self, id: StackId, frames: &Frames<'_>) {
        self.forward(|copy| copy.define_stack(id, frames));
        self.locator.define_stack(id, frames, &mut self.profile.stacks);
    }

    fn define_labels(&mut self, id: LabelsId, labels: &[Label<'_>]) {
        self.forward(|copy| copy.define_labels(id, labels));
        self.labels.define(id, labels, &mut self.locator);
    }

    fn measure(&mut self, measure: &Measure<'_>) {
        let (thread, pid) = self.threads.resolve(measure.owner);
        let window = self.settings.window.as_ref();
        let outside_window = window.zip(measure.time).is_some_and(|(it, at)| !it.contains(&at));
        let (stack, is_cut) = match self.is_wanted(measure.owner, outside_window) {
            true => self.locator.locate(pid, &measure.stack, &mut self.profile.stacks),
            false => (Stack::EMPTY, false),
        };
        let longest = measure.metrics.iter().find(|(metric, _)| *metric == Metric::LongestWait);
        let key = Key {
            series: measure.series.0,
            thread,
            labels: measure.labels.map_or(u32::MAX, |id| id.0),
            stack,
            size: measure.size,
            wait_bucket: longest.map_or(0, |&(_, nanoseconds)| wait_bucket(nanoseconds)),
            outside_window,
        };
        if measure.metrics.is_empty() && !is_cut && !self.settings.timeline {
            self.rows.add(key, measure.count, measure.weight);
        } else {
            let (row, values) = self.rows.get(key);
            values.add(measure.count, measure.weight, measure.metrics);
            values.add(0, 0, &[(Metric::CutStacks, if is_cut { measure.count } else { 0 })]);
            if let (true, Some(time)) = (self.settings.timeline, measure.time) {
                self.profile.moments.push(Moment { row, time, weight: measure.weight });
            }
        }
        if let Some(copy) = &mut self.copy {
            self.locator.pass_on(measure, is_cut, *copy);
        }
    }

    fn counter(&mut self, counter: &Counter) {
        self.forward(|copy| copy.counter(counter));
    }

    fn lost(&mut self, series: SeriesId, owner: Owner, count: u64) {
        self.forward(|copy| copy.lost(series, owner, count));
        let lost = self.profile.lost.entry((series.0, self.threads.resolve(owner).0)).or_default();
        *lost = lost.saturating_add(count);
    }
}
