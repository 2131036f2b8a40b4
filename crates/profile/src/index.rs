//! Finds items that are kept elsewhere, by their position.

use std::hash::{BuildHasher, Hash};

use foldhash::fast::RandomState;
use hashbrown::HashTable;

/// Each position is stored with its item's hash, so that growing does not read the items again.
#[derive(Debug, Default)]
pub(crate) struct Index {
    table: HashTable<(u32, u32)>,
    hasher: RandomState,
}

impl Index {
    #[inline]
    pub(crate) fn hash(&self, item: impl Hash) -> u32 {
        self.hasher.hash_one(item) as u32
    }

    #[inline]
    pub(crate) fn find(&self, hash: u32, is_at: impl Fn(u32) -> bool) -> Option<u32> {
        let found = self.table.find(widen(hash), |&(at, known)| known == hash && is_at(at));
        found.map(|&(at, _)| at)
    }

    pub(crate) fn reserve(&mut self, more: usize) {
        self.table.reserve(more, |&(_, hash)| widen(hash));
    }

    pub(crate) fn insert(&mut self, hash: u32, position: u32) {
        self.table.insert_unique(widen(hash), (position, hash), |&(_, hash)| widen(hash));
    }
}

/// The table reads both ends of a hash.
#[inline]
fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}
