//! Interned call stacks.

use std::sync::Arc;

use crate::index::Index;

/// A call stack of one profile.
///
/// The innermost location is kept apart from its callers, because they repeat far more often.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stack {
    leaf: u32,
    callers: u32,
}

impl Stack {
    pub(crate) const EMPTY: Self = Self { leaf: u32::MAX, callers: 0 };

    #[inline]
    pub(crate) fn bits(self) -> u64 {
        u64::from(self.leaf) << 32 | u64::from(self.callers)
    }

    pub(crate) fn has_callers_of(self, other: Self) -> bool {
        self.callers == other.callers
    }

    pub(crate) fn leaf(self) -> Option<u32> {
        (self != Self::EMPTY).then_some(self.leaf)
    }
}

/// Lists of callers, back to back. List 0 is the empty one.
#[derive(Clone, Debug)]
pub(crate) struct Stacks {
    locations: Vec<u32>,
    bounds: Vec<usize>,
}

impl Default for Stacks {
    fn default() -> Self {
        Self { locations: Vec::new(), bounds: vec![0, 0] }
    }
}

impl Stacks {
    /// A stack's locations, innermost first.
    pub(crate) fn locations(
        &self,
        stack: Stack,
    ) -> impl DoubleEndedIterator<Item = u32> + Clone + '_ {
        stack.leaf().into_iter().chain(self.callers(stack.callers).iter().copied())
    }

    /// The number of frames in all lists.
    pub(crate) fn size(&self) -> usize {
        self.locations.len()
    }

    fn callers(&self, list: u32) -> &[u32] {
        &self.locations[self.bounds[list as usize]..self.bounds[list as usize + 1]]
    }
}

/// Adds each distinct stack to [`Stacks`] once.
#[derive(Debug, Default)]
pub(crate) struct StackInterner {
    stacks: Arc<Stacks>,
    index: Index,
}

impl StackInterner {
    /// The stack of these locations, innermost first.
    #[inline]
    pub(crate) fn intern(&mut self, locations: &[u32]) -> Stack {
        match locations {
            [] => Stack::EMPTY,
            &[leaf] => Stack { leaf, callers: 0 },
            [leaf, callers @ ..] => Stack { leaf: *leaf, callers: self.intern_callers(callers) },
        }
    }

    pub(crate) fn stacks(&self) -> Arc<Stacks> {
        Arc::clone(&self.stacks)
    }

    /// The locations of a stack's callers, innermost first.
    pub(crate) fn callers(&self, stack: Stack) -> &[u32] {
        self.stacks.callers(stack.callers)
    }

    fn intern_callers(&mut self, callers: &[u32]) -> u32 {
        let hash = self.index.hash(callers);
        if let Some(list) = self.index.find(hash, |list| self.stacks.callers(list) == callers) {
            return list;
        }
        let stacks = Arc::make_mut(&mut self.stacks);
        let list = (stacks.bounds.len() - 1) as u32;
        stacks.locations.extend_from_slice(callers);
        stacks.bounds.push(stacks.locations.len());
        self.index.insert(hash, list);
        list
    }
}
