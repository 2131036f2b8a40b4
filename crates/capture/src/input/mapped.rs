//! A whole file in memory, of which only the part in use is resident.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use memmap2::{Mmap, UncheckedAdvice};

use super::shrink_guard::ShrinkGuard;
use crate::MappedFile;

/// Pages are given back each time this many bytes have been read.
const RESIDENT: usize = 4 << 20;
const CACHE_LINE: usize = 64;

/// A read-only mapping. If the file shrinks, the missing part reads as zeros.
pub(crate) struct Mapped {
    pages: Arc<Pages>,
    read: Cell<Read>,
}

struct Pages {
    // Dropped first, so that it never guards addresses that have been reused.
    guard: Option<ShrinkGuard>,
    map: Mmap,
}

/// What has been read since pages were last given back.
#[derive(Clone, Copy)]
struct Read {
    lowest: usize,
    highest: usize,
    length: usize,
}

const NOTHING: Read = Read { lowest: usize::MAX, highest: 0, length: 0 };

impl Mapped {
    /// Maps a file that others may truncate. The shrink guard must be installed.
    pub(super) fn guarded(file: &File) -> io::Result<Self> {
        // SAFETY: another process can change the file under us. The readers take every length and
        // offset through checked slicing, so changed bytes make a wrong record at worst, and the
        // guard covers pages that vanish.
        let map = unsafe { Mmap::map(file)? };
        Ok(Self::new(Pages { guard: Some(ShrinkGuard::new(&map)?), map }))
    }

    /// Maps our own temporary copy.
    pub(super) fn unlinked(copy: &File) -> io::Result<Self> {
        // SAFETY: the file has no name, and we are done writing it.
        let map = unsafe { Mmap::map(copy)? };
        Ok(Self::new(Pages { guard: None, map }))
    }

    fn new(pages: Pages) -> Self {
        Self { pages: Arc::new(pages), read: Cell::new(NOTHING) }
    }

    #[inline]
    pub(crate) fn bytes(&self) -> &[u8] {
        &self.pages.map
    }

    /// The same bytes, for other threads.
    pub(crate) fn shared(&self) -> Arc<dyn MappedFile> {
        self.pages.clone()
    }

    /// Notes that the reader is done with these bytes, for now.
    #[inline]
    pub(crate) fn passed(&self, start: usize, length: usize) {
        let read = self.read.get();
        self.read.set(Read {
            lowest: read.lowest.min(start),
            highest: read.highest.max(start + length),
            length: read.length + length,
        });
        if read.length >= RESIDENT {
            self.release();
        }
    }

    /// Gives the pages that were passed back to the kernel. They return if they are read again.
    #[cold]
    pub(crate) fn release(&self) {
        let read = self.read.replace(NOTHING);
        // A fault maps the pages around it too.
        self.pages.release(read.lowest.saturating_sub(RESIDENT / 2)..read.highest);
    }

    /// Whether a read went past the end of the file, which must then have shrunk.
    pub(super) fn lost_pages(&self) -> bool {
        self.pages.guard.as_ref().is_some_and(ShrinkGuard::has_faulted)
    }
}

impl MappedFile for Pages {
    fn bytes(&self) -> &[u8] {
        &self.map
    }

    fn read_ahead(&self, range: Range<usize>) {
        for offset in range.step_by(CACHE_LINE) {
            prefetch(self.map.as_ptr().wrapping_add(offset));
        }
    }

    fn release(&self, range: Range<usize>) {
        let (start, end) = (range.start, range.end.min(self.map.len()));
        if start < end {
            let advice = UncheckedAdvice::DontNeed;
            // SAFETY: the range is within a shared mapping of a file, so its content stays the same.
            // Refused advice costs only memory.
            unsafe { self.map.unchecked_advise_range(advice, start, end - start) }.ok();
        }
    }
}

/// Asks the processor for the bytes some way into `rest`. A walk from each record's length to the
/// next record would otherwise wait for memory at every step.
#[inline]
pub(crate) fn read_ahead(rest: &[u8]) {
    for distance in [2048, 2048 + CACHE_LINE] {
        prefetch(rest.as_ptr().wrapping_add(distance));
    }
}

#[inline]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
fn prefetch(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: a prefetch never faults, whatever the address.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) };
    }
}
