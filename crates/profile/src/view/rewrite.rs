//! The same measures under other stacks: with frames hidden, or with a root for those that are cut.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use proftally_capture::Metric;

use crate::stacks::StackInterner;
use crate::{CUT_STACK, Frame, HIDDEN, Location, NO_OWN_CODE, NameTest, OwnCode, Profile};
use crate::{Stack, UNKNOWN};

impl Profile {
    /// The profile before its stacks were rewritten, with the same entries in the same order.
    pub fn as_recorded(&self) -> &Self {
        self.recorded.as_deref().unwrap_or(self)
    }

    /// Makes [`Self::as_recorded`] give the profile as it is now.
    pub fn remembered(mut self) -> Self {
        self.recorded = Some(Arc::new(self.clone()));
        self
    }

    /// Without the frames of matching functions, inlined or not. Their cost goes to the caller.
    pub fn hiding(&self, test: NameTest<'_>) -> Self {
        let is_hidden = |frame: Option<&Frame>| match frame {
            Some(frame) => self.is_match(test, &frame.function),
            None => test(UNKNOWN),
        };
        self.keeping(HIDDEN, &|_, frame| !is_hidden(frame))
    }

    /// With only the frames of the user's own code.
    pub fn with_only_own_code(&self) -> Self {
        let own = OwnCode::new(self);
        let keeps = |location: &Location, frame: Option<&Frame>| {
            location.is_cut_root() || own.is_own(location, frame)
        };
        self.keeping(NO_OWN_CODE, &keeps)
    }

    /// Each stack that ends before its outermost frame gets [`CUT_STACK`] in that place.
    ///
    /// `recorded` has the same entries with the stacks as they were recorded, and decides. A whole
    /// stack and a cut one may have become the same since.
    pub fn with_cut_root(mut self, recorded: &Self) -> Self {
        let cut = recorded.cut_stacks();
        if cut.is_empty() {
            return self;
        }
        let root = self.add_placeholder(CUT_STACK);
        let locations = Arc::clone(&self.locations);
        let is_cut = |row: usize| cut.contains(&recorded.rows[row].key.stack);
        self.with_stacks(&is_cut, |is_cut, stack| {
            if is_cut && stack.last().is_some_and(|&it| !locations[it as usize].is_cut_root()) {
                stack.push(root);
            }
        })
    }

    /// All rows of a stack are judged together, since one may take back what another added.
    fn cut_stacks(&self) -> HashSet<Stack> {
        if !self.series.iter().any(|series| series.metrics.contains(&Metric::CutStacks)) {
            return HashSet::default();
        }
        let mut lead_of_cut: HashMap<Stack, i128> = HashMap::default();
        for row in self.rows.iter().filter(|row| row.key.stack.leaf().is_some()) {
            let cut = row.values.net(Metric::CutStacks);
            *lead_of_cut.entry(row.key.stack).or_default() +=
                2 * cut - i128::from(row.values.count);
        }
        lead_of_cut.into_iter().filter(|&(_, lead)| lead > 0).map(|(stack, _)| stack).collect()
    }

    /// A whole stack that keeps no frame gets one named `placeholder`. Of a cut one it is not
    /// known what it would have kept.
    fn keeping(
        &self,
        placeholder: &str,
        keeps: &dyn Fn(&Location, Option<&Frame>) -> bool,
    ) -> Self {
        let mut narrower = self.clone();
        let mut is_kept = Vec::with_capacity(self.locations.len());
        for (index, location) in self.locations.iter().enumerate() {
            let Some(holder) = location.frames.last() else {
                is_kept.push(keeps(location, None));
                continue;
            };
            let kept: Vec<&Frame> =
                location.frames.iter().filter(|frame| keeps(location, Some(frame))).collect();
            is_kept.push(!kept.is_empty());
            if let Some(&outermost) = kept.last().filter(|_| kept.len() < location.frames.len()) {
                let changed = &mut Arc::make_mut(&mut narrower.locations)[index];
                if !std::ptr::eq(outermost, holder) {
                    (changed.function_start, changed.has_aliases) = (None, false);
                }
                changed.frames = kept.into_iter().cloned().collect();
            }
        }
        let [of_whole, of_cut] = [placeholder, CUT_STACK].map(|it| narrower.add_placeholder(it));
        let cut = self.cut_stacks();
        narrower.with_stacks(&|row| cut.contains(&self.rows[row].key.stack), |is_cut, stack| {
            let was_empty = stack.is_empty();
            stack.retain(|&index| is_kept[index as usize]);
            if stack.is_empty() && !was_empty {
                stack.push(if is_cut { of_cut } else { of_whole });
            }
        })
    }

    fn add_placeholder(&mut self, name: &str) -> u32 {
        self.add_location(Location { frames: vec![Frame::stand_in(name)], ..Location::default() })
    }

    pub(super) fn add_location(&mut self, location: Location) -> u32 {
        Arc::make_mut(&mut self.locations).push(location);
        self.locations.len() as u32 - 1
    }

    /// `change` gets each distinct stack, innermost first, and whether its row `is_marked`.
    pub(super) fn with_stacks(
        mut self,
        is_marked: &dyn Fn(usize) -> bool,
        mut change: impl FnMut(bool, &mut Vec<u32>),
    ) -> Self {
        let rows_of_standouts = self.rows_of_standouts();
        let mut interner = StackInterner::default();
        let mut known: HashMap<(Stack, bool), Stack> = HashMap::default();
        let mut locations = Vec::new();
        for (position, row) in Arc::make_mut(&mut self.rows).iter_mut().enumerate() {
            let (stack, is_marked) = (row.key.stack, is_marked(position));
            row.key.stack = *known.entry((stack, is_marked)).or_insert_with(|| {
                locations.clear();
                locations.extend(self.stacks.locations(stack));
                change(is_marked, &mut locations);
                interner.intern(&locations)
            });
        }
        self.stacks = interner.stacks();
        let mut rows = rows_of_standouts.into_iter();
        self.standouts.retain_mut(|standout| {
            let Some(row) = rows.next().flatten() else { return false };
            standout.activity.stack = self.rows[row].key.stack;
            true
        });
        self
    }
}
