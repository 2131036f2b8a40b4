//! The result of the pipeline: interned threads, locations, stacks and labels, with their values.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use proftally_capture::{BlockedElsewhere, Metric, Series};
use proftally_symbols::Unnamed;

use crate::row::{Moment, Row, TimeGrid, TimeStep};
use crate::stacks::Stacks;
use crate::values::Values;
use crate::view::OwnTest;
use crate::{Entry, Error, LabelSet, Stack, Standout, WaitFacts};

/// Named stacks with their threads, labels and values, from one or more captures.
///
/// Its large tables are shared, so a clone is cheap. They may hold items that no row uses.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    pub(crate) series: Vec<Series>,
    /// Rows may repeat a key. Only [`Self::set_rows`] replaces them.
    pub(crate) rows: Arc<Vec<Row>>,
    /// The positions in `rows` of each series' entries, once they were asked for.
    rows_of_series: Arc<OnceLock<Vec<Vec<u32>>>>,
    pub(crate) threads: Arc<Vec<Thread>>,
    pub(crate) images: Vec<Image>,
    pub(crate) locations: Arc<Vec<Location>>,
    pub(crate) stacks: Arc<Stacks>,
    pub(crate) label_sets: Arc<Vec<LabelSet>>,
    /// By the position of their label set.
    pub(crate) wait_facts: Arc<BTreeMap<u32, WaitFacts>>,
    pub(crate) steps: Vec<TimeStep>,
    pub(crate) grid: TimeGrid,
    pub(crate) moments: Arc<Vec<Moment>>,
    pub(crate) standouts: Vec<Standout>,
    /// Dropped measures, by series and thread.
    pub(crate) lost: BTreeMap<(u32, u32), u64>,
    /// The count and weight that filters removed, by series.
    pub(crate) left_out: BTreeMap<u32, (u64, u64)>,
    /// Why an image's addresses have no names, by image.
    pub(crate) why_unknown: BTreeMap<u32, Unnamed>,
    /// A part of a run was not recorded, or was cut from its capture.
    pub(crate) is_partial: bool,
    /// The time that is covered of each capture, in nanoseconds since its start.
    pub(crate) spans: Vec<Option<Range<u64>>>,
    pub(crate) wall_start: Option<u64>,
    /// The machine that it is being recorded on. In a saved profile this is a label.
    pub(crate) host: Option<Arc<str>>,
    /// The longer recordings that it holds periods of.
    pub(crate) periods_of: BTreeSet<String>,
    pub(crate) blocked_elsewhere: Option<BlockedElsewhere>,
    /// A merged profile has none.
    pub(crate) command: Option<proftally_capture::CommandCost>,
    /// What the user calls their own code, if they have said.
    pub(crate) own: Option<OwnTest>,
    /// The names that got a tag to tell namesakes apart, and what they were.
    pub(crate) untagged: Arc<foldhash::HashMap<Arc<str>, Arc<str>>>,
    /// The same before its stacks were rewritten.
    pub(crate) recorded: Option<Arc<Profile>>,
}

/// A thread, while its process ran one program. Whatever the capture does not tell is `None`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Thread {
    /// The process id.
    pub pid: Option<i32>,
    /// The thread id.
    pub tid: Option<i32>,
    /// The thread's last name.
    pub name: Option<Arc<str>>,
    /// The process's last name.
    pub process: Option<Arc<str>>,
    /// Tells recordings apart, and processes that had one pid in turn, so that ids never blend.
    pub(crate) origin: Option<Arc<str>>,
    /// The position of its capture among those merged.
    pub(crate) input: u32,
    /// How many like threads that had ended were added to it.
    pub(crate) others: u64,
}

impl Thread {
    /// How many threads it stands for. That is 1, but for [`crate::Settings::folding`].
    pub fn count(&self) -> u64 {
        1 + self.others
    }

    /// Its process, which the pid alone does not tell.
    pub fn process_identity(&self) -> ProcessIdentity<'_> {
        ProcessIdentity(self.pid, self.input, self.origin.as_deref())
    }
}

/// Tells a process from those with its pid in another capture or namespace, or at another time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ProcessIdentity<'a>(Option<i32>, u32, Option<&'a str>);

/// A file that holds code.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Image {
    /// The path in the capture.
    pub path: Arc<str>,
    pub(crate) build_id: Vec<u8>,
}

impl Image {
    /// The build id of the file that gave its names, else the capture's. Empty if unknown.
    pub fn build_id(&self) -> &[u8] {
        &self.build_id
    }
}

/// One code address, wherever its image was loaded.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Location {
    /// The innermost inlined function first, the one that holds the code last. Empty if unknown.
    pub frames: Vec<Frame>,
    pub(crate) image: Option<u32>,
    /// The offset in the image's file, where `has_offset`; else the run-time address, or 0.
    pub(crate) offset: u64,
    pub(crate) has_offset: bool,
    pub(crate) function_start: Option<u64>,
    pub(crate) has_aliases: bool,
    pub(crate) is_kernel: bool,
}

impl Location {
    /// The offset in its image's file, if that is known.
    pub fn file_offset(&self) -> Option<u64> {
        self.has_offset.then_some(self.offset)
    }

