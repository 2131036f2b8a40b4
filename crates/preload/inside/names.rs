//! Keeps thread names up to date, so that they are right even if the process is killed.

use core::ffi::{CStr, c_char, c_int};

use crate::layout::Name;
use crate::slot::{self, Slot};
use crate::sys;

const PR_SET_NAME: c_int = 15;
const PR_GET_NAME: usize = 16;

next! {
    static SETNAME: fn(usize, *const c_char) -> c_int = c"pthread_setname_np";
    static PRCTL: fn(c_int, usize, usize, usize, usize) -> c_int = c"prctl";
}

/// The calling thread's name.
pub fn current() -> Name {
    let (mut bytes, name) = ([0; 16], Name::default());
    // SAFETY: the kernel writes at most 16 bytes.
    let _ = unsafe { sys::call(sys::PRCTL, [PR_GET_NAME, &raw mut bytes as usize]) };
    name.set(bytes);
    name
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_setname_np(thread: usize, name: *const c_char) -> c_int {
    // SAFETY: the arguments are the caller's.
    let result = unsafe { SETNAME.get()(thread, name) };
    if result == 0
        && let Some(record) = slot::of(thread).and_then(Slot::record)
    {
        let mut bytes = [0; 16];
        // SAFETY: libc has accepted it as a string.
        let name = unsafe { CStr::from_ptr(name) }.to_bytes();
        bytes.iter_mut().zip(name).for_each(|(place, byte)| *place = *byte);
        record.name.set(bytes);
    }
    result
}

/// It is variadic, but both architectures pass these in registers all the same.
#[unsafe(no_mangle)]
unsafe extern "C" fn prctl(option: c_int, a: usize, b: usize, c: usize, d: usize) -> c_int {
    // SAFETY: the arguments are the caller's.
    let result = unsafe { PRCTL.get()(option, a, b, c, d) };
    if option == PR_SET_NAME
        && let Some(record) = slot::existing().and_then(Slot::record)
    {
        record.name.set(current().get());
    }
    result
}
