//! The library that runs inside the recorded program. `--cfg recorder="NAME"` picks what it wraps.
//!
//! Its code can be entered from any constructor, signal handler or half-dead thread. So it never
//! calls `malloc`, leaves `errno` alone, keeps no descriptor open and uses little stack.

#![no_std]
#![warn(clippy::undocumented_unsafe_blocks)]
#![allow(dead_code, unused_imports, reason = "each recorder uses only a part of the core")]

#[path = "../src/layout/mod.rs"]
mod layout;
#[path = "../src/sys.rs"]
mod sys;
#[path = "../src/walk/mod.rs"]
mod walk;

#[macro_use]
mod interpose;

mod environment;
mod index;
mod launch;
mod names;
mod pages;
mod session;
mod slot;
mod stacks;
mod thread;
mod tls;
mod writer;

#[cfg(any(recorder = "allocations", recorder = "frees"))]
mod allocations;
#[cfg(any(recorder = "allocations", recorder = "frees"))]
use allocations::Allocator as Active;
#[cfg(recorder = "locks")]
mod locks;
#[cfg(recorder = "locks")]
use locks::Locks as Active;
#[cfg(recorder = "timer")]
mod timer;
#[cfg(recorder = "timer")]
use timer::Timer as Active;

/// What a recorder adds to the core, beside its wrappers. `Active` is the one being built.
///
/// # Safety
/// All zeros must be a value of both types.
unsafe trait Recorder {
    /// Its state for a process: zeros after each fork and exec.
    type Process: Sync;
    /// Its state for a thread: zeros when the thread starts, and after a fork. A signal handler
    /// shares it with the code that it interrupts.
    type Thread;

    /// The library's constructor runs, recording or not. Wrappers may have been called earlier.
    fn loaded() {}
    /// A recorded process begins, by exec or `fork`, on this thread.
    fn process_begins() {}
    /// This thread, which has used the core, begins to exit.
    fn thread_ends() {}
}

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = load;

extern "C" fn load() {
    unsafe extern "C" {
        // `pthread_atfork` is a static stub for this.
        safe fn __register_atfork(_: usize, _: usize, child: extern "C" fn(), _: usize) -> i32;
    }
    interpose::resolve_all();
    if !interpose::has_glibc() {
        return;
    }
    Active::loaded();
    if slot::current().is_some() {
        slot::unrecorded(|| __register_atfork(0, 0, forked, 0));
        Active::process_begins();
    }
}

extern "C" fn forked() {
    session::forget_parent();
    if slot::current().is_some() {
        Active::process_begins();
    }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    unsafe extern "C" {
        safe fn abort() -> !;
    }
    abort()
}
