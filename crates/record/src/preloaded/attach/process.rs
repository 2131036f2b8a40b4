//! A running process's memory and maps, and the parts of its libc that attaching uses.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;

use memchr::memmem;
use proftally_capture::TaskId;
use proftally_capture::proc_maps::{self, Region};

use super::{Failure, arch};
use crate::outside::procfs;
use crate::preloaded::image::{Image, array};
use crate::target::processes;

pub(super) struct Process {
    pub(super) pid: i32,
    pub(super) memory: File,
    maps: Vec<u8>,
}

/// Addresses in the process.
#[derive(Clone, Copy)]
pub(super) struct Libc {
    /// `syscall(2)`.
    pub(super) syscall: u64,
    pub(super) dlopen: u64,
    /// What that `dlopen` needs in its flags.
    pub(super) dlopen_flags: u64,
    /// The code that signal handlers return to.
    pub(super) sigreturn: u64,
    /// How far `errno` lies from the thread pointer.
    pub(super) errno: u64,
}

impl Process {
    pub(super) fn read(pid: i32) -> Result<Self, Failure> {
        // The descriptor is of one program, so after an `exec` the maps cannot mislead.
        let memory = Self::open_memory(pid)?;
        Ok(Self { pid, memory, maps: fs::read(procfs::path(living_thread(pid), "maps"))? })
    }

    pub(super) fn open_memory(pid: i32) -> io::Result<File> {
        File::options().read(true).write(true).open(procfs::path(living_thread(pid), "mem"))
    }

    pub(super) fn regions(&self) -> impl Iterator<Item = Region<'_>> {
        proc_maps::regions(&self.maps)
    }

    pub(super) fn region_at(&self, address: u64) -> Option<Region<'_>> {
        self.regions().find(|region| region.range.contains(&address))
    }

    /// Whether one of the addresses can no longer be read, as after an `exec`, or was not mapped yet.
    pub(super) fn has_changed_at(&self, addresses: &[u64]) -> bool {
        addresses.iter().any(|&at| self.region_at(at).is_none() || self.word(at).is_err())
    }

    /// Whether `address` is in the dynamic linker's data.
    pub(super) fn is_in_linker(&self, address: u64) -> bool {
        let image = self.region_at(address).and_then(|data| self.image_of(&data));
        image.is_some_and(|image| image.defines("_rtld_global"))
    }

    /// Where the file that has `code` begins.
    pub(super) fn start_of(&self, code: &Region<'_>) -> Option<u64> {
        let earlier = self.regions().take_while(|region| region.range.start <= code.range.start);
        let first = earlier.filter(|region| region.offset == 0 && region.path == code.path).last();
        first.filter(|_| code.inode != 0).map(|region| region.range.start)
    }

    pub(super) fn image_of(&self, code: &Region<'_>) -> Option<Image> {
        Image::read(&self.memory, self.start_of(code)?)
    }

    pub(super) fn word(&self, address: u64) -> io::Result<u64> {
        let mut bytes = [0; 8];
        self.memory.read_exact_at(&mut bytes, address)?;
        Ok(u64::from_ne_bytes(bytes))
    }

    pub(super) fn libc(&self) -> Result<Libc, Failure> {
        let mut candidates = self.regions().filter(is_libc);
        // It may be just starting. `refusal` has turned away the programs that have none.
        let code = candidates.next().ok_or(Failure::NotNow)?;
        if candidates.any(|other| self.start_of(&other) != self.start_of(&code)) {
            return Err(Failure::Refused("it has loaded more than one libc".into()));
        }
        let find = || {
            let image = self.image_of(&code)?;
            // Before glibc 2.34, `dlopen` is in a library that the program may lack.
            const AS_DLOPEN: u64 = 0x8000_0000;
            let (dlopen, dlopen_flags) = match image.function("dlopen") {
                Some(dlopen) => (dlopen, 0),
                None => (image.function("__libc_dlopen_mode")?, AS_DLOPEN),
            };
            let vdso = self.regions().filter(|region| region.path == b"[vdso]");
            // Changing a symbol splits the code's region, where the two share a segment.
            let mut all_code = vdso.chain(self.regions().filter(is_libc));
            let sigreturn = all_code.find_map(|code| self.find_sigreturn(&code))?;
            let errno = image.thread_local(&self.memory, "errno")?;
            Some(Libc {
                syscall: image.function("syscall")?,
                dlopen,
                dlopen_flags,
                sigreturn,
                errno,
            })
        };
        find().ok_or_else(|| Failure::Refused("its libc lacks what loads a library".into()))
    }

    fn find_sigreturn(&self, code: &Region<'_>) -> Option<u64> {
        let bytes = array(&self.memory, code.range.start, code.range.end - code.range.start)?;
        Some(code.range.start + memmem::find(&bytes, arch::SIGRETURN_CODE)? as u64)
    }
}

fn is_libc(region: &Region<'_>) -> bool {
    let name = region.path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    region.is_executable && (name.starts_with(b"libc.so.6") || name.starts_with(b"libc-2."))
}

/// The first thread may have ended before the others, and then has no memory.
pub(super) fn living_thread(pid: i32) -> TaskId {
    let first = TaskId { pid, tid: pid };
    if !procfs::has_ended(first) {
        return first;
    }
    processes::threads(pid).into_iter().find(|&it| !procfs::has_ended(it)).unwrap_or(first)
}
