//! The link to the tool, and what is kept for each process.

use core::ffi::CStr;
use core::ptr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};

use crate::layout::{Header, MAGIC};
use crate::slot::{self, Slot};
use crate::{Active, Recorder, environment, interpose, pages, sys, walk};

static HAS_TRIED: AtomicBool = AtomicBool::new(false);
static HEADER: AtomicPtr<Header> = AtomicPtr::new(ptr::null_mut());
static PROCESS: AtomicPtr<Process> = AtomicPtr::new(ptr::null_mut());

/// The state of this process. The kernel turns it to zeros in a child, so even one that was made
/// without `fork`'s handlers never writes to its parent's blocks.
pub struct Process {
    /// Its number in the shared memory; 0 until it has one.
    pub number: AtomicU64,
    pub pid: AtomicUsize,
    /// It has its record in the shared memory, without which no other can be read.
    pub is_described: AtomicBool,
    pub slots: AtomicPtr<Slot>,
    /// The calls of `dlclose` that have begun, and those that have ended.
    pub unloads: [AtomicU64; 2],
    pub recorder: <Active as Recorder>::Process,
}

/// The shared memory's header, if this process is recorded.
#[inline(always)]
pub fn header() -> Option<&'static Header> {
    // SAFETY: it is null or mapped for good.
    unsafe { HEADER.load(Acquire).as_ref() }
}

#[inline(always)]
pub fn process() -> Option<&'static Process> {
    // SAFETY: it is null or mapped for good.
    unsafe { PROCESS.load(Acquire).as_ref() }
}

/// Whether this process is recorded and the recording window is open.
#[inline(always)]
pub fn is_recording() -> bool {
    header().or_else(attach).is_some_and(|header| header.recording.load(Relaxed) != 0)
}

/// Owns up to events that found no room.
#[cold]
pub fn lose(count: u64) {
    if let Some(header) = header() {
        header.lost.fetch_add(count, Relaxed);
    }
}

/// Opens the shared memory, the first time that it is called.
#[cold]
pub fn attach() -> Option<&'static Header> {
    if !HAS_TRIED.load(Relaxed) && !HAS_TRIED.swap(true, Relaxed) {
        slot::unrecorded(|| {
            // A sanitizer would check our own work, and report it as the program's.
            let is_sanitized = interpose::first_definition(c"__sanitizer_get_ownership") != 0;
            (interpose::has_glibc() && !is_sanitized).then(walk::prepare)?;
            let header = map_by_path(0, size_of::<Header>())? as *mut Header;
            // SAFETY: the file is the tool's, and starts with a header.
            (unsafe { (*header).magic } == MAGIC).then_some(())?;
            PROCESS.store(pages::map_for_this_process(size_of::<Process>())?.as_ptr(), Release);
            slot::prepare()?;
            HEADER.store(header, Release);
            Some(())
        });
    }
    header()
}

/// This process, with a number. One that is left out gets no answer, now or later.
pub fn numbered_process() -> Option<&'static Process> {
    let (header, process) = (attach()?, process()?);
    if process.number.load(Relaxed) == 0 {
        if is_left_out(header) {
            HEADER.store(ptr::null_mut(), Relaxed);
            return None;
        }
        process.pid.store(sys::pid(), Relaxed);
        let number = header.processes.fetch_add(1, Relaxed) + 1;
        let _ = process.number.compare_exchange(0, number, Relaxed, Relaxed);
    }
    Some(process)
}

pub fn is_left_out(header: &Header) -> bool {
    // SAFETY: it has no arguments and no effects.
    let parent = || unsafe { sys::call(sys::GETPPID, []) };
    header.only_child_of != 0 && parent() != Ok(header.only_child_of as usize)
}

/// Does after `fork` what kernels before 4.14 do not.
pub fn forget_parent() {
    if process().is_some_and(|process| ![0, sys::pid()].contains(&process.pid.load(Relaxed))) {
        slot::forget();
        // SAFETY: the child has one thread, and all zeros is a process.
        unsafe { PROCESS.load(Relaxed).write_bytes(0, 1) }
    }
}

/// Maps a part of the shared memory, through a descriptor that is closed again at once.
///
/// The setting is `NAME:PATH`, with the path of the tool's descriptor. The name guards against a
/// tool that has ended and left its pid to another process.
pub fn map_by_path(offset: usize, size: usize) -> Option<usize> {
    const READ_WRITE_CLOSE_ON_EXEC: usize = 0o2000002;
    const SHARED: usize = 1;
    let setting = environment::setting()?;
    let (name, path) = setting.split_at(setting.iter().position(|&byte| byte == b':')?);
    // SAFETY: the path ends where the variable does.
    let path = unsafe { CStr::from_ptr(path[1..].as_ptr().cast()) };
    if !read_link(path, &mut [0; 96])?.strip_prefix(b"/memfd:")?.starts_with(name) {
        return None;
    }
    // SAFETY: the kernel picks a free address, and the descriptor is ours to close.
    unsafe {
        let arguments = [AT_FDCWD, path.as_ptr().addr(), READ_WRITE_CLOSE_ON_EXEC];
        let file = sys::call(sys::OPENAT, arguments).ok()?;
        let start = sys::call(sys::MMAP, [0, size, pages::READ_WRITE, SHARED, file, offset]);
        let _ = sys::call(sys::CLOSE, [file]);
        start.ok()
    }
}

pub const AT_FDCWD: usize = -100isize as usize;

pub fn read_link<'a>(path: &CStr, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    let arguments = [AT_FDCWD, path.as_ptr().addr(), buffer.as_mut_ptr().addr(), buffer.len()];
    // SAFETY: the kernel writes no more than the buffer holds.
    buffer.get(..unsafe { sys::call(sys::READLINKAT, arguments) }.ok()?)
}
