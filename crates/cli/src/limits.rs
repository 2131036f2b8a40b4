//! Turns a limit on file size or on memory into an error message, in place of a fatal signal.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::c_int;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};

use proftally_table::Content;
use rustix::process::{Resource, getrlimit};

use crate::signals;

#[global_allocator]
static ALLOCATOR: NotingFailure = NotingFailure;
static ALLOCATION_FAILED: AtomicBool = AtomicBool::new(false);
/// It is built beforehand, since there is no memory when it is needed.
static OUT_OF_MEMORY: OnceLock<String> = OnceLock::new();
static FAILURE_STATUS: AtomicU8 = AtomicU8::new(1);

/// Call it once, before any other work.
pub(crate) fn report_as_errors(tool: &str) {
    // With the signal caught, a write beyond `ulimit -f` fails like one to a full disk.
    extern "C" fn do_nothing(_signal: c_int) {}
    signals::catch(libc::SIGXFSZ, do_nothing);

    let mut message = format!("{tool}: out of memory");
    for (resource, flag) in [(Resource::As, "-v"), (Resource::Data, "-d")] {
        if let Some(bytes) = getrlimit(resource).current {
            message += &format!("; `ulimit {flag}` allows {}", Content::Bytes.show(bytes));
        }
    }
    OUT_OF_MEMORY.get_or_init(|| message + "\n");
    signals::catch(libc::SIGABRT, on_abort);
}

/// Sets the status to exit with when memory runs out.
pub(crate) fn set_failure_status(status: u8) {
    FAILURE_STATUS.store(status, Ordering::Relaxed);
}

/// Rust aborts when an allocation fails. The allocator cannot exit in its place, because a caller
/// of `try_reserve` handles the failure itself. After any other abort, this returns and we die.
extern "C" fn on_abort(_signal: c_int) {
    if ALLOCATION_FAILED.load(Ordering::Relaxed)
        && let Some(message) = OUT_OF_MEMORY.get()
    {
        // SAFETY: the message is never freed, and both calls are async-signal-safe.
        unsafe {
            libc::write(libc::STDERR_FILENO, message.as_ptr().cast(), message.len());
            libc::_exit(FAILURE_STATUS.load(Ordering::Relaxed).into());
        }
    }
}

/// The system's allocator, which also notes that it has failed.
struct NotingFailure;

#[inline]
fn noted(block: *mut u8) -> *mut u8 {
    if block.is_null() {
        ALLOCATION_FAILED.store(true, Ordering::Relaxed);
    }
    block
}

// SAFETY: each method passes its arguments to `System`, and returns what that returns.
unsafe impl GlobalAlloc for NotingFailure {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        noted(unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        noted(unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        noted(unsafe { System.realloc(block, layout, size) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps the same contract.
        unsafe { System.dealloc(block, layout) }
    }
}
