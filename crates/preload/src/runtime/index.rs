//! A private hash index of shared entries. It can grow without moving any of them.

use core::hash::{Hash, Hasher};
use core::mem;

use crate::layout::{Entry, Record};
use crate::mix::mix;
use crate::runtime::pages::Pages;

const FIRST_CAPACITY: usize = 256;

/// All zeros is an empty one.
pub(crate) struct Index {
    buckets: Pages<Bucket>,
    length: usize,
}

#[derive(Clone, Copy)]
struct Bucket {
    hash: u32,
    /// 0 in an empty bucket.
    tag: u32,
    entry: *const (),
}

impl Index {
    #[inline(always)]
    pub(crate) fn find<T: Record>(
        &self,
        hash: u32,
        mut is_wanted: impl FnMut(&Entry<T>) -> bool,
    ) -> Option<&'static Entry<T>> {
        let mut position = hash as usize;
        loop {
            let bucket = self.buckets.get(position & self.buckets.len().wrapping_sub(1))?;
            if bucket.hash == hash && bucket.tag == T::TAG {
                // SAFETY: `insert` stored an entry with this tag.
                let entry = unsafe { &*bucket.entry.cast() };
                if is_wanted(entry) {
                    return Some(entry);
                }
            } else if bucket.tag == 0 {
                return None;
            }
            position += 1;
        }
    }

    /// Makes room for one more. Call it before making the entry, so that none is left unindexed.
    pub(crate) fn reserve(&mut self) -> Option<()> {
        if self.length * 2 < self.buckets.len() {
            return Some(());
        }
        // SAFETY: all zeros is an empty bucket.
        let larger = unsafe { Pages::zeroed(FIRST_CAPACITY.max(self.buckets.len() * 2)) }?;
        let old = mem::replace(&mut self.buckets, larger);
        for &bucket in old.iter() {
            if bucket.tag != 0 {
                self.place(bucket);
            }
        }
        Some(())
    }

    pub(crate) fn insert<T: Record>(&mut self, hash: u32, entry: &'static Entry<T>) {
        self.place(Bucket { hash, tag: T::TAG, entry: (&raw const *entry).cast() });
        self.length += 1;
    }

    pub(crate) fn clear(&mut self) {
        if self.buckets.len() > FIRST_CAPACITY {
            self.buckets = Pages::EMPTY;
        }
        for bucket in self.buckets.iter_mut() {
            bucket.tag = 0;
        }
        self.length = 0;
    }

    fn place(&mut self, bucket: Bucket) {
        let mask = self.buckets.len() - 1;
        let mut position = bucket.hash as usize & mask;
        while self.buckets[position].tag != 0 {
            position = (position + 1) & mask;
        }
        self.buckets[position] = bucket;
    }
}

#[inline(always)]
pub(crate) fn hash(key: impl Hash) -> u32 {
    let mut mixer = Mixer(0);
    key.hash(&mut mixer);
    (mixer.0 >> 32) as u32
}

#[inline(always)]
pub(crate) fn hash_words(words: &[u64]) -> u32 {
    let mut mixer = Mixer(0);
    for &word in words {
        mixer.write_u64(word);
    }
    (mixer.0 >> 32) as u32
}

struct Mixer(u64);

impl Hasher for Mixer {
    #[inline(always)]
    fn write_u64(&mut self, word: u64) {
        self.0 = mix(self.0, word);
    }

    #[inline(always)]
    fn write_u32(&mut self, word: u32) {
        self.write_u64(word.into());
    }

    fn write(&mut self, bytes: &[u8]) {
        let (words, rest) = bytes.as_chunks();
        for &word in words {
            self.write_u64(u64::from_ne_bytes(word));
        }
        for &byte in rest {
            self.write_u64(byte.into());
        }
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::layout::{Id, Module};

    #[test]
    fn entries_with_one_hash_are_told_apart_after_growth_and_gone_after_clearing() {
        let mut index = Index { buckets: Pages::EMPTY, length: 0 };
        let find = |index: &Index, bias: u64| {
            index.find(hash(bias / 3), |entry: &Entry<Module>| entry.bias == bias).map(Entry::id)
        };
        for bias in 0..3000 {
            assert_eq!(find(&index, bias), None);
            let record = Module { bias, inode: 0 };
            let entry = Entry { tag: Module::TAG, length: 0, id: Id(bias), record };
            index.reserve().unwrap();
            index.insert(hash(bias / 3), Box::leak(Box::new(entry)));
        }
        assert!((0..3000).all(|bias| find(&index, bias) == Some(Id(bias))));
        index.clear();
        assert!((0..3000).all(|bias| find(&index, bias).is_none()));
    }
}
