//! Opens the memory that the tool shares with every recorded process.

use core::ffi::CStr;
use core::ptr;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::layout::{Header, MAGIC};
use crate::runtime::{environment, pages};
use crate::sys;

static HEADER: AtomicPtr<Header> = AtomicPtr::new(ptr::null_mut());

/// The shared memory's header, if this process is recorded.
#[inline(always)]
pub(crate) fn header() -> Option<&'static Header> {
    // SAFETY: it is null or mapped for good.
    unsafe { HEADER.load(Acquire).as_ref() }
}

/// Makes this a recorded process, or one that is not.
pub(super) fn set_header(header: Option<&'static Header>) {
    HEADER.store(header.map_or(ptr::null(), ptr::from_ref).cast_mut(), Release);
}

/// Tells the tool of events that found no room.
#[cold]
pub(crate) fn count_lost(count: u64) {
    if let Some(header) = header() {
        header.lost.fetch_add(count, Relaxed);
    }
}

/// Maps the header, if the environment leads to a tool of this release.
pub(super) fn map_header() -> Option<&'static Header> {
    // SAFETY: the file is the tool's, and starts with a header.
    let header = unsafe { &*(map_by_path(0, size_of::<Header>())? as *const Header) };
    (header.magic == MAGIC).then_some(header)
}

/// The path of the tool's descriptor for the shared memory, if this process can reach it.
///
/// The setting is `NAME:PATH`. The name guards against a tool that has ended and left its pid to
/// another process.
#[inline(never)]
pub(super) fn path() -> Option<&'static CStr> {
    let setting = environment::setting()?;
    let (name, path) = setting.split_at(setting.iter().position(|&byte| byte == b':')?);
    // SAFETY: the path ends where the variable does.
    let path = unsafe { CStr::from_ptr(path[1..].as_ptr().cast()) };
    let mut target = [0; 64];
    let target = sys::read_link(path, &mut target)?.strip_prefix(b"/memfd:")?;
    target.starts_with(name).then_some(path)
}

/// Maps a part of the shared memory, through a descriptor that is closed again at once.
pub(super) fn map_by_path(offset: usize, size: usize) -> Option<usize> {
    const READ_WRITE_CLOSE_ON_EXEC: usize = 0o2000002;
    const SHARED: usize = 1;
    let path = path()?;
    // SAFETY: the kernel picks a free address, and the descriptor is ours to close.
    unsafe {
        let arguments =
            [sys::AT_FDCWD, path.as_ptr().expose_provenance(), READ_WRITE_CLOSE_ON_EXEC];
        let file = sys::call(sys::OPENAT, arguments).ok()?;
        let start = sys::call(sys::MMAP, [0, size, pages::READ_WRITE, SHARED, file, offset]);
        let _ = sys::call(sys::CLOSE, [file]);
        start.ok()
    }
}
