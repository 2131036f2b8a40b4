//! The result of tallying: interned threads, locations, stacks and labels, with their values.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use proftally_capture::Series;

use crate::stacks::{Stack, Stacks};
use crate::values::Values;
use crate::{Entry, Error};

/// Named stacks with their threads, labels and values, from one or more captures.
#[derive(Debug, Default)]
pub struct Profile {
    pub(crate) series: Vec<Series>,
    /// Rows may repeat a key, and the tables below may hold items that no row uses.
    pub(crate) rows: Vec<Row>,
    pub(crate) threads: Vec<Thread>,
    pub(crate) images: Vec<Image>,
    pub(crate) locations: Vec<Location>,
    pub(crate) stacks: Stacks,
    pub(crate) label_sets: Vec<LabelSet>,
    /// Dropped measures, by series and thread.
    pub(crate) lost: BTreeMap<(u32, u32), u64>,
    /// The count and weight that filters removed, by series.
    pub(crate) left_out: BTreeMap<u32, (u64, u64)>,
    /// Why an image's addresses have no names, by image.
    pub(crate) why_unknown: BTreeMap<u32, crate::Unnamed>,
    /// Trouble with symbols, however few addresses it concerns. A merge does not keep these.
    pub symbol_warnings: Vec<crate::SymbolWarning>,
    /// How the stack dumps fared. A merge does not keep this.
    pub cut_stacks: crate::CutStacks,
    /// A part of a run was not recorded, or was cut from its capture.
    pub(crate) is_partial: bool,
    pub(crate) moments: Vec<Moment>,
    pub(crate) elapsed: Option<u64>,
    pub(crate) elapsed_in_window: Option<u64>,
    pub(crate) wall_start: Option<u64>,
}

#[derive(Clone, Debug)]
pub(crate) struct Row {
    pub(crate) key: Key,
    pub(crate) values: Values,
}

/// What measures must share to be added up. The numbers index the profile's tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Key {
    pub(crate) series: u32,
    pub(crate) thread: u32,
    pub(crate) labels: u32,
    pub(crate) stack: Stack,
    pub(crate) size: Option<u64>,
    /// See [`crate::values::wait_bucket`].
    pub(crate) wait_bucket: u16,
    pub(crate) outside_window: bool,
}

/// A key is hashed for every record, so it goes in as two wide words rather than field by field.
impl Hash for Key {
    #[inline]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        let pair = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
        let wide = |high: u64, low: u64| u128::from(high) << 64 | u128::from(low);
        hasher.write_u128(wide(pair(self.thread, self.labels), self.stack.bits()));
        hasher.write_u128(wide(pair(self.series, self.wait_bucket.into()), self.size.unwrap_or(0)));
    }
}

/// One measure, kept for a timeline.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Moment {
    pub(crate) row: u32,
    pub(crate) time: u64,
    pub(crate) weight: u64,
}

/// Labels, sorted by key.
pub(crate) type LabelSet = Vec<(Arc<str>, LabelValue)>;

/// A label's value.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum LabelValue {
    /// Text.
    Text(Arc<str>),
    /// A number and its unit, which may be empty.
    Number(i64, Arc<str>),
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
    /// Tells recordings apart, so that their ids never blend. It does not depend on merge order.
    pub(crate) origin: Option<Arc<str>>,
    /// The position of its capture among those merged.
    pub(crate) input: u32,
}

/// A file that holds code.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Image {
    /// The path in the capture.
    pub path: Arc<str>,
    pub(crate) build_id: Vec<u8>,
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
    pub(crate) has_aliases: bool,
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
        let threads = self.lost.range((series as u32, 0)..=(series as u32, u32::MAX));
        threads.filter(|(key, _)| test(&self.threads[key.1 as usize])).map(|(_, lost)| lost).sum()
    }

    /// The count and weight that filters removed from a series.
    pub fn left_out(&self, series: usize) -> (u64, u64) {
        self.left_out.get(&(series as u32)).copied().unwrap_or_default()
    }

    /// The nanoseconds covered, added up over merged captures.
    pub fn elapsed(&self) -> Option<u64> {
        self.elapsed
    }

    /// Every entry of every series.
    pub fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        self.rows.iter().map(|row| Entry::new(self, row))
    }

    /// Each measure with its time and weight, if [`crate::Settings::timeline`] was set.
    pub fn timeline(&self) -> impl Iterator<Item = (Entry<'_>, u64, u64)> {
        let entry = |moment: &Moment| Entry::new(self, &self.rows[moment.row as usize]);
        self.moments.iter().map(move |moment| (entry(moment), moment.time, moment.weight))
    }

    /// The image that holds a location of this profile.
    pub fn image(&self, location: &Location) -> Option<&Image> {
        location.image.map(|image| &self.images[image as usize])
    }

    /// Values saturate as they are tallied. After this check, any sum within a series is exact.
    pub(crate) fn checked(self) -> Result<Self, Error> {
        let mut totals = vec![(Values::default(), 0_u64); self.series.len()];
        for row in &self.rows {
            totals[row.key.series as usize].0.merge(&row.values);
        }
        for (&(series, _), &lost) in &self.lost {
            let total = &mut totals[series as usize].1;
            *total = total.saturating_add(lost);
        }
        match totals.iter().position(|(values, lost)| values.is_saturated() || *lost == u64::MAX) {
            Some(series) => Err(Error::Overflow(self.series[series].name.clone())),
            None => Ok(self),
        }
    }
}
