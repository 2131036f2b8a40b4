//! Starts the recorder in a process: after an exec, and after a fork.

use core::ffi::c_int;

use crate::RECORDER;
use crate::runtime::{interpose, late, late_lookup, process, thread, tls, writer};

#[cfg_attr(preloaded, used, unsafe(link_section = ".init_array"))]
static CONSTRUCTOR: extern "C" fn() = load;

extern "C" fn load() {
    if late::is_late() {
        // The rest waits for the tool's request, which may never come.
        late_lookup::forget_own_path();
        return late::set_ready();
    }
    interpose::resolve_all();
    if !interpose::has_glibc() {
        return;
    }
    (RECORDER.loaded)();
    if thread::current().is_some() {
        follow_forks();
        (RECORDER.process_begins)();
    }
}

pub(super) fn follow_forks() {
    unsafe extern "C" {
        // `pthread_atfork` is a static stub for this.
        safe fn __register_atfork(_: usize, _: usize, child: extern "C" fn(), _: usize) -> i32;
    }
    tls::unrecorded(|| __register_atfork(0, 0, forked, 0));
}

extern "C" fn forked() {
    process::forget_parent();
    writer::leave_parents_blocks();
    if thread::current().is_some() {
        (RECORDER.process_begins)();
    }
}

next! {
    static FORK: fn() -> c_int = c"fork";
    static FORK_WITHOUT_HANDLERS: fn() -> c_int = c"_Fork";
}

export!("_Fork" => fork_without_handlers);

/// `_Fork` is the fork for signal handlers, and runs no `pthread_atfork` handler. It came with
/// glibc 2.34; a program that finds ours on an older one gets `fork`.
unsafe extern "C" fn fork_without_handlers() -> c_int {
    // SAFETY: the caller asked for a fork.
    unsafe {
        // Once the constructor has looked both up, no lookup may take the dynamic linker's lock.
        if FORK.known().is_none() {
            FORK_WITHOUT_HANDLERS.find();
        }
        let Some(fork) = FORK_WITHOUT_HANDLERS.known() else { return FORK.get()() };
        let pid = fork();
        if pid == 0 {
            forked();
        }
        pid
    }
}
