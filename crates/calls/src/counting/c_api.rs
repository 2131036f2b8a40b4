//! The functions of `include/proftally_calls.h`, which states what each asks of its caller.

use std::ffi::{CStr, CString, c_char, c_int};
use std::io::{self, Write};
use std::ptr;

use super::{Snapshot, threads};

/// `proftally_snapshot`.
struct Handle {
    snapshot: Snapshot,
    categories: Vec<CString>,
    warnings: Vec<CString>,
}

#[unsafe(no_mangle)]
#[inline(never)]
unsafe extern "C" fn proftally_count(
    category: *const c_char,
    name: *const c_char,
    second_name: *const c_char,
) {
    // SAFETY: each is null or a string.
    threads::count_caller([category, name, second_name].map(|it| unsafe { bytes(it) }));
}

#[unsafe(no_mangle)]
extern "C" fn proftally_snapshot_take() -> Option<Box<Handle>> {
    let snapshot = Snapshot::take().map_err(set_errno).ok()?;
    let c_string = |text: &str| CString::new(text.replace('\0', "\\0")).unwrap_or_default();
    let categories = snapshot.categories().map(c_string).collect();
    let warnings = snapshot.warnings().map(c_string).collect();
    Some(Box::new(Handle { snapshot, categories, warnings }))
}

#[unsafe(no_mangle)]
extern "C" fn proftally_snapshot_free(_handle: Option<Box<Handle>>) {}

#[unsafe(no_mangle)]
extern "C" fn proftally_snapshot_category(handle: Option<&Handle>, index: usize) -> *const c_char {
    handle.and_then(|it| it.categories.get(index)).map_or(ptr::null(), |it| it.as_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn proftally_snapshot_warning(handle: Option<&Handle>, index: usize) -> *const c_char {
    handle.and_then(|it| it.warnings.get(index)).map_or(ptr::null(), |it| it.as_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn proftally_write_text(handle: Option<&Handle>, out: Stream) -> c_int {
    write(handle, out, Snapshot::write_text)
}

#[unsafe(no_mangle)]
extern "C" fn proftally_write_pprof(handle: Option<&Handle>, out: Stream) -> c_int {
    write(handle, out, Snapshot::write_pprof)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn proftally_write_legacy(
    handle: Option<&Handle>,
    category: *const c_char,
    out: Stream,
) -> c_int {
    // SAFETY: it is null or a string.
    let category = String::from_utf8_lossy(unsafe { bytes(category) });
    write(handle, out, |snapshot, out| snapshot.write_legacy(&category, out))
}

fn write(
    handle: Option<&Handle>,
    out: Stream,
    write: impl FnOnce(&Snapshot, Stream) -> io::Result<()>,
) -> c_int {
    let result = match handle {
        Some(handle) if !out.0.is_null() => write(&handle.snapshot, out),
        _ => Err(io::ErrorKind::InvalidInput.into()),
    };
    result.map_err(set_errno).map_or(-1, |()| 0)
}

fn set_errno(error: io::Error) {
    // SAFETY: `errno` lives as long as its thread.
    unsafe { *libc::__errno_location() = error.raw_os_error().unwrap_or(libc::EINVAL) };
}

/// # Safety
/// `text` must be null, or a string that outlives the result.
unsafe fn bytes<'a>(text: *const c_char) -> &'a [u8] {
    // SAFETY: the caller's promise.
    if text.is_null() { &[] } else { unsafe { CStr::from_ptr(text) }.to_bytes() }
}

/// A `FILE *` that the C caller keeps open.
#[repr(transparent)]
struct Stream(*mut libc::FILE);

impl Write for Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // SAFETY: the stream is open, and the bytes are readable.
        match unsafe { libc::fwrite(bytes.as_ptr().cast(), 1, bytes.len(), self.0) } {
            0 if !bytes.is_empty() => Err(io::Error::last_os_error()),
            written => Ok(written),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        // SAFETY: the stream is open.
        if unsafe { libc::fflush(self.0) } == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }
}
