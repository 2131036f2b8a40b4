//! A whole file in memory, of which only the part in use is resident.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::ops::Range;

use memmap2::{Mmap, UncheckedAdvice};

use super::shrink_guard::ShrinkGuard;

/// A read-only mapping. If the file shrinks, the missing part reads as zeros.
pub(crate) struct Mapped {
    // Dropped first, so that it never guards addresses that have been reused.
    guard: ShrinkGuard,
    map: Mmap,
}

impl Mapped {
    pub(super) fn new(file: &File) -> io::Result<Self> {
        // SAFETY: another process can change the file under us. The readers take every length and
        // offset through checked slicing, so changed bytes make a wrong record at worst, and the
        // guard covers pages that vanish.
        let map = unsafe { Mmap::map(file)? };
        Ok(Self { guard: ShrinkGuard::new(&map)?, map })
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.map
    }

    /// Gives the pages of `range` back to the kernel. They return if they are read again.
    pub(crate) fn release(&self, range: Range<usize>) {
        let end = range.end.min(self.map.len());
        if range.start < end {
            // SAFETY: the range is within a shared mapping of a file, so its content stays the same.
            let advised = unsafe {
                self.map.unchecked_advise_range(
                    UncheckedAdvice::DontNeed,
                    range.start,
                    end - range.start,
                )
            };
            // Refused advice costs only memory.
            advised.ok();
        }
    }

    /// Whether a read went past the end of the file, which must then have shrunk.
    pub(super) fn lost_pages(&self) -> bool {
        self.guard.has_faulted()
    }
}
