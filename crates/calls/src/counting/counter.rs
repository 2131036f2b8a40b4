//! One thread's means of counting: its stack walker and the index of its entries.

use std::alloc::{self, Layout};
use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use hashbrown::HashTable;
use proftally_preload::walk::{Registers, Walker};

use super::entry::{Entry, Key, Names};
use super::images::{ImageOnStack, Images, Replaced};

const MAX_DEPTH: usize = 128;

pub(crate) struct Counter {
    walker: Box<Walker>,
    /// The first is our own.
    frames: Box<[u64; 1 + MAX_DEPTH]>,
    index: Index,
}

impl Counter {
    pub(crate) fn new() -> Self {
        let layout = Layout::new::<Walker>();
        // SAFETY: a walker's size is not 0. Zeroed memory stays untouched until it is used.
        let memory = unsafe { alloc::alloc_zeroed(layout) };
        if memory.is_null() {
            alloc::handle_alloc_error(layout);
        }
        Self {
            // SAFETY: all zeros is a new walker, and the memory has a box's allocator and layout.
            walker: unsafe { Box::from_raw(memory.cast()) },
            frames: Box::new([0; 1 + MAX_DEPTH]),
            index: Index::default(),
        }
    }

    pub(crate) fn change_thread(&mut self) {
        self.walker.change_thread();
    }

    /// Counts the callers of the frame at `start`.
    ///
    /// # Safety
    /// `start` must describe a frame of this thread that has not returned. The counter must not
    /// have served another thread since [`Counter::change_thread`].
    #[inline]
    pub(crate) unsafe fn count(&mut self, start: &Registers, names: Names<'_>) {
        loop {
            // SAFETY: the caller's promise.
            let walk = unsafe { self.walker.walk(start, 0..0, &mut *self.frames) };
            let key = Key { frames: &self.frames[1..walk.depth], is_cut: walk.is_cut, names };
            // SAFETY: the frames are on this thread's stack.
            match unsafe { self.index.entry(key) } {
                Ok(entry) => return entry.count(),
                Err(Replaced) => self.walker.forget_code(),
            }
        }
    }
}

#[derive(Default)]
struct Index {
    entries: HashTable<&'static Entry>,
    images: Images,
}

impl Index {
    /// # Safety
    /// The key's frames must come from a walk of this thread's stack as it is now.
    #[inline]
    unsafe fn entry(&mut self, key: Key<'_>) -> Result<&'static Entry, Replaced> {
        // SAFETY: the caller's promise; and no frame beyond a replaced image is looked at.
        unsafe {
            let is_current = |entry: &Entry| entry.images.iter().all(|it| it.is_current());
            match self.entries.find(hash(key), |entry| entry.key == key && is_current(entry)) {
                Some(entry) => Ok(entry),
                None => self.images.holding(key.frames).map(|images| self.add(key, images)),
            }
        }
    }

    /// A library that is loaded again at its old address goes on with its old entries.
    #[cold]
    fn add(&mut self, key: Key<'_>, images: Vec<ImageOnStack>) -> &'static Entry {
        let is_same = |entry: &&Entry| entry.key == key && entry.images == images;
        let place = self.entries.entry(hash(key), is_same, |entry| hash(entry.key));
        place.or_insert_with(|| Entry::publish(key, images)).get()
    }
}

#[inline]
fn hash(key: Key<'_>) -> u64 {
    FixedState::default().hash_one(key)
}
