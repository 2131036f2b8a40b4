//! The counts, which a snapshot reads as of one moment while their threads go on counting.
//!
//! A snapshot begins a new epoch. The first call that an entry counts in an epoch puts its count
//! aside, and the snapshot takes that value. So if a snapshot holds a call, it holds every call
//! that happened before it, in any thread.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;

use super::images::ImageOnStack;
use super::list::List;

static ENTRIES: List<Entry> = List::new();
static EPOCH: AtomicU64 = AtomicU64::new(0);
/// Only snapshots wait for this. Unlike a mutex, it can be reset in the child of a fork.
static IS_BEING_READ: AtomicBool = AtomicBool::new(false);

/// A category and two names. An empty name is none.
pub(crate) type Names<'a> = [&'a [u8]; 3];

/// What is counted together.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Key<'a> {
    /// Return addresses, innermost first.
    pub(crate) frames: &'a [u64],
    pub(crate) is_cut: bool,
    pub(crate) names: Names<'a>,
}

/// One thread's count of one key. It fills whole cache lines, so threads share none.
#[repr(align(64))]
pub(crate) struct Entry {
    pub(crate) key: Key<'static>,
    /// The files that held the frames when they were counted.
    pub(crate) images: Vec<ImageOnStack>,
    count: AtomicU64,
    epoch: AtomicU64,
    count_before_epoch: AtomicU64,
}

impl Entry {
    pub(crate) fn publish(key: Key<'_>, images: Vec<ImageOnStack>) -> &'static Self {
        let key = Key {
            frames: key.frames.to_vec().leak(),
            is_cut: key.is_cut,
            names: key.names.map(|name| &*name.to_vec().leak()),
        };
        let (count, epoch, count_before_epoch) = Default::default();
        ENTRIES.push(Self { key, images, count, epoch, count_before_epoch })
    }

    /// Only one thread at a time may count in an entry.
    #[inline]
    pub(crate) fn count(&self) {
        let epoch = EPOCH.load(SeqCst);
        if self.epoch.load(Relaxed) != epoch {
            self.count_before_epoch.store(self.count.load(Relaxed), SeqCst);
            self.epoch.store(epoch, SeqCst);
        }
        self.count.fetch_add(1, SeqCst);
    }

    fn count_before(&self, epoch: u64) -> u64 {
        let count = self.count.load(SeqCst);
        if self.epoch.load(SeqCst) == epoch { self.count_before_epoch.load(SeqCst) } else { count }
    }
}

/// Every entry that has counted something, with its count at this moment.
pub(crate) fn read_all() -> Vec<(&'static Entry, u64)> {
    while IS_BEING_READ.swap(true, SeqCst) {
        thread::yield_now();
    }
    let epoch = EPOCH.fetch_add(1, SeqCst) + 1;
    let counts = ENTRIES.iter().map(|entry| (entry, entry.count_before(epoch)));
    let counts = counts.filter(|&(_, count)| count > 0).collect();
    IS_BEING_READ.store(false, SeqCst);
    counts
}

pub(crate) fn forget_all() {
    ENTRIES.clear();
    IS_BEING_READ.store(false, SeqCst);
}
