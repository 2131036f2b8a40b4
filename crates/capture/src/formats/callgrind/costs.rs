//! What a file holds once it is parsed.

use std::hash::Hash;

use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::names::Names;
use super::stacks::Stacks;
use crate::Series;

#[derive(Default)]
pub(super) struct Profile {
    pub creator: Creator,
    pub events: Vec<String>,
    /// A bit for each event that has a cost below 0.
    pub negative_events: u64,
    pub parts: IndexSet<Part, RandomState>,
    pub images: Names,
    pub files: Names,
    pub names: Names,
    pub functions: IndexSet<Function, RandomState>,
    pub own: Costs<Site>,
    /// By the positions of the caller and the callee in `functions`.
    pub calls: Costs<(u32, u32)>,
    /// What our own files say in comments.
    pub series: Option<Series>,
    pub stacks: Stacks,
    /// A part's totals are more or less than its lines add up to.
    pub wrong_totals: Option<WrongTotals>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Creator {
    /// No line names one.
    #[default]
    Unnamed,
    Callgrind,
    Cachegrind,
    Proftally,
    Other,
}

pub(super) struct WrongTotals {
    pub event: usize,
    pub stated: u64,
    pub sum: u64,
}

/// The process or thread that a part of the file is about.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Part {
    pub pid: Option<i32>,
    /// valgrind's own number for it.
    pub thread: Option<i32>,
    pub program: Box<[u8]>,
}

/// Positions in the profile's tables.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Function {
    pub part: u32,
    pub image: u32,
    pub file: u32,
    pub name: u32,
}

/// A line of a function, which may have been inlined from another file.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Site {
    pub function: u32,
    pub file: u32,
    pub line: u32,
}

/// A cost for each event, by key.
pub(super) struct Costs<Key> {
    keys: IndexSet<Key, RandomState>,
    values: Vec<u64>,
    latest: Option<(Key, usize)>,
}

impl<Key> Default for Costs<Key> {
    fn default() -> Self {
        Self { keys: IndexSet::default(), values: Vec::new(), latest: None }
    }
}

impl<Key: Copy + Eq + Hash> Costs<Key> {
    /// `events` must be the same in every call.
    #[inline]
    pub(super) fn row(&mut self, key: Key, events: usize) -> &mut [u64] {
        let index = match self.latest {
            Some((latest, index)) if latest == key => index,
            _ => {
                let index = self.keys.insert_full(key).0;
                self.values.resize(self.keys.len() * events, 0);
                self.latest = Some((key, index));
                index
            }
        };
        &mut self.values[index * events..][..events]
    }

    pub(super) fn rows(&self) -> impl Iterator<Item = (Key, &[u64])> {
        let events = self.values.len().checked_div(self.keys.len()).unwrap_or(1);
        self.keys.iter().copied().zip(self.values.chunks(events))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }
}
