//! Appends entries to blocks of the shared memory.

use core::ptr::NonNull;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU64, fence};
use core::{ptr, slice};

use crate::layout::spares::RECORD;
use crate::layout::{Block, Entry, GRAIN, Header, Id, Record, Reusable, Spares};
use crate::runtime::{pages, process, shared_memory};
use crate::sys;

const LARGEST_BLOCK: u64 = 4 << 20;

/// The address of the block that was mapped last, by this process or by those it was forked from.
static LAST_MAPPED: AtomicU64 = AtomicU64::new(0);

/// Those in this process's record, from the moment that it has one.
static SPARES: AtomicPtr<Spares> = AtomicPtr::new(ptr::null_mut());

/// All zeros is one that has no block yet.
pub(crate) struct Writer {
    /// The number of the process that it writes for.
    process: u64,
    block: *mut Block,
    offset: u64,
    size: u64,
    used: u64,
}

impl Writer {
    /// Makes it write for this process. It must be new, or this process's already.
    pub(crate) fn claim(&mut self) {
        self.process = process::number();
    }

    /// Whether it has been used in an earlier recording of this process.
    pub(crate) fn is_outdated(&self) -> bool {
        ![0, process::number()].contains(&self.process)
    }

    /// Publishes `record` with its parts, unless there is no room.
    pub(crate) fn append<T: Record>(
        &mut self,
        record: T,
        parts: &[&[u8]],
    ) -> Option<&'static Entry<T>> {
        self.append_padded(record, parts, length_of::<T>(parts))
    }

    /// The same in an entry of `length` bytes, which is a spare one if there is any. What needs more
    /// than that gets a new one.
    pub(crate) fn append_or_reuse<T: Reusable>(
        &mut self,
        record: T,
        parts: &[&[u8]],
        length: usize,
    ) -> Option<&'static Entry<T>> {
        let needed = length_of::<T>(parts);
        let may_reuse = needed <= length && self.process == process::number();
        // SAFETY: it is null or in this process's record, which stays mapped.
        let spare = || unsafe { SPARES.load(Acquire).as_ref()?.pop::<T>() };
        let Some(entry) = may_reuse.then(spare).flatten() else {
            return self.append_padded(record, parts, needed.max(length));
        };
        // SAFETY: the entry is this thread's now and has that length, and a record is all words.
        unsafe {
            write_parts(entry, parts);
            let words =
                slice::from_raw_parts((&raw const record).cast::<u64>(), size_of::<T>() / 8);
            // The first word tells the tool that the others are there.
            for (index, &word) in words.iter().enumerate().rev() {
                (*entry.cast::<AtomicU64>().add(RECORD + index)).store(word, Release);
            }
            // Whoever sees a count in a row must see its key.
            fence(Release);
            Some(&*entry)
        }
    }

    fn append_padded<T: Record>(
        &mut self,
        record: T,
        parts: &[&[u8]],
        length: usize,
    ) -> Option<&'static Entry<T>> {
        let entry = self.reserve::<T>(length)?;
        // SAFETY: the entry has room for the record and its parts.
        unsafe {
            (&raw mut (*entry).record).write(record);
            write_parts(entry, parts);
            Some(self.publish(entry))
        }
    }

    /// Publishes a record of zeros. Unlike a large value, it takes no room on the stack.
    pub(crate) fn append_zeroed<T: Record>(&mut self) -> Option<&'static Entry<T>> {
        let entry = self.reserve::<T>(size_of::<Entry<T>>())?;
        // SAFETY: a block starts as zeros, which `Record` allows.
        Some(unsafe { self.publish(entry) })
    }

    /// Writes the start of an entry.
    fn reserve<T: Record>(&mut self, length: usize) -> Option<*mut Entry<T>> {
        // A signal handler has forked, and this is the child: the block is the parent's.
        if self.process != process::number() {
            return None;
        }
        if self.used + length as u64 > self.size {
            self.start_block(length as u64)?;
        }
        let id = Id(self.offset + self.used);
        // SAFETY: the block has that much room, only this writer uses it, and it is never unmapped.
        unsafe {
            let entry = self.block.byte_add(self.used as usize).cast::<Entry<T>>();
            entry.cast::<Entry<()>>().write(Entry {
                tag: T::TAG,
                length: length as u32,
                id,
                record: (),
            });
            self.used += length as u64;
            Some(entry)
        }
    }

    /// # Safety
    /// `entry` must be the one that was reserved last, and whole.
    unsafe fn publish<T>(&mut self, entry: *mut Entry<T>) -> &'static Entry<T> {
        // SAFETY: the caller's promise, and the block is never unmapped.
        unsafe {
            (*self.block).used.store(self.used, Release);
            &*entry
        }
    }

    /// A fork in the middle would leave two processes with one block.
    #[cold]
    #[inline(never)]
    fn start_block(&mut self, length: u64) -> Option<()> {
        sys::with_signals_blocked(|| self.take_block(length))
    }

    fn take_block(&mut self, length: u64) -> Option<()> {
        let (header, process) = (shared_memory::header()?, process::number());
        if process != self.process {
            return None;
        }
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
        // SAFETY: the mapping is new, and this part of the file is nobody else's. All zeros is a
        // block and any record.
        let head = unsafe {
            let (previous, mapped_before) = Default::default();
            let (used, address) = (used.into(), block as u64);
            block.write(Block { previous, process, used, size, address, mapped_before });
            pages::give_back_when_idle(NonNull::new_unchecked(block).cast::<u8>(), size as usize);
            &*block
        };
        push(&LAST_MAPPED, &head.mapped_before, block as u64);
        push(&header.newest_block, &head.previous, offset);
        *self = Self { process, block, offset, size, used };
        Some(())
    }
}

