//! The groups of one selection, as numbers only.

use std::cmp::Reverse;

use super::Group;
use super::parts::{GroupKey, Parts};
use crate::index::Index;
use crate::values::Values;
use crate::{Profile, Selection};

const MANY_ROWS: usize = 1 << 16;

pub(super) struct GroupTable<'a> {
    profile: &'a Profile,
    series: usize,
    keys: Vec<GroupKey>,
    /// The profile's rows, group after group. Group `n` has `bounds[n]..bounds[n + 1]` of them.
    rows: Vec<u32>,
    bounds: Vec<u32>,
    /// Empty unless inclusive values were asked for.
    inclusive: Vec<Inclusive>,
}

#[derive(Clone, Copy, Default)]
struct Inclusive {
    count: u64,
    weight: u64,
    /// The latest row that was added, since a recursive stack passes through a group many times.
    latest_row: Option<u32>,
}

/// Numbers the distinct keys.
#[derive(Default)]
struct Numbering {
    keys: Vec<GroupKey>,
    index: Index,
    /// The latest group of each code part. It saves most lookups along a stack.
    latest_of_code: Vec<Option<Latest>>,
}

#[derive(Clone, Copy)]
struct Latest {
    context: u32,
    group: u32,
    size: Option<u64>,
}

impl<'a> GroupTable<'a> {
    pub(super) fn new(
        selection: &Selection<'a>,
        parts: &mut Parts<'a>,
        is_inclusive: bool,
    ) -> Self {
        let profile = selection.profile;
        // Room that stays unused costs nothing, while each doubling would leave a copy behind.
        let keys = Vec::with_capacity(selection.rows.len());
        let mut numbering = Numbering { keys, ..Numbering::default() };
        let mut inclusive: Vec<Inclusive> = Vec::new();
        let mut owners: Vec<u32> = Vec::with_capacity(selection.rows.len());
        for &row in &selection.rows {
            let entry = selection.entry(row);
            let key = GroupKey { context: parts.context(entry), code: parts.charged(entry), row };
            let size = parts.size_class(key);
            let owner = numbering.group(key, size, parts);
            owners.push(owner);
            // Where each row is a group, the index's last doubling would be the report's peak.
            if owners.len() == MANY_ROWS && numbering.keys.len() == MANY_ROWS {
                numbering.index.reserve(selection.rows.len() - MANY_ROWS);
            }
            if !is_inclusive {
                continue;
            }
            let (count, weight) = (entry.count(), entry.weight());
            let mut pass_through = |group: u32| {
                if inclusive.len() <= group as usize {
                    inclusive.resize(group as usize + 1, Inclusive::default());
                }
                let sums = &mut inclusive[group as usize];
                if sums.latest_row != Some(row) {
                    sums.latest_row = Some(row);
                    sums.count += count;
                    sums.weight += weight;
                }
            };
            pass_through(owner);
            for location in profile.stacks.locations(entry.row.key.stack) {
                parts.learn(location);
                for &code in parts.code(location) {
                    pass_through(numbering.group(GroupKey { code, ..key }, size, parts));
                }
            }
        }
        let Numbering { keys, index, .. } = numbering;
        drop(index);
        let (rows, bounds) = sort_by_group(&selection.rows, &owners, keys.len());
        Self { profile, series: selection.series, keys, rows, bounds, inclusive }
    }

    /// The groups, heaviest first, and equal ones in the order of their keys.
    pub(super) fn ranking(&self, parts: &Parts<'a>) -> Vec<u32> {
        let mut ranking: Vec<u32> = (0..self.keys.len() as u32).collect();
        let sum = |group: u32, value: fn(&Values) -> u64| -> u64 {
            let rows = self.own_rows(group).iter();
            rows.map(|&row| value(&self.profile.rows[row as usize].values)).sum()
        };
        let weights: Vec<u64> =
            ranking.iter().map(|&group| sum(group, |values| values.weight)).collect();
        ranking.sort_unstable_by_key(|&group| Reverse(weights[group as usize]));
        // Counts are added up only for ties, so that a million groups need no room for them.
        for tied in ranking.chunk_by_mut(|&a, &b| weights[a as usize] == weights[b as usize]) {
            if tied.len() == 1 {
                continue;
            }
            let mut counted: Vec<(u64, u32)> =
                tied.iter().map(|&group| (sum(group, |values| values.count), group)).collect();
            counted.sort_unstable_by(|&(a_count, a), &(b_count, b)| {
                b_count
                    .cmp(&a_count)
                    .then_with(|| self.inclusive(b).weight.cmp(&self.inclusive(a).weight))
                    .then_with(|| parts.compare(self.keys[a as usize], self.keys[b as usize]))
                    .then(a.cmp(&b))
            });
            for (place, (_, group)) in tied.iter_mut().zip(counted) {
                *place = group;
            }
        }
        ranking
    }

    pub(super) fn group(&self, group: u32, parts: &Parts<'a>) -> Group<'a> {
        let key = self.keys[group as usize];
        let rows = self.own_rows(group).to_vec();
        Group {
            key: parts.values(key),
            own: Selection { profile: self.profile, series: self.series, rows },
            inclusive_count: self.inclusive(group).count,
            inclusive_weight: self.inclusive(group).weight,
            has_aliases: parts.has_aliases(key.code),
        }
    }

    fn own_rows(&self, group: u32) -> &[u32] {
        let group = group as usize;
        &self.rows[self.bounds[group] as usize..self.bounds[group + 1] as usize]
    }

    fn inclusive(&self, group: u32) -> Inclusive {
        self.inclusive.get(group as usize).copied().unwrap_or_default()
    }
}

impl Numbering {
    #[inline(always)]
    fn group(&mut self, key: GroupKey, size: Option<u64>, parts: &Parts<'_>) -> u32 {
        match self.latest_of_code.get(key.code as usize) {
            Some(Some(latest)) if (latest.context, latest.size) == (key.context, size) => {
                latest.group
            }
            _ => self.look_up(key, size, parts),
        }
    }

    fn look_up(&mut self, key: GroupKey, size: Option<u64>, parts: &Parts<'_>) -> u32 {
        let is_same = |group: u32| {
            let known = self.keys[group as usize];
            (known.context, known.code) == (key.context, key.code)
                && parts.size_class(known) == size
        };
        let hash = self.index.hash((key.context, key.code, size));
        let group = self.index.find(hash, is_same).unwrap_or_else(|| {
            self.keys.push(key);
            let group = self.keys.len() as u32 - 1;
            self.index.insert(hash, group);
            group
        });
        self.latest_of_code.resize(parts.code_count(), None);
        self.latest_of_code[key.code as usize] = Some(Latest { context: key.context, group, size });
        group
    }
}

/// A counting sort of `rows` by their `owners`, and where each owner's rows start.
fn sort_by_group(rows: &[u32], owners: &[u32], groups: usize) -> (Vec<u32>, Vec<u32>) {
    let mut bounds = vec![0_u32; groups + 1];
    for &owner in owners {
        bounds[owner as usize] += 1;
    }
    for group in 1..bounds.len() {
        bounds[group] += bounds[group - 1];
    }
    let mut sorted = vec![0; rows.len()];
    for (&row, &owner) in rows.iter().zip(owners).rev() {
        bounds[owner as usize] -= 1;
        sorted[bounds[owner as usize] as usize] = row;
    }
    (sorted, bounds)
}
