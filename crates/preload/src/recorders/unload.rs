//! Notes when a library is unloaded, which alone can change what an address means.
//!
//! `dlopen` must not be wrapped, because it searches the paths of its caller.

use core::ffi::{c_int, c_void};
use core::sync::atomic::Ordering::SeqCst;

use crate::RECORDER;
use crate::runtime::process;

next! {
    static DLCLOSE: fn(*mut c_void) -> c_int = c"dlclose";
}

#[cfg_attr(preloaded, unsafe(no_mangle))]
unsafe extern "C" fn dlclose(handle: *mut c_void) -> c_int {
    let process = process::current();
    if let Some(process) = process {
        process.unloads_begun.fetch_add(1, SeqCst);
    }
    // SAFETY: the argument is the caller's.
    let result = (RECORDER.around_unload)(&|| unsafe { DLCLOSE.get()(handle) });
    if let Some(process) = process {
        process.unloads_ended.fetch_add(1, SeqCst);
    }
    result
}