    /// The file offset at which the function that holds the code starts, named or not.
    pub fn function_start(&self) -> Option<u64> {
        self.function_start
    }

    /// Whether it was recorded in the kernel's part of a call chain.
    pub fn is_kernel(&self) -> bool {
        self.is_kernel
    }
}

/// A function at a [`Location`].
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Frame {
    /// The demangled name.
    pub function: Arc<str>,
    /// The name as the linker knows it.
    pub system_name: Arc<str>,
    /// The source file.
    pub file: Option<Arc<str>>,
    /// The source line.
    pub line: Option<u32>,
}

impl Profile {
    /// What was measured. Other methods take a position in this list.
    pub fn series(&self) -> &[Series] {
        &self.series
    }

    /// How many measures of a series the recorder dropped, in the threads that `test` accepts.
    pub fn lost(&self, series: usize, test: impl Fn(&Thread) -> bool) -> u64 {
        let mut total = 0_u64;
        for (&(_, thread), &lost) in self.lost.range((series as u32, 0)..=(series as u32, u32::MAX))
        {
            if test(&self.threads[thread as usize]) {
                total = total.saturating_add(lost);
            }
        }
        total
    }

    /// The count and weight that filters removed from a series.
    pub fn left_out(&self, series: usize) -> (u64, u64) {
        self.left_out.get(&(series as u32)).copied().unwrap_or_default()
    }

    /// The nanoseconds covered, added up over merged captures. It is unknown if one of theirs is.
    pub fn elapsed(&self) -> Option<u64> {
        let mut total = None;
        for span in &self.spans {
            let span = span.as_ref()?;
            total = Some(span.end.saturating_sub(span.start).checked_add(total.unwrap_or(0))?);
        }
        total
    }

    /// The time of day of its time 0, in nanoseconds since 1970.
    pub fn wall_start(&self) -> Option<u64> {
        self.wall_start
    }

    /// How long threads were blocked outside its waits, whatever the filters, if that is known.
    pub fn blocked_elsewhere(&self) -> Option<BlockedElsewhere> {
        self.blocked_elsewhere
    }

    /// Whether it has waits that were watched from outside their program. Of all the sources that
    /// estimate, only that one knows of open waits.
    pub fn has_waits_from_outside(&self) -> bool {
        self.series.iter().any(|it| it.estimated && it.metrics.contains(&Metric::OpenWaits))
    }

    /// Every entry of every series.
    pub fn entries(&self) -> impl Iterator<Item = Entry<'_>> + Clone {
        let rows = self.rows.iter().filter(|row| !row.values.was_emptied());
        rows.map(|row| Entry::new(self, row))
    }

    /// Each measure with its time and weight, if [`crate::Settings::timeline`] was set.
    pub fn timeline(&self) -> impl Iterator<Item = (Entry<'_>, u64, u64)> {
        self.moments.iter().filter_map(|moment| {
            let row = &self.rows[moment.row as usize];
            (!row.values.was_emptied()).then(|| (Entry::new(self, row), moment.time, moment.weight))
        })
    }

    /// A stack of this profile, innermost first.
    pub fn locations(&self, stack: Stack) -> impl DoubleEndedIterator<Item = &Location> + Clone {
        self.stacks.locations(stack).map(|location| &self.locations[location as usize])
    }

    /// Every location, also those that no stack has any longer.
    pub fn all_locations(&self) -> &[Location] {
        &self.locations
    }

    /// The image that holds a location of this profile.
    pub fn image(&self, location: &Location) -> Option<&Image> {
        location.image.map(|image| &self.images[image as usize])
    }

    /// What the recorder saw of its waits, in the order in which it told.
    pub fn wait_facts(&self) -> impl Iterator<Item = &WaitFacts> {
        self.wait_facts.values()
    }

    pub(crate) fn set_rows(&mut self, rows: Arc<Vec<Row>>) {
        self.rows = rows;
        self.rows_of_series = Arc::default();
    }

    pub(crate) fn rows_of_series(&self, series: usize) -> &[u32] {
        let all = self.rows_of_series.get_or_init(|| {
            let mut all = vec![Vec::new(); self.series.len()];
            for (position, row) in self.rows.iter().enumerate() {
                if !row.values.was_emptied() {
                    all[row.key.series as usize].push(position as u32);
                }
            }
            all
        });
        &all[series]
    }

    /// The sums of each series, which saturate.
    pub(crate) fn totals(&self) -> Vec<Values> {
        let mut totals = vec![Values::default(); self.series.len()];
        for row in self.rows.iter() {
            totals[row.key.series as usize].merge(&row.values);
        }
        totals
    }

    /// Refuses totals that have saturated. After that, any sum within a series is exact.
    pub(crate) fn check_overflow<'a>(
        &self,
        totals: impl IntoIterator<Item = &'a Values>,
    ) -> Result<(), Error> {
        for (position, total) in totals.into_iter().enumerate() {
            if total.is_saturated() || self.lost(position, |_| true) == u64::MAX {
                return Err(Error::Overflow(self.series[position].name.clone()));
            }
        }
        Ok(())
    }
}
