//! Tells a process from others that have, or had, the same pid, and names its program.

use core::ffi::CStr;
use core::slice;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Release};

use crate::runtime::{late, shared_memory};
use crate::sys;

/// The executable's path. A forked child keeps it, since after a `chroot` it could not find it.
static mut PROGRAM_PATH: [u8; 4096] = [0; 4096];
static PROGRAM_PATH_LENGTH: AtomicUsize = AtomicUsize::new(0);

/// # Safety
/// It must be called only once in a program.
pub(super) unsafe fn find_program_path() {
    // SAFETY: nothing reads the buffer until it has a length.
    let buffer = unsafe { slice::from_raw_parts_mut((&raw mut PROGRAM_PATH).cast(), 4096) };
    // The first link is gone once the first thread has exited, and emulators serve only that one.
    let mut links = [c"/proc/self/exe", c"/proc/thread-self/exe"].into_iter();
    let length = links.find_map(|link| sys::read_link(link, buffer).map(<[u8]>::len)).unwrap_or(0);
    PROGRAM_PATH_LENGTH.store(length, Release);
}

/// The executable's path; empty if it is unknown.
pub(super) fn program_path() -> &'static [u8] {
    // SAFETY: that much was written, and is never written again.
    unsafe {
        slice::from_raw_parts((&raw const PROGRAM_PATH).cast(), PROGRAM_PATH_LENGTH.load(Acquire))
    }
}

/// What stays the same across an exec. See [`crate::layout::Process`] for the fields.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Identity {
    pub(crate) outer_pid: u64,
    pub(crate) start_time: u64,
}

impl Identity {
    /// That of the calling process, with zeros for what is unknown.
    #[inline(never)]
    pub(crate) fn current(buffer: &mut [u8]) -> Self {
        let mut identity =
            read(c"/proc/self/stat", buffer).and_then(Self::parse).unwrap_or_default();
        if late::is_late() {
            identity.outer_pid = late::outer_pid();
        } else if shared_memory::path().is_none() {
            // This may not be the tool's /proc.
            identity.outer_pid = 0;
        }
        identity
    }

    /// Takes fields 1 and 22 of `/proc/PID/stat`. The name, field 2, can hold any character.
    fn parse(stat: &[u8]) -> Option<Self> {
        let after_name = stat.rsplit(|&byte| byte == b')').next()?;
        let outer_pid = number(stat.split(|&byte| byte == b' ').next()?)?;
        let start_time = number(after_name.split(|&byte| byte == b' ').nth(20)?)?;
        Some(Self { outer_pid, start_time })
    }
}

fn number(digits: &[u8]) -> Option<u64> {
    str::from_utf8(digits).ok()?.parse().ok()
}

/// The name of the process, which the calling thread's may differ from.
pub(crate) fn process_name() -> Option<[u8; 16]> {
    let mut name = [0; 16];
    let length = read(c"/proc/self/comm", &mut name)?.len();
    // That is the line's end.
    *name.get_mut(length.checked_sub(1)?)? = 0;
    Some(name)
}

fn read<'a>(path: &CStr, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    const READ_ONLY_CLOSE_ON_EXEC: usize = 0o2000000;
    let path = path.as_ptr().expose_provenance();
    // SAFETY: the kernel writes no more than the buffer holds, and the descriptor is ours to close.
    let length = unsafe {
        let file = sys::call(sys::OPENAT, [sys::AT_FDCWD, path, READ_ONLY_CLOSE_ON_EXEC]).ok()?;
        let start = buffer.as_mut_ptr().expose_provenance();
        let length = sys::call(sys::READ, [file, start, buffer.len()]);
        let _ = sys::call(sys::CLOSE, [file]);
        length.ok()?
    };
    buffer.get(..length)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_with_blanks_and_brackets_shifts_no_field() {
        let stat = b"71 (a) 1 (b) R 1 71 1 0 -1 4194304 83 0 0 0 0 0 0 0 20 0 1 0 90210 2703360 2";
        assert_eq!(Identity::parse(stat), Some(Identity { outer_pid: 71, start_time: 90210 }));
        assert_eq!(Identity::parse(b"71 (a) R 1"), None);
    }
}
