//! Turns entries into the rows of a report.

mod field;
mod parts;

use foldhash::HashMap;

pub use field::{Field, Value};
use parts::Parts;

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
    profile: &'a Profile,
    inclusive: bool,
    parts: Parts<'a>,
}

impl<'a> Grouper<'a> {
    /// A grouper for selections of `profile`.
    pub fn new(profile: &'a Profile, grouping: Grouping<'a>) -> Self {
        Self { profile, inclusive: grouping.inclusive, parts: Parts::new(profile, grouping) }
    }

    /// The rows, heaviest first.
    pub fn group(&mut self, selection: &Selection<'a>) -> Vec<Group<'a>> {
        let mut rows = Rows { selection, groups: Vec::new(), index: HashMap::default() };
        // For each code part: its latest context and row, and the last entry that was added to it.
        let mut recent: Vec<Option<(u32, usize, u32)>> = Vec::new();
        for &index in &selection.rows {
            let entry = selection.entry(index);
            let (context, charged) = (self.parts.context(entry), self.parts.charged(entry));
            let own = rows.position(context, charged, &self.parts);
            rows.groups[own].own.rows.push(index);
            if !self.inclusive {
                continue;
            }
            let stack = entry.row.key.stack;
            self.parts.learn(self.profile.stacks.locations(stack));
            recent.resize(self.parts.code_count(), None);
            let passed = self.profile.stacks.locations(stack).flat_map(|it| self.parts.code(it));
            for &code in [charged].iter().chain(passed) {
                let position = match recent[code as usize] {
                    Some((_, _, last)) if last == index => continue,
                    Some((known, position, _)) if known == context => position,
                    _ => rows.position(context, code, &self.parts),
                };
                recent[code as usize] = Some((context, position, index));
                rows.groups[position].inclusive_count += entry.count();
                rows.groups[position].inclusive_weight += entry.weight();
            }
        }
        rows.sorted()
    }
}

struct Rows<'a, 's> {
    selection: &'s Selection<'a>,
    groups: Vec<Group<'a>>,
    index: HashMap<(u32, u32), usize>,
}

impl<'a> Rows<'a, '_> {
    fn position(&mut self, context: u32, code: u32, parts: &Parts<'a>) -> usize {
        let position = *self.index.entry((context, code)).or_insert_with(|| {
            self.groups.push(Group {
                key: parts.key(context, code),
                own: Selection { rows: Vec::new(), ..*self.selection },
                inclusive_count: 0,
                inclusive_weight: 0,
                has_aliases: false,
            });
            self.groups.len() - 1
        });
        self.groups[position].has_aliases |= parts.has_aliases(code);
        position
    }

    fn sorted(self) -> Vec<Group<'a>> {
        let rank =
            |group: &Group<'_>| (group.own.weight(), group.own.count(), group.inclusive_weight);
        let mut ranked: Vec<_> = self.groups.into_iter().map(|it| (rank(&it), it)).collect();
        ranked.sort_by(|a, b| b.0.cmp(&a.0).then_with(|| a.1.key.cmp(&b.1.key)));
        ranked.into_iter().map(|(_, group)| group).collect()
    }
}
