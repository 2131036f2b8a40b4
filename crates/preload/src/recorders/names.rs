//! Keeps thread names up to date, so that they are right even if the process is killed.

use core::ffi::{CStr, c_char, c_int};

use crate::runtime::thread::Thread;
use crate::runtime::{tables, thread};
use crate::sys;

const PR_SET_NAME: c_int = 15;

next! {
    static SETNAME: fn(usize, *const c_char) -> c_int = c"pthread_setname_np";
    static PRCTL: fn(c_int, usize, usize, usize, usize) -> c_int = c"prctl";
}

#[cfg_attr(preloaded, unsafe(no_mangle))]
unsafe extern "C" fn pthread_setname_np(thread: usize, name: *const c_char) -> c_int {
    // SAFETY: the arguments are the caller's.
    let result = unsafe { SETNAME.get()(thread, name) };
    if result == 0
        && let Some(record) = thread::of(thread).and_then(Thread::record)
    {
        let mut bytes = [0; 16];
        // SAFETY: libc has accepted it as a string.
        let name = unsafe { CStr::from_ptr(name) }.to_bytes();
        for (place, byte) in bytes.iter_mut().zip(name) {
            *place = *byte;
        }
        record.name.set(bytes);
    }
    result
}

/// It is variadic, but both architectures pass these in registers all the same.
#[cfg_attr(preloaded, unsafe(no_mangle))]
unsafe extern "C" fn prctl(option: c_int, a: usize, b: usize, c: usize, d: usize) -> c_int {
    // SAFETY: the arguments are the caller's.
    let result = unsafe { PRCTL.get()(option, a, b, c, d) };
    if option == PR_SET_NAME
        && let Some(record) = thread::existing().and_then(Thread::record)
        // A `vfork` child has its parent's state, but renames only itself.
        && record.tid == sys::tid() as u64
    {
        record.name.set(tables::thread_name().get());
    }
    result
}
