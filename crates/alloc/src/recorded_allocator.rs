//! The allocator that tells a recorder of each call.

use core::alloc::{GlobalAlloc, Layout};
use core::ffi::c_void;
use core::ptr;

use crate::hooks;

/// The inner allocator's part of a call. The recorder runs it once, and returns its result.
type Work = unsafe extern "C" fn(context: *mut c_void) -> *mut u8;

pub(crate) type Allocate = unsafe extern "C" fn(Work, *mut c_void, size: usize) -> *mut u8;
pub(crate) type Resize =
    unsafe extern "C" fn(Work, *mut c_void, size: usize, old: *mut u8, old_size: usize) -> *mut u8;
pub(crate) type Free = unsafe extern "C" fn(Work, *mut c_void, block: *mut u8, size: usize);

/// The recorder's functions.
pub(crate) struct Hooks {
    pub(crate) allocate: Allocate,
    pub(crate) resize: Resize,
    pub(crate) free: Free,
}

/// An allocator whose blocks `alloc-sizes` sees. What it asks of `malloc` or `mmap` itself is not
/// counted again.
#[derive(Clone, Copy, Debug, Default)]
pub struct Recorded<A>(A);

impl<A> Recorded<A> {
    /// Passes every call on to `allocator`.
    pub const fn new(allocator: A) -> Self {
        Self(allocator)
    }

    /// The allocator that it passes calls on to.
    pub const fn inner(&self) -> &A {
        &self.0
    }
}

/// The way for a process that may be recorded. It is kept out of the callers' code.
impl<A: GlobalAlloc> Recorded<A> {
    /// # Safety
    /// As for [`GlobalAlloc::alloc`].
    #[cold]
    #[inline(never)]
    unsafe fn allocate<const ZEROED: bool>(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        let work =
            || unsafe { if ZEROED { self.0.alloc_zeroed(layout) } else { self.0.alloc(layout) } };
        let Some(hooks) = hooks::find() else { return work() };
        let (function, context) = for_recorder(&work);
        // SAFETY: `work` outlives the call.
        unsafe { (hooks.allocate)(function, context, layout.size()) }
    }

    /// # Safety
    /// As for [`GlobalAlloc::realloc`].
    #[cold]
    #[inline(never)]
    unsafe fn resize(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promise.
        let work = || unsafe { self.0.realloc(block, layout, size) };
        let Some(hooks) = hooks::find() else { return work() };
        let (function, context) = for_recorder(&work);
        // SAFETY: `work` outlives the call.
        unsafe { (hooks.resize)(function, context, size, block, layout.size()) }
    }

    /// # Safety
    /// As for [`GlobalAlloc::dealloc`].
    #[cold]
    #[inline(never)]
    unsafe fn free(&self, block: *mut u8, layout: Layout) {
        let work = || {
            // SAFETY: the caller's promise.
            unsafe { self.0.dealloc(block, layout) };
            ptr::null_mut()
        };
        let (function, context) = for_recorder(&work);
        match hooks::find() {
            // SAFETY: `work` outlives the call.
            Some(hooks) => unsafe { (hooks.free)(function, context, block, layout.size()) },
            None => _ = work(),
        }
    }
}

// SAFETY: each call reaches the inner allocator exactly once, with the same arguments.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Recorded<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        unsafe {
            if hooks::may_be_recorded() {
                return self.allocate::<false>(layout);
            }
            self.0.alloc(layout)
        }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        unsafe {
            if hooks::may_be_recorded() {
                return self.allocate::<true>(layout);
            }
            self.0.alloc_zeroed(layout)
        }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promise.
        unsafe {
            if hooks::may_be_recorded() {
                return self.resize(block, layout, size);
            }
            self.0.realloc(block, layout, size)
        }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe {
            if hooks::may_be_recorded() {
                return self.free(block, layout);
            }
            self.0.dealloc(block, layout);
        }
    }
}

/// A closure as a C function and its argument.
fn for_recorder<F: Fn() -> *mut u8>(work: &F) -> (Work, *mut c_void) {
    unsafe extern "C" fn run<F: Fn() -> *mut u8>(context: *mut c_void) -> *mut u8 {
        // SAFETY: the recorder passes the address that it was given, while the closure is there.
        unsafe { (*context.cast::<F>())() }
    }
    (run::<F>, ptr::from_ref(work).cast_mut().cast())
}