/// Has every writer take its spare entries from these.
pub(crate) fn use_spares(spares: &'static Spares) {
    SPARES.store(ptr::from_ref(spares).cast_mut(), Release);
}

fn room_for(part: &[u8]) -> usize {
    8 + part.len().next_multiple_of(8)
}

fn length_of<T>(parts: &[&[u8]]) -> usize {
    size_of::<Entry<T>>() + parts.iter().map(|part| room_for(part)).sum::<usize>()
}

/// # Safety
/// The entry must be the caller's, and have room for them.
unsafe fn write_parts<T>(entry: *mut Entry<T>, parts: &[&[u8]]) {
    // SAFETY: the caller's promise.
    unsafe {
        let mut end = entry.add(1).cast::<u8>();
        for part in parts {
            end.cast::<u64>().write(part.len() as u64);
            ptr::copy_nonoverlapping(part.as_ptr(), end.add(8), part.len());
            end = end.add(room_for(part));
        }
    }
}

/// Puts `item`, whose link to the next one is `link`, at the head of a list.
fn push(head: &AtomicU64, link: &AtomicU64, item: u64) {
    let _ = head.fetch_update(Release, Relaxed, |first| {
        link.store(first, Relaxed);
        Some(item)
    });
}

/// In a forked child, puts private zeros in place of the parent's blocks. If a signal handler
/// forked, the child may return into a wrapper, which then must not write to the parent's records.
pub(crate) fn leave_parents_blocks() {
    sys::with_signals_blocked(|| {
        let mut link = &LAST_MAPPED;
        // SAFETY: the list holds only blocks, which stay mapped.
        while let Some(block) = unsafe { (link.load(Relaxed) as *const Block).as_ref() } {
            if block.process == process::number() {
                link = &block.mapped_before;
            } else {
                link.store(block.mapped_before.load(Relaxed), Relaxed);
                // SAFETY: all zeros is a block and any record, and the child has no other thread.
                unsafe {
                    pages::replace_with_zeros(&raw const *block as usize, block.size as usize)
                };
            }
        }
    });
}

/// Empties the list of this process's blocks, which are about to turn to zeros.
pub(crate) fn forget_blocks() {
    LAST_MAPPED.store(0, Relaxed);
}

/// Frees the blocks of every process, for a tool that has died.
pub(crate) fn discard_all_blocks(header: &Header) {
    const REMOVE: usize = 9;
    let size = header.taken.load(Relaxed) as usize;
    let Some(start) = map(header, GRAIN as usize, size) else { return };
    // SAFETY: the mapping is new, and all zeros is a block and any record.
    unsafe {
        let _ = sys::call(sys::MADVISE, [start.expose_provenance(), size, REMOVE]);
        let _ = sys::call(sys::MUNMAP, [start.expose_provenance(), size]);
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
