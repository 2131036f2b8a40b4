//! An alternate signal stack for the timer's handler.
//!
//! The kernel's signal frame alone takes several kilobytes, which a coroutine may not have.

use core::ptr::NonNull;

use crate::runtime::pages;
use crate::sys;

/// The program's own `SA_ONSTACK` handlers run here too, until it sets a stack of its own.
const SIZE: usize = 256 << 10;

const SS_DISABLE: usize = 2;

/// `stack_t`, with the padding after its flags.
#[derive(Default)]
#[repr(C)]
struct Setting {
    ss_sp: usize,
    ss_flags: usize,
    ss_size: usize,
}

pub(super) struct SignalStack(NonNull<u8>);

impl SignalStack {
    /// Gives the calling thread one, unless it has one already.
    pub(super) fn install() -> Option<Self> {
        if current()?.ss_flags & SS_DISABLE == 0 {
            return None;
        }
        let stack = Self(pages::map(SIZE)?);
        // SAFETY: the pages are new. The lowest becomes a guard page.
        unsafe {
            let _ = sys::call(sys::MPROTECT, [stack.address(), 1, 0]);
            let _ = set(&Setting { ss_sp: stack.address(), ss_flags: 0, ss_size: SIZE });
        }
        Some(stack)
    }

    /// Frees it, unless the thread is exiting from a handler that runs on it.
    pub(super) fn remove(self) {
        let is_set = current().is_none_or(|current| current.ss_sp == self.address());
        // SAFETY: the kernel refuses to disable a stack that is in use.
        unsafe {
            if !is_set || set(&Setting { ss_flags: SS_DISABLE, ..Setting::default() }).is_ok() {
                pages::unmap(self.0, SIZE);
            }
        }
    }

    fn address(&self) -> usize {
        self.0.as_ptr().expose_provenance()
    }
}

fn current() -> Option<Setting> {
    let mut setting = Setting::default();
    // SAFETY: the kernel writes a `stack_t`.
    unsafe { sys::call(sys::SIGALTSTACK, [0, &raw mut setting as usize]) }.ok()?;
    Some(setting)
}

/// # Safety
/// The stack must stay mapped while it is set.
unsafe fn set(setting: &Setting) -> Result<usize, i32> {
    // SAFETY: the caller's promise.
    unsafe { sys::call(sys::SIGALTSTACK, [&raw const *setting as usize, 0]) }
}
