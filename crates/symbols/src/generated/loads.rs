//! What code was at an address, and when.

use std::sync::Arc;

use foldhash::HashMap;

use crate::During;

const PAGE_BITS: u32 = 12;
/// No runtime generates a function of this size, and indexing one takes time.
const MAX_SIZE: u64 = 64 << 20;

/// A function's machine code, wherever it lies.
#[derive(Default)]
pub(crate) struct Code {
    pub(super) name: Box<str>,
    pub(crate) size: u64,
    /// By offset.
    pub(super) lines: Vec<Line>,
    /// Empty if there is none.
    pub(crate) eh_frame: Box<[u8]>,
}

/// The source of the code from an offset on.
pub(super) struct Line {
    pub(super) offset: u64,
    pub(super) file: Option<Arc<str>>,
    /// 0 if unknown.
    pub(super) number: u32,
}

/// Code appears at an address, over whatever was there.
pub(crate) struct Load {
    pub(crate) start: u64,
    pub(crate) code: Arc<Code>,
    /// It appeared at some moment within this time.
    pub(super) appeared: During,
}

/// Loads in the order of their times.
#[derive(Default)]
pub(super) struct Loads {
    all: Vec<Load>,
    by_page: HashMap<u64, Vec<usize>>,
}

impl Load {
    pub(super) fn is_like(&self, other: &Self) -> bool {
        self.start == other.start && self.code.name == other.code.name
    }
}

impl Loads {
    pub(super) fn push(&mut self, mut load: Load) {
        let Some(end) = load.start.checked_add(load.code.size) else { return };
        if !(1..=MAX_SIZE).contains(&load.code.size) {
            return;
        }
        // Two threads may read the clock in one order and write in the other.
        if let Some(previous) = self.all.last() {
            load.appeared.first = load.appeared.first.max(previous.appeared.first);
            load.appeared.last = load.appeared.last.max(previous.appeared.last);
        }
        for page in load.start >> PAGE_BITS..=(end - 1) >> PAGE_BITS {
            self.by_page.entry(page).or_default().push(self.all.len());
        }
        self.all.push(load);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// Those that may have happened by `time`.
    pub(super) fn until(&self, time: u64) -> &[Load] {
        &self.all[..self.all.partition_point(|load| load.appeared.first <= time)]
    }

    /// The last that may have put code at `address` by `time`.
    pub(super) fn at(&self, address: u64, time: u64) -> Option<&Load> {
        self.backwards_from(address, time).next()
    }

    /// Whether more than one function may have been at `address` within that time.
    pub(super) fn is_ambiguous(&self, address: u64, during: During) -> bool {
        let mut loads = self.backwards_from(address, during.last);
        let Some(mut later) = loads.next() else { return false };
        for earlier in loads {
            if later.appeared.last <= during.first {
                break;
            }
            if earlier.code.name != later.code.name {
                return true;
            }
            later = earlier;
        }
        false
    }

    fn backwards_from(&self, address: u64, time: u64) -> impl Iterator<Item = &Load> {
        let on_page = self.by_page.get(&(address >> PAGE_BITS)).map_or(&[][..], Vec::as_slice);
        let count = on_page.partition_point(|&index| self.all[index].appeared.first <= time);
        let loads = on_page[..count].iter().rev().map(|&index| &self.all[index]);
        loads.filter(move |load| address.wrapping_sub(load.start) < load.code.size)
    }
}
