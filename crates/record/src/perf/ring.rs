//! The buffer through which the kernel hands over records.

use std::os::fd::{AsFd, AsRawFd};
use std::sync::atomic::{AtomicU64, Ordering};
use std::{io, slice};

use memmap2::{MmapOptions, MmapRaw};
use perf_event_open_sys::bindings::perf_event_mmap_page;
use rustix::param::page_size;
use rustix::process::{Resource, getrlimit};

use super::access::setting;
use super::descriptor::Descriptor;

/// A control page, then a power of two of data pages.
pub(super) struct Ring {
    memory: MmapRaw,
    /// Holds a record that wraps around the end.
    joined: Vec<u8>,
    /// It had no room for the largest record when it last held any, so some may have been dropped.
    pub(super) was_full: bool,
}

impl Ring {
    /// Gives each event a ring of `size` bytes, or all of them smaller ones where the limit on
    /// locked memory demands it.
    pub(super) fn map_all(owners: &[&Descriptor], size: usize) -> io::Result<Vec<Self>> {
        let mut size = 1 << size.max(page_size()).ilog2();
        loop {
            match owners.iter().map(|owner| Self::map(owner, size)).collect() {
                Err(_) if size > page_size() => size /= 2,
                rings => return rings,
            }
        }
    }

    fn map(owner: &Descriptor, size: usize) -> io::Result<Self> {
        let memory =
            MmapOptions::new().len(page_size() + size).map_raw(owner.as_fd().as_raw_fd())?;
        Ok(Self { memory, joined: Vec::new(), was_full: false })
    }

    pub(super) fn size(&self) -> usize {
        self.memory.len() - page_size()
    }

    /// Lends each waiting record, header included, and gives its room back to the kernel.
    pub(super) fn drain(&mut self, mut each: impl FnMut(&[u8])) {
        let size = self.size();
        let control = self.memory.as_mut_ptr().cast::<perf_event_mmap_page>();
        // SAFETY: the mapping starts with this structure, whose positions are aligned and which
        // the kernel accesses atomically. The data follows one page later.
        let (head, tail, data) = unsafe {
            (
                AtomicU64::from_ptr(&raw mut (*control).data_head),
                AtomicU64::from_ptr(&raw mut (*control).data_tail),
                self.memory.as_ptr().add(page_size()),
            )
        };
        let (mut position, end) = (tail.load(Ordering::Relaxed), head.load(Ordering::Acquire));
        let first = position;
        while position < end {
            let start = position as usize % size;
            // SAFETY: only bytes between tail and head are asked for, which the kernel leaves alone.
            let bytes = |at: usize, length| unsafe { slice::from_raw_parts(data.add(at), length) };
            // Records are aligned to 8 bytes, so a header never wraps.
            let header = bytes(start, 8);
            let length = usize::from(u16::from_ne_bytes([header[6], header[7]]));
            if length < header.len() || length > size || length as u64 > end - position {
                break;
            }
            if start + length <= size {
                each(bytes(start, length));
            } else {
                self.joined.clear();
                self.joined.extend(bytes(start, size - start));
                self.joined.extend(bytes(0, start + length - size));
                each(&self.joined);
            }
            position += length as u64;
            tail.store(position, Ordering::Release);
        }
        tail.store(end, Ordering::Release);
        if first < end {
            let filled = head.load(Ordering::Acquire) - first;
            self.was_full = filled + u64::from(u16::MAX) >= size as u64;
        }
    }
}

/// How much memory a user may lock for rings, as far as we would want to.
pub(super) fn budget(cpus: usize) -> usize {
    let per_cpu = setting("perf_event_mlock_kb").map_or(0, |kb| kb.clamp(0, 1024) as usize) << 10;
    let own = getrlimit(Resource::Memlock).current.unwrap_or(u64::MAX).min(8 << 20);
    per_cpu * cpus + own as usize
}
