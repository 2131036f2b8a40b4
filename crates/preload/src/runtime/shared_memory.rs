//! Opens the memory that the tool shares with every recorded process.

use core::ffi::CStr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64};
use core::{mem, ptr};

use crate::layout::{Header, MAGIC};
use crate::runtime::environment::{self, Strings};
use crate::runtime::{index, pages};
use crate::{RECORDER, sys};

static HEADER: AtomicPtr<Header> = AtomicPtr::new(ptr::null_mut());
/// Takes the place of the tool's header once the tool has gone, so that there always is one.
// SAFETY: a header is nothing but numbers.
static IDLE: Header = Header { has_closed: AtomicU64::new(1), ..unsafe { mem::zeroed() } };
/// The hash of the setting that led to the header. The program may overwrite the setting itself.
static SETTING_HASH: AtomicU32 = AtomicU32::new(0);
/// The effective user that opened the shared memory.
static USER: AtomicU32 = AtomicU32::new(0);

unsafe extern "C" {
    safe fn geteuid() -> u32;
}

/// The shared memory's header, if this process is or was recorded.
#[inline(always)]
pub(crate) fn header() -> Option<&'static Header> {
    // SAFETY: it is null or mapped for good.
    unsafe { HEADER.load(Acquire).as_ref() }
}

/// Makes this a recorded process, or one that is not.
pub(super) fn set_header(header: Option<&'static Header>) {
    HEADER.store(header.map_or(ptr::null(), ptr::from_ref).cast_mut(), Release);
}

pub(super) fn set_idle() {
    set_header(Some(&IDLE));
}

#[inline(always)]
pub(super) fn is_idle(header: &Header) -> bool {
    ptr::eq(header, &raw const IDLE)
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
    USER.store(geteuid(), Relaxed);
    SETTING_HASH.store(index::hash(environment::setting()?), Relaxed);
    (header.magic == MAGIC).then_some(header)
}

/// Maps the header of the shared memory that is open as `file`.
pub(crate) fn map_header_of(file: usize) -> Option<&'static Header> {
    // SAFETY: the file is the tool's, and starts with a header.
    Some(unsafe { &*(map(file, 0, size_of::<Header>())? as *const Header) })
}

/// Whether `environment` leads to other shared memory, as when a tool runs under itself.
pub(crate) fn is_another_tools(environment: Strings) -> bool {
    let setting = environment::variable(environment, RECORDER.variable);
    setting.is_some_and(|setting| index::hash(setting) != SETTING_HASH.load(Relaxed))
}

/// Whether a program that this process runs with `environment` may be unable to open the memory.
pub(crate) fn is_out_of_reach(environment: Strings) -> bool {
    let setting = environment::variable(environment, RECORDER.variable);
    geteuid() != USER.load(Relaxed) || setting.and_then(reachable_path).is_none()
}

/// The path of the tool's descriptor for the shared memory, if this process can reach it.
pub(super) fn path() -> Option<&'static CStr> {
    reachable_path(environment::setting()?)
}

/// The setting is `NAME:PATH`. The name guards against a tool that has ended and left its pid to
/// another process.
#[inline(never)]
fn reachable_path(setting: &'static [u8]) -> Option<&'static CStr> {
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
    let path = path()?;
    // SAFETY: the path is a string, and the descriptor is ours to close.
    unsafe {
        let arguments =
            [sys::AT_FDCWD, path.as_ptr().expose_provenance(), READ_WRITE_CLOSE_ON_EXEC];
        let file = sys::call(sys::OPENAT, arguments).ok()?;
        let start = map(file, offset, size);
        let _ = sys::call(sys::CLOSE, [file]);
        start
    }
}

fn map(file: usize, offset: usize, size: usize) -> Option<usize> {
    const SHARED: usize = 1;
    // SAFETY: the kernel picks a free address.
    unsafe { sys::call(sys::MMAP, [0, size, pages::READ_WRITE, SHARED, file, offset]) }.ok()
}
