//! Starts the recorder in a process: after an exec, and after a fork.

use crate::RECORDER;
use crate::runtime::{interpose, process, thread, tls};

#[cfg_attr(preloaded, used, unsafe(link_section = ".init_array"))]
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
    (RECORDER.loaded)();
    if thread::current().is_some() {
        tls::unrecorded(|| __register_atfork(0, 0, forked, 0));
        (RECORDER.process_begins)();
    }
}

extern "C" fn forked() {
    process::forget_parent();
    if thread::current().is_some() {
        (RECORDER.process_begins)();
    }
}
