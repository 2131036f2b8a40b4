//! Appends entries to blocks of the shared memory.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Relaxed, Release};
use core::{ptr, slice};

use crate::layout::{Block, Entry, GRAIN, Header, Id, Record};
use crate::runtime::{process, shared_memory};
use crate::sys;

const LARGEST_BLOCK: u64 = 4 << 20;

/// All zeros is one that has no block yet.
pub(crate) struct Writer {
    block: *mut Block,
    offset: u64,
    size: u64,
    used: u64,
}

impl Writer {
    /// Publishes `record` with its parts, unless there is no room.
    pub(crate) fn append<T: Record>(
        &mut self,
        record: T,
        parts: &[&[u8]],
    ) -> Option<&'static Entry<T>> {
        // A signal handler has forked, and this is the child: the block is the parent's.
        let number = process::current()?.number.load(Relaxed);
        // SAFETY: it is null or mapped for good.
        if unsafe { self.block.as_ref() }.is_some_and(|block| block.process != number) {
            return None;
        }
        let room = |part: &&[u8]| 8 + part.len().next_multiple_of(8);
        let length = size_of::<Entry<T>>() + parts.iter().map(room).sum::<usize>();
        if self.used + length as u64 > self.size {
            self.start_block(length as u64)?;
        }
        let id = Id(self.offset + self.used);
        // SAFETY: the block has that much room, only this writer uses it, and it is never unmapped.
        unsafe {
            let entry = self.block.byte_add(self.used as usize).cast::<Entry<T>>();
            entry.write(Entry { tag: T::TAG, length: length as u32, id, record });
            let mut end = entry.add(1).cast::<u8>();
            for part in parts {
                end.cast::<u64>().write(part.len() as u64);
                ptr::copy_nonoverlapping(part.as_ptr(), end.add(8), part.len());
                end = end.add(room(part));
            }
            self.used += length as u64;
            (*self.block).used.store(self.used, Release);
            Some(&*entry)
        }
    }

    #[cold]
    fn start_block(&mut self, length: u64) -> Option<()> {
        let (header, process) =
            (shared_memory::header()?, process::current()?.number.load(Relaxed));
        let used = size_of::<Block>() as u64;
        let size = (self.size * 2).min(LARGEST_BLOCK).max(used + length).next_multiple_of(GRAIN);
        let take = |taken| Some(taken + size).filter(|taken| GRAIN + taken <= header.capacity);
        let offset = GRAIN + header.taken.fetch_update(Relaxed, Relaxed, take).ok()?;
        let Some(block) = map(header, offset as usize, size as usize) else {
            let _ = header.taken.compare_exchange(
                offset - GRAIN + size,
                offset - GRAIN,
                Relaxed,
                Relaxed,
            );
            return None;
        };
        // SAFETY: the mapping is new, and this part of the file is nobody else's.
        let previous = unsafe {
            block.write(Block { previous: AtomicU64::new(0), process, used: used.into() });
            &(*block).previous
        };
        let _ = header.newest_block.fetch_update(Release, Relaxed, |newest| {
            previous.store(newest, Relaxed);
            Some(offset)
        });
        *self = Self { block, offset, size, used };
        Some(())
    }
}

/// Maps a part of the file without a descriptor, which the program may have closed, run out of or
/// lost the right to open: `mremap` of no bytes makes a second mapping of the same file.
fn map(header: &Header, offset: usize, size: usize) -> Option<*mut Block> {
    const MAY_MOVE: usize = 1;
    let header = (&raw const *header).expose_provenance();
    // SAFETY: the old mapping stays, and only the front of the new one is unmapped.
    unsafe {
        let Ok(start) = sys::call(sys::MREMAP, [header, 0, offset + size, MAY_MOVE]) else {
            // Emulators refuse that, and so can a limit on address space.
            return shared_memory::map_by_path(offset, size).map(|start| start as *mut Block);
        };
        let _ = sys::call(sys::MUNMAP, [start, offset]);
        Some((start + offset) as *mut Block)
    }
}

/// Numbers as a part for [`Writer::append`].
pub(crate) fn as_bytes(words: &[u64]) -> &[u8] {
    // SAFETY: numbers have no padding.
    unsafe { slice::from_raw_parts(words.as_ptr().cast(), size_of_val(words)) }
}
