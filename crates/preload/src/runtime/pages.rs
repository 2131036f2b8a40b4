//! Private memory, straight from the kernel.

use core::ops::{Deref, DerefMut};
use core::ptr::NonNull;
use core::slice;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU64, AtomicUsize};

use crate::sys;

pub(crate) const READ_WRITE: usize = 3;

const PRIVATE_ANONYMOUS: usize = 0x22;

/// Maps zeros, which take no room until they are touched.
///
/// The advice keeps the kernel from joining them with the program's memory, and shows in `smaps`,
/// so the tool can tell which resident pages are ours.
pub(crate) fn map<T>(count: usize) -> Option<NonNull<T>> {
    const RANDOM: usize = 1;
    let size = size_of::<T>().checked_mul(count)?;
    // SAFETY: the kernel picks a free address, and the advice changes no content.
    unsafe {
        let start = sys::call(sys::MMAP, [0, size, READ_WRITE, PRIVATE_ANONYMOUS, !0, 0]).ok()?;
        let _ = sys::call(sys::MADVISE, [start, size, RANDOM]);
        NonNull::new(start as *mut T)
    }
}

/// Maps zeros, whose first `wiped` bytes the kernel turns to zeros again in a forked child.
pub(crate) fn map_for_this_process<T>(wiped: usize) -> Option<NonNull<T>> {
    const WIPE_ON_FORK: usize = 18;
    let value = map::<T>(1)?;
    // SAFETY: the pages are new.
    let _ = unsafe {
        sys::call(sys::MADVISE, [value.as_ptr().expose_provenance(), wiped, WIPE_ON_FORK])
    };
    Some(value)
}

/// # Safety
/// The pages must be this library's, and nothing may use them afterwards.
pub(crate) unsafe fn unmap<T>(start: NonNull<T>, count: usize) {
    let arguments = [start.as_ptr().expose_provenance(), size_of::<T>() * count];
    // SAFETY: the caller's promise.
    let _ = unsafe { sys::call(sys::MUNMAP, arguments) };
}

/// Maps private zeros over whole pages.
///
/// # Safety
/// The pages must be this library's, and whatever uses them must be able to meet zeros.
pub(crate) unsafe fn replace_with_zeros(start: usize, size: usize) {
    const FIXED_NO_RESERVE: usize = 0x4010;
    let flags = PRIVATE_ANONYMOUS | FIXED_NO_RESERVE;
    // SAFETY: the caller's promise.
    let _ = unsafe { sys::call(sys::MMAP, [start, size, READ_WRITE, flags, !0, 0]) };
}

/// Turns a value to zeros and frees its whole pages. No word of it is ever torn.
///
/// # Safety
/// The value must lie in private pages and be aligned to 8, and its users must bear zeros.
pub(crate) unsafe fn wipe<T>(value: *mut T) {
    const DONT_NEED: usize = 4;
    let start = value.expose_provenance();
    let end = start + size_of::<T>();
    let (first, last) = (start.next_multiple_of(size()), end - end % size());
    // SAFETY: the caller's promise.
    unsafe {
        // Pages that the program has locked cannot be freed.
        if first < last && sys::call(sys::MADVISE, [first, last - first, DONT_NEED]).is_ok() {
            wipe_words(start, first);
            wipe_words(last, end);
        } else {
            wipe_words(start, end);
        }
    }
}

/// # Safety
/// As for [`wipe`].
unsafe fn wipe_words(start: usize, end: usize) {
    // SAFETY: the caller's promise.
    for word in unsafe { slice::from_raw_parts(start as *const AtomicU64, (end - start) / 8) } {
        // Writing to a page that was never used would take it.
        if word.load(Relaxed) != 0 {
            word.store(0, Relaxed);
        }
    }
}

/// The mappings for [`give_back`]: each one's address in units, above its length in units.
/// Those that find no place here stay, which takes gigabytes of them.
static LISTED: [AtomicU64; 1 << 14] = [const { AtomicU64::new(0) }; 1 << 14];
static LISTED_COUNT: AtomicUsize = AtomicUsize::new(0);
const UNIT: usize = 4096;
const LENGTH_BITS: u32 = 20;

/// Has a mapping that all threads share turn to zeros when the tool has gone.
///
/// # Safety
/// It must never be unmapped, and whatever uses it must bear zeros at any moment.
pub(crate) unsafe fn give_back_when_idle<T>(start: NonNull<T>, count: usize) {
    let (start, length) = (start.addr().get() / UNIT, (size_of::<T>() * count).div_ceil(UNIT));
    if let Some(place) = LISTED.get(LISTED_COUNT.fetch_add(1, Relaxed)) {
        place.store((start << LENGTH_BITS | length.min((1 << LENGTH_BITS) - 1)) as u64, Relaxed);
    }
}

pub(crate) fn give_back() {
    for place in LISTED.iter().take(LISTED_COUNT.swap(0, Relaxed)) {
        let listed = place.swap(0, Relaxed) as usize;
        let (start, length) = (listed >> LENGTH_BITS, listed % (1 << LENGTH_BITS));
        if listed != 0 {
            // SAFETY: the promise of whoever listed it.
            unsafe { replace_with_zeros(start * UNIT, length * UNIT) };
        }
    }
}

/// An array in pages of its own. All zeros is an empty one.
pub(crate) struct Pages<T> {
    start: Option<NonNull<T>>,
    length: usize,
}

impl<T: Copy> Pages<T> {
    pub(crate) const EMPTY: Self = Self { start: None, length: 0 };

    /// # Safety
    /// All zeros must be a `T`.
    pub(crate) unsafe fn zeroed(length: usize) -> Option<Self> {
        Some(Self { start: Some(map(length)?), length })
    }
}

impl<T> Deref for Pages<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        let start = self.start.unwrap_or(NonNull::dangling());
        // SAFETY: it owns that many values.
        unsafe { slice::from_raw_parts(start.as_ptr(), self.length) }
    }
}

impl<T> DerefMut for Pages<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        let start = self.start.unwrap_or(NonNull::dangling());
        // SAFETY: it owns that many values.
        unsafe { slice::from_raw_parts_mut(start.as_ptr(), self.length) }
    }
}

impl<T> Drop for Pages<T> {
    fn drop(&mut self) {
        if let Some(start) = self.start {
            // SAFETY: the pages are its own, and nothing borrows them any more.
            unsafe { unmap(start, self.length) };
        }
    }
}

/// The size of a page.
pub(crate) fn size() -> usize {
    unsafe extern "C" {
        safe fn getauxval(kind: u64) -> u64;
    }
    const AT_PAGESZ: u64 = 6;
    getauxval(AT_PAGESZ) as usize
}
