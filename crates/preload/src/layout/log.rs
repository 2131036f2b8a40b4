//! Reads the shared memory. A faulty program can write anything there, so nothing is trusted.

use core::iter;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Acquire;

use super::{Block, Entry, GRAIN, Id, Record};

/// The offset at which the shared memory stops making sense.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Damaged(pub u64);

/// A view of the shared memory.
#[derive(Clone, Copy, Debug)]
pub struct Log<'a>(pub &'a [AtomicU64]);

impl<'a> Log<'a> {
    /// The blocks with their offsets, from the one at `newest` back to the one after `known`.
    pub fn blocks(
        self,
        newest: u64,
        known: u64,
    ) -> impl Iterator<Item = Result<(u64, &'a Block), Damaged>> {
        let mut offset = newest;
        let mut room = size_of_val(self.0) as u64 / GRAIN;
        iter::from_fn(move || {
            let at = core::mem::take(&mut offset);
            if at == 0 || at == known {
                return None;
            }
            let block = self.block(at).filter(|_| room > 0);
            room = room.saturating_sub(1);
            offset = block.map_or(0, |block| block.previous.load(Acquire));
            Some(block.map(|block| (at, block)).ok_or(Damaged(at)))
        })
    }

    /// The tags and ids of the entries in the block at `offset`, from `position` bytes into it.
    /// `position` advances, so that a later call gives what has been added since.
    pub fn entries(
        self,
        offset: u64,
        position: &mut u64,
    ) -> impl Iterator<Item = Result<(u32, Id), Damaged>> {
        let used = self.block(offset).map_or(0, |block| block.used.load(Acquire));
        *position = (*position).max(size_of::<Block>() as u64);
        iter::from_fn(move || {
            if *position >= used {
                return None;
            }
            let id = Id(offset + *position);
            let Some(entry) = self.head(id) else {
                *position = used;
                return Some(Err(Damaged(id.0)));
            };
            *position += u64::from(entry.length);
            Some(Ok((entry.tag, id)))
        })
    }

    /// The entry with this id, if it holds a `T`.
    pub fn get<T: Record>(self, id: Id) -> Option<&'a Entry<T>> {
        let head = self.head(id)?;
        if head.tag != T::TAG || (head.length as usize) < size_of::<Entry<T>>() {
            return None;
        }
        // SAFETY: `Record` promises that any bytes are a `T`.
        unsafe { self.at(id.0) }
    }

    /// Whether the view is long enough to have this id.
    pub fn reaches(self, id: Id) -> bool {
        id.0 < size_of_val(self.0) as u64
    }

    pub(super) fn block(self, offset: u64) -> Option<&'a Block> {
        // SAFETY: a block's start is nothing but numbers.
        unsafe { self.at(offset) }
    }

    fn head(self, id: Id) -> Option<&'a Entry<()>> {
        // SAFETY: an entry's start is nothing but numbers.
        let head = unsafe { self.at::<Entry<()>>(id.0) }?;
        let room = size_of_val(self.0) as u64 - id.0;
        let lengths = size_of::<Entry<()>>() as u64..=room;
        (head.id == id && lengths.contains(&head.length.into())).then_some(head)
    }

    /// # Safety
    /// Any bytes must be a `T`, aligned to at most 8.
    unsafe fn at<T>(self, offset: u64) -> Option<&'a T> {
        let rest = self.0.get(usize::try_from(offset / 8).ok()?..)?;
        let fits = offset.is_multiple_of(8) && size_of_val(rest) >= size_of::<T>();
        // SAFETY: it lies within the view, and the caller answers for the type.
        fits.then(|| unsafe { &*rest.as_ptr().cast() })
    }
}
