//! Private memory, straight from the kernel.

use core::ops::{Deref, DerefMut};
use core::ptr::NonNull;
use core::slice;

use crate::sys;

pub(crate) const READ_WRITE: usize = 3;

const PRIVATE_ANONYMOUS: usize = 0x22;

/// Maps zeros, which take no room until they are touched.
pub(crate) fn map<T>(count: usize) -> Option<NonNull<T>> {
    let arguments = [0, size_of::<T>().checked_mul(count)?, READ_WRITE, PRIVATE_ANONYMOUS, !0, 0];
    // SAFETY: the kernel picks a free address.
    NonNull::new(unsafe { sys::call(sys::MMAP, arguments) }.ok()? as *mut T)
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
