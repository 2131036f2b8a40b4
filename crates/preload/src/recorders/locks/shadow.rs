//! A word of ours for each address that can hold a lock. It takes memory only near such addresses,
//! needs no lock itself, and passes to a forked child along with the program's locks.

use core::ops::Range;
use core::ptr;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use core::sync::atomic::{AtomicPtr, AtomicU64};

use crate::runtime::pages;
use crate::sys;

/// The bytes that a leaf covers.
const SPAN: u64 = 1 << 20;
const WORDS: usize = SPAN as usize / 8;

type Node<T> = [AtomicPtr<T>; 1 << 14];

static ROOT: AtomicPtr<Node<Node<Leaf>>> = AtomicPtr::new(ptr::null_mut());

struct Leaf {
    /// A bit for each word of the program whose cells may be in use.
    marks: [AtomicU64; WORDS / 64],
    /// For the first half of each word, and for the second, where only a futex can start.
    cells: [[AtomicU64; WORDS]; 2],
}

/// The cell for `address`, unless there is no room. It starts as 0.
pub(crate) fn cell(address: u64) -> Option<&'static AtomicU64> {
    let leaf = leaf(address, true)?;
    let word = (address % SPAN / 8) as usize;
    let (marks, mark) = (&leaf.marks[word / 64], 1 << (word % 64));
    if marks.load(Relaxed) & mark == 0 {
        marks.fetch_or(mark, Relaxed);
    }
    Some(&leaf.cells[(address / 4 % 2) as usize][word])
}

/// Sets the cells of whole words back to 0.
#[inline(always)]
pub(crate) fn clear(range: Range<u64>) {
    let mut start = range.start;
    while start < range.end {
        let end = range.end.min((start / SPAN + 1) * SPAN);
        if let Some(leaf) = leaf(start, false) {
            leaf.clear((start % SPAN / 8) as usize, ((end - 1) % SPAN / 8) as usize);
        }
        start = end;
    }
}

/// Whether any cell has been asked for.
#[inline(always)]
pub(crate) fn is_in_use() -> bool {
    !ROOT.load(Relaxed).is_null()
}

pub(crate) fn forget_all() {
    ROOT.store(ptr::null_mut(), Relaxed);
}

impl Leaf {
    #[inline(always)]
    fn clear(&self, first: usize, last: usize) {
        for group in first / 64..last / 64 + 1 {
            let mut marked = self.marks[group].load(Relaxed);
            while marked != 0 {
                let word = group * 64 + marked.trailing_zeros() as usize;
                marked &= marked - 1;
                if (first..=last).contains(&word) {
                    self.marks[group].fetch_and(!(1 << (word % 64)), Relaxed);
                    // Writing to a cell that was never used would take a page.
                    let cells = self.cells.iter().map(|half| &half[word]);
                    for cell in cells {
                        if cell.load(Relaxed) != 0 {
                            cell.store(0, Relaxed);
                        }
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn leaf(address: u64, creates: bool) -> Option<&'static Leaf> {
    let place = |shift: u32| (address >> shift) as usize % (1 << 14);
    let middle = follow(&follow(&ROOT, creates)?[place(34)], creates)?;
    follow(&middle[place(20)], creates)
}

#[inline(always)]
fn follow<T>(link: &AtomicPtr<T>, creates: bool) -> Option<&'static T> {
    if creates && link.load(Relaxed).is_null() {
        create(link);
    }
    // SAFETY: it is null or mapped for good, and all zeros is a node or a leaf.
    unsafe { link.load(Acquire).as_ref() }
}

#[cold]
fn create<T>(link: &AtomicPtr<T>) {
    const NO_HUGE_PAGES: usize = 15;
    let Some(new) = pages::map::<T>(1) else { return };
    // SAFETY: the pages are new, and are unmapped only if no other thread has seen them.
    unsafe {
        let _ = sys::call(
            sys::MADVISE,
            [new.as_ptr().expose_provenance(), size_of::<T>(), NO_HUGE_PAGES],
        );
        if link.compare_exchange(ptr::null_mut(), new.as_ptr(), AcqRel, Relaxed).is_ok() {
            pages::give_back_when_idle(new, 1);
        } else {
            let _ = sys::call(sys::MUNMAP, [new.as_ptr().expose_provenance(), size_of::<T>()]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clearing_a_range_leaves_its_neighbours() {
        // The range spans two leaves, and its last word has a futex in each half.
        let start = 77 * SPAN - 16;
        let addresses = [start - 8, start, start + 16, start + 24, start + 28, start + 32];
        for address in addresses {
            cell(address).unwrap().store(address, Relaxed);
        }
        clear(start..start + 32);
        let cells = addresses.map(|address| cell(address).unwrap().load(Relaxed));
        assert_eq!(cells, [start - 8, 0, 0, 0, 0, start + 32]);
    }
}
