//! Reads environments, and keeps this library out of a child's where it could only show.

use core::ffi::{CStr, c_char};
use core::iter;

use crate::runtime::pages::Pages;
use crate::runtime::{interpose, late};
use crate::walk::{self, Module};
use crate::{RECORDER, sys};

const PRELOAD: &str = "LD_PRELOAD";

/// Null, or strings up to a null pointer.
pub(crate) type Strings = *const *const c_char;

pub(crate) fn current() -> Strings {
    unsafe extern "C" {
        // A program can have an `environ` of its own, which libc does not use.
        static __environ: Strings;
    }
    // SAFETY: it is libc's variable.
    unsafe { __environ }
}

/// The value of this recorder's variable, however early it is asked for.
pub(crate) fn setting() -> Option<&'static [u8]> {
    if late::is_late() {
        return None;
    }
    let count = walk::first_stack_top() as *const usize;
    let environment = if current().is_null() && !count.is_null() {
        // SAFETY: until libc's constructor has run, it follows `argc` and `argv` on the stack.
        unsafe { count.add(*count + 2).cast() }
    } else {
        current()
    };
    variable(environment, RECORDER.variable)
}

pub(crate) fn variable(environment: Strings, name: &str) -> Option<&'static [u8]> {
    entries(environment).find_map(|entry| value(entry, name))
}

pub(crate) fn leads_to_recorder(environment: Strings) -> bool {
    [PRELOAD, RECORDER.variable].iter().all(|name| variable(environment, name).is_some())
}

/// Whether the dynamic linker only lists the libraries and exits, as it does for `ldd`.
pub(crate) fn only_lists_libraries(environment: Strings) -> bool {
    variable(environment, "LD_TRACE_LOADED_OBJECTS").is_some()
}

/// Lends `start` the environment for a child. It lacks this library if the dynamic linker would
/// list it, or complain that it cannot be read, as after a change of user.
pub(crate) fn for_child<R>(environment: Strings, start: impl FnOnce(Strings) -> R) -> R {
    let copy = own_path()
        .filter(|_| !late::is_late())
        .filter(|path| only_lists_libraries(environment) || !is_readable(path))
        .and_then(|path| without(path.to_bytes(), environment));
    start(copy.as_ref().map_or(environment, |(entries, _)| entries.as_ptr()))
}

/// A copy of the environment, and the text of its new `LD_PRELOAD`.
fn without(library: &[u8], environment: Strings) -> Option<(Pages<*const c_char>, Pages<u8>)> {
    let list = variable(environment, PRELOAD)?;
    let others = list.split(|byte| b": ".contains(byte)).filter(|&other| other != library);
    let others = others.flat_map(|other| other.iter().chain(b":"));
    // SAFETY: zeros are null pointers and the ends of strings.
    let (mut copy, mut text) = unsafe {
        (
            Pages::zeroed(entries(environment).count() + 1)?,
            Pages::zeroed(PRELOAD.len() + list.len() + 3)?,
        )
    };
    let bytes = PRELOAD.as_bytes().iter().chain(b"=").chain(others);
    for (place, &byte) in text.iter_mut().zip(bytes) {
        *place = byte;
    }
    for (place, entry) in copy.iter_mut().zip(entries(environment)) {
        *place =
            if value(entry, PRELOAD).is_some() { text.as_ptr().cast() } else { entry.as_ptr() };
    }
    Some((copy, text))
}

fn own_path() -> Option<&'static CStr> {
    // SAFETY: this library stays loaded.
    unsafe { Module::containing(interpose::own_code().start) }.map(|module| module.name)
}

fn is_readable(path: &CStr) -> bool {
    const R_OK: usize = 4;
    // SAFETY: the path is a string.
    unsafe { sys::call(sys::FACCESSAT, [sys::AT_FDCWD, path.as_ptr().expose_provenance(), R_OK]) }
        .is_ok()
}

fn entries(mut environment: Strings) -> impl Iterator<Item = &'static CStr> {
    iter::from_fn(move || {
        // SAFETY: that is what `Strings` are.
        let entry = unsafe { CStr::from_ptr(environment.as_ref()?.as_ref()?) };
        environment = environment.wrapping_add(1);
        Some(entry)
    })
}

fn value(entry: &'static CStr, name: &str) -> Option<&'static [u8]> {
    entry.to_bytes().strip_prefix(name.as_bytes())?.strip_prefix(b"=")
}
