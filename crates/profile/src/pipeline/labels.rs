//! Keeps a capture's label sets, and locates the addresses in them while those are valid.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use foldhash::HashMap;
use proftally_capture::{Label, LabelsId};

use super::locate::Locator;
use super::text::Texts;
use crate::{LabelSet, LabelValue, Stack, WaitFacts, WaitObject};

/// The position of the set that has no labels.
const NO_LABELS: u32 = 0;

pub(super) struct Labels {
    pub(super) sets: Arc<Vec<LabelSet>>,
    /// By the position of their set.
    pub(super) wait_facts: Arc<BTreeMap<u32, WaitFacts>>,
    positions: HashMap<LabelsId, u32>,
    texts: Texts,
}

impl Labels {
    pub(super) fn new() -> Self {
        Self {
            sets: Arc::new(vec![LabelSet::new()]),
            wait_facts: Arc::default(),
            positions: HashMap::default(),
            texts: Texts::default(),
        }
    }

    /// `variable_at` finds the static variable at an address in a process.
    pub(super) fn define(
        &mut self,
        id: LabelsId,
        labels: &[Label<'_>],
        locator: &Locator,
        mut variable_at: impl FnMut(i32, u64) -> Option<(String, u64)>,
    ) {
        let mut set = BTreeMap::new();
        let mut facts = WaitFacts::default();
        for label in labels {
            match *label {
                Label::Text(key, text) => {
                    set.insert(self.texts.intern(key), LabelValue::Text(self.texts.intern(text)));
                }
                Label::Number(key, number, unit) => {
                    let unit = self.texts.intern(unit);
                    set.insert(self.texts.intern(key), LabelValue::Number(number, unit));
                }
                Label::Kind(kind) => facts.kind = Some(kind),
                Label::Holder(stack) => facts.holder = Some(locator.defined_stack(stack)),
                Label::Object { pid, address, generation, born } => {
                    let variable = variable_at(pid, address);
                    let born = born.map(|stack| locator.defined_stack(stack));
                    facts.object = Some(WaitObject { pid, address, generation, variable, born });
                }
                _ => {}
            }
        }
        let position = self.add(set.into_iter().collect(), facts);
        self.positions.insert(id, position);
    }

    /// Moves each position to a set that is the same for like waits of any process: its object
    /// stands for all those with that variable or birthplace.
    pub(super) fn fold_objects<'a>(&mut self, positions: impl Iterator<Item = &'a mut u32>) {
        let mut positions: Vec<&mut u32> = positions.filter(|it| **it != NO_LABELS).collect();
        positions.sort_unstable();
        let mut folded = HashMap::default();
        for position in positions {
            let mut set = self.sets[*position as usize].clone();
            set.retain(|(key, _)| &**key != "holder_tid");
            let mut facts = self.wait_facts.get(position).cloned().unwrap_or_default();
            if let Some(object) = &mut facts.object {
                (object.pid, object.address, object.generation) = (0, 0, 0);
            }
            *position = *folded
                .entry((set, facts))
                .or_insert_with_key(|(set, facts)| self.add(set.clone(), facts.clone()));
        }
    }

    fn add(&mut self, set: LabelSet, facts: WaitFacts) -> u32 {
        let position = self.sets.len() as u32;
        Arc::make_mut(&mut self.sets).push(set);
        if facts != WaitFacts::default() {
            Arc::make_mut(&mut self.wait_facts).insert(position, facts);
        }
        position
    }

    pub(super) fn undefine(&mut self, id: LabelsId) {
        self.positions.remove(&id);
    }

    /// Keeps only the sets that are defined and those at the positions `in_use`, which it renumbers.
    pub(super) fn retain<'a>(&'a mut self, in_use: impl Iterator<Item = &'a mut u32>) {
        let mut former_sets = Arc::unwrap_or_clone(mem::take(&mut self.sets));
        let mut former_facts = Arc::unwrap_or_clone(mem::take(&mut self.wait_facts));
        let (mut sets, mut facts) = (vec![LabelSet::new()], BTreeMap::new());
        let mut in_use: Vec<&mut u32> = in_use.chain(self.positions.values_mut()).collect();
        in_use.sort_unstable();
        let mut latest = NO_LABELS;
        for position in in_use {
            if *position != latest {
                latest = *position;
                facts.extend(former_facts.remove(&latest).map(|it| (sets.len() as u32, it)));
                sets.push(mem::take(&mut former_sets[latest as usize]));
            }
            *position = sets.len() as u32 - 1;
        }
        drop(former_sets);
        (self.sets, self.wait_facts) = (Arc::new(sets), Arc::new(facts));
        self.texts.drop_unused();
    }

    /// The stacks that the sets refer to.
    pub(super) fn stacks_mut(&mut self) -> impl Iterator<Item = &mut Stack> {
        Arc::make_mut(&mut self.wait_facts).values_mut().flat_map(|facts| {
            let born = facts.object.as_mut().and_then(|object| object.born.as_mut());
            facts.holder.as_mut().into_iter().chain(born)
        })
    }

    #[inline]
    pub(super) fn position(&self, id: Option<LabelsId>) -> u32 {
        id.and_then(|id| self.positions.get(&id).copied()).unwrap_or(NO_LABELS)
    }
}
