//! Turns entries into the rows of a report.

mod field;
mod parts;
mod table;

pub use field::{Field, Value};
use parts::Parts;
use table::GroupTable;

use crate::{NameTest, Profile, Selection};

/// How entries become rows.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Grouping<'a> {
    /// One row for each combination of these.
    pub fields: Vec<Field>,
    /// Which frame an entry's own values go to.
    pub charge: Charge,
    /// Inlined functions are rows of their own.
    pub inline: bool,
    /// Also add each entry, once, to every row that its stack passes through.
    pub inclusive: bool,
    /// Functions that are never a site.
    pub skip: Option<NameTest<'a>>,
    /// A site is the user's own code or nothing, and never a library's.
    pub has_own_sites: bool,
}

impl Grouping<'_> {
    /// By these fields, with each entry charged to its innermost address.
    pub fn by(fields: &[Field]) -> Self {
        Self { fields: fields.to_vec(), ..Self::default() }
    }
}

/// Which frame of a stack is charged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Charge {
    /// The innermost, named or not.
    #[default]
    Innermost,
    /// The first that has a name; failing that, the first in an image.
    FirstNamed,
}

/// One row.
#[non_exhaustive]
pub struct Group<'a> {
    /// A value for each field.
    pub key: Vec<Value>,
    /// The entries charged to it.
    pub own: Selection<'a>,
    /// The count of the entries that pass through it, under [`Grouping::inclusive`].
    pub inclusive_count: u64,
    /// Their weight.
    pub inclusive_weight: u64,
    /// The linker merged other functions with its function.
    pub has_aliases: bool,
}

/// Groups selections of one profile, and remembers what it learned from one to the next.
pub struct Grouper<'a> {
    inclusive: bool,
    parts: Parts<'a>,
}

impl<'a> Grouper<'a> {
    /// A grouper for selections of `profile`.
    pub fn new(profile: &'a Profile, grouping: Grouping<'a>) -> Self {
        Self { inclusive: grouping.inclusive, parts: Parts::new(profile, grouping) }
    }

    /// The rows, heaviest first.
    pub fn group(&mut self, selection: &Selection<'a>) -> Vec<Group<'a>> {
        self.ranked(selection).collect()
    }

    /// The rows, heaviest first. Each is built when it is reached, so a million take little room.
    pub fn ranked(
        &mut self,
        selection: &Selection<'a>,
    ) -> impl ExactSizeIterator<Item = Group<'a>> {
        let table = GroupTable::new(selection, &mut self.parts, self.inclusive);
        let parts = &self.parts;
        table.ranking(parts).into_iter().map(move |group| table.group(group, parts))
    }
}
