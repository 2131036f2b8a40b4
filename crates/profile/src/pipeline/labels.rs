//! Keeps a capture's label sets, and locates the addresses in them while those are valid.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use proftally_capture::{Label, LabelsId};

use super::locate::Locator;
use super::text::Texts;
use crate::{LabelSet, LabelValue, WaitFacts, WaitObject};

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
        let position = self.sets.len() as u32;
        Arc::make_mut(&mut self.sets).push(set.into_iter().collect());
        if facts != WaitFacts::default() {
            Arc::make_mut(&mut self.wait_facts).insert(position, facts);
        }
        self.positions.insert(id, position);
    }

    #[inline]
    pub(super) fn position(&self, id: Option<LabelsId>) -> u32 {
        id.and_then(|id| self.positions.get(&id).copied()).unwrap_or(NO_LABELS)
    }
}
