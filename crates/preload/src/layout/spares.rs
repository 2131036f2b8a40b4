//! Entries that the tool has finished with, and has handed back to their process.
//!
//! A spare entry's record is all zeros but for its second word, which links to the next one.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::{Block, Entry, Id, Launch, Log, Process, Record, Row, Tally, Thread};

/// The word of an entry at which its record starts.
pub(crate) const RECORD: usize = size_of::<Entry<()>>() / 8;
const LINK: usize = RECORD + 1;

/// The top of a stack is an address in the process, below a count of pushes. With that count, a
/// thread that was paused within a pop notices that the entry was taken and put back meanwhile.
const ADDRESS_BITS: u32 = 48;
const ADDRESS: u64 = (1 << ADDRESS_BITS) - 1;

/// A record whose entry can be used again.
///
/// # Safety
/// It must have two words or more, and a first word that is 0 only while it is spare. Its entries
/// must have one length, or else [`Launch::USUAL_LENGTH`].
pub unsafe trait Reusable: Record {
    /// Which of a process's stacks has the spare ones.
    const STACK: usize;
}

// SAFETY: it starts with a tid.
unsafe impl Reusable for Thread {
    const STACK: usize = 0;
}

// SAFETY: it starts with a pid, and the tool hands back only those of the usual length.
unsafe impl Reusable for Launch {
    const STACK: usize = 1;
}

// SAFETY: it starts with its thread, and has a key.
unsafe impl<T: Tally> Reusable for Row<T> {
    const STACK: usize = 2;
}

/// The stacks of one process's spare entries. The tool pushes, and any thread pops.
#[derive(Debug, Default)]
#[repr(C)]
pub struct Spares([AtomicU64; 3]);

impl Spares {
    /// The address of a spare entry for a `T`.
    ///
    /// # Safety
    /// Only the process that has these may call it.
    pub unsafe fn pop<T: Reusable>(&self) -> Option<*mut Entry<T>> {
        let without_first = |top: u64| {
            let entry = (top & ADDRESS) as *const Entry<()>;
            // SAFETY: the tool pushes only this process's entries, which stay mapped.
            let next = unsafe {
                // A recorder with several types of rows has only one of them handed back.
                entry.as_ref().filter(|entry| entry.tag == T::TAG)?;
                (*entry.cast::<AtomicU64>().add(LINK)).load(Relaxed)
            };
            Some(top & !ADDRESS | next & ADDRESS)
        };
        let top = self.0[T::STACK].fetch_update(Acquire, Acquire, without_first).ok()?;
        Some((top & ADDRESS) as *mut Entry<T>)
    }
}

impl Log<'_> {
    /// Empties an entry and hands it back to `process`. It lies in the block at `block`.
    pub fn hand_back<T: Reusable>(self, process: &Process, block: u64, Id(id): Id) -> Option<()> {
        let first = id as usize / 8;
        let words = self.0.get(first..first + size_of::<Entry<T>>() / 8)?;
        let &Block { address, .. } = self.block(block)?;
        let address = address.checked_add(id.checked_sub(block)?).filter(|&it| it <= ADDRESS)?;
        for word in &words[RECORD..] {
            word.store(0, Relaxed);
        }
        let with_entry = |top: u64| {
            words[LINK].store(top & ADDRESS, Relaxed);
            Some((top | ADDRESS).wrapping_add(1) | address)
        };
        process.spares.0[T::STACK].fetch_update(Release, Relaxed, with_entry).ok().map(drop)
    }
}
