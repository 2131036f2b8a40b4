//! Interned call stacks.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

/// The innermost location, kept apart from its callers because they repeat far more often.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Stack {
    leaf: u32,
    callers: u32,
}

impl Stack {
    pub(crate) const EMPTY: Self = Self { leaf: u32::MAX, callers: 0 };

    pub(crate) fn leaf(self) -> Option<u32> {
        (self != Self::EMPTY).then_some(self.leaf)
    }
}

/// Lists of callers, back to back. List 0 is the empty one.
#[derive(Debug)]
pub(crate) struct Stacks {
    locations: Vec<u32>,
    bounds: Vec<usize>,
    /// Each list with half of its hash, so that growing does not read the lists again.
    index: HashTable<(u32, u32)>,
    hasher: RandomState,
}

impl Default for Stacks {
    fn default() -> Self {
        let (index, hasher) = Default::default();
        Self { locations: Vec::new(), bounds: vec![0, 0], index, hasher }
    }
}

impl Stacks {
    /// The stack of these locations, innermost first.
    #[inline]
    pub(crate) fn intern(&mut self, locations: &[u32]) -> Stack {
        match locations {
            [] => Stack::EMPTY,
            &[leaf] => Stack { leaf, callers: 0 },
            [leaf, callers @ ..] => Stack { leaf: *leaf, callers: self.intern_callers(callers) },
        }
    }

    /// A stack's locations, innermost first.
    pub(crate) fn locations(
        &self,
        stack: Stack,
    ) -> impl DoubleEndedIterator<Item = u32> + Clone + '_ {
        stack.leaf().into_iter().chain(self.callers(stack.callers).iter().copied())
    }

    fn callers(&self, list: u32) -> &[u32] {
        &self.locations[self.bounds[list as usize]..self.bounds[list as usize + 1]]
    }

    fn intern_callers(&mut self, callers: &[u32]) -> u32 {
        let hash = self.hasher.hash_one(callers) as u32;
        let widen = |hash: u32| u64::from(hash) << 32 | u64::from(hash);
        let is_same = |&(list, known): &(u32, u32)| known == hash && self.callers(list) == callers;
        if let Some(&(list, _)) = self.index.find(widen(hash), is_same) {
            return list;
        }
        let list = (self.bounds.len() - 1) as u32;
        self.locations.extend_from_slice(callers);
        self.bounds.push(self.locations.len());
        self.index.insert_unique(widen(hash), (list, hash), |&(_, hash)| widen(hash));
        list
    }
}
