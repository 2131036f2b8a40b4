//! The memory that is shared with the recorded processes. It has no name in any file system, so
//! nothing is left behind however the run ends.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::sync::atomic::Ordering::Relaxed;
use std::{process, slice};

use memchr::memmem;
use memmap2::{MmapOptions, MmapRaw, RemapOptions};
use proftally_preload::layout::{GRAIN, Header, Log, MAGIC};
use rustix::fs::{FallocateFlags, MemfdFlags, SealFlags, fallocate, fcntl_add_seals, memfd_create};
use rustix::process::{Resource, getrlimit};

use super::death_notice::DeathNotice;
use crate::Error;
use crate::target::now;

/// The file is sparse: only what is written takes memory.
const CAPACITY: u64 = 1 << 44;

/// Once it is dropped, or this process dies, the library goes idle.
pub(super) struct Memory {
    _death_notice: DeathNotice,
    file: File,
    name: String,
    header: MmapRaw,
    /// The file, as far as its blocks had been handed out when it was last mapped.
    blocks: MmapRaw,
}

impl Memory {
    pub(super) fn new(settings: Header) -> Result<Self, Error> {
        let capacity = getrlimit(Resource::Fsize).current.unwrap_or(CAPACITY).min(CAPACITY);
        if capacity < GRAIN {
            return Err(Error::Unavailable(format!("cannot record: {}", super::NO_ROOM)));
        }
        let name = format!("proftally-{:016x}", now());
        let create = || -> std::io::Result<_> {
            let file =
                File::from(memfd_create(&name, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?);
            file.set_len(capacity)?;
            fcntl_add_seals(&file, SealFlags::SHRINK)?;
            let header = MmapOptions::new().len(size_of::<Header>()).map_raw(&file)?;
            let blocks = MmapOptions::new().len(GRAIN as usize).map_raw(&file)?;
            Ok((file, header, blocks))
        };
        let (file, header, blocks) = create().map_err(Error::during("create the shared memory"))?;
        // SAFETY: the mapping is large enough and aligned, and nobody else knows it yet.
        let _death_notice = unsafe {
            let header = header.as_mut_ptr().cast::<Header>();
            header.write(Header { magic: MAGIC, capacity, ..settings });
            DeathNotice::arrange(&(*header).tool)
        };
        Ok(Self { _death_notice, file, name, header, blocks })
    }

    /// What the library needs to open it.
    pub(super) fn address(&self) -> String {
        format!("{}:/proc/{}/fd/{}", self.name, process::id(), self.file.as_raw_fd())
    }

    pub(super) fn file(&self) -> &File {
        &self.file
    }

    /// Whether process `pid` has it mapped, as each recorded process does until it ends.
    pub(super) fn is_mapped_by(&self, pid: i32) -> bool {
        let maps = fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
        memmem::find(&maps, self.name.as_bytes()).is_some()
    }

    pub(super) fn header(&self) -> &Header {
        // SAFETY: `new` wrote it, and the library changes only its atomic fields.
        unsafe { &*self.header.as_ptr().cast() }
    }

    /// Extends [`Self::log`] to the blocks that have been handed out since the last call.
    pub(super) fn map_new_blocks(&mut self) -> Result<(), Error> {
        let end = self.header().taken.load(Relaxed).saturating_add(GRAIN);
        let mut extend = || -> std::io::Result<()> {
            let length = end.min(self.file.metadata()?.len()) as usize;
            if length > self.blocks.len() {
                // SAFETY: the file is that long, and nothing borrows the mapping.
                unsafe { self.blocks.remap(length, RemapOptions::new().may_move(true)) }?;
            }
            Ok(())
        };
        extend().map_err(Error::during("map the shared memory"))
    }

    /// Frees a part of the file, which then reads as zeros in every process.
    pub(super) fn discard(&self, offset: u64, length: u64) {
        let mode = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        let _ = fallocate(&self.file, mode, offset, length);
    }

    /// Maps [`Self::log`] anew, since the page tables of discarded blocks go only with a mapping.
    pub(super) fn drop_page_tables(&mut self) {
        if let Ok(blocks) = MmapOptions::new().len(self.blocks.len()).map_raw(&self.file) {
            self.blocks = blocks;
        }
    }

    pub(super) fn log(&self) -> Log<'_> {
        // SAFETY: the mapping is aligned, and its file is sealed against shrinking.
        Log(unsafe { slice::from_raw_parts(self.blocks.as_ptr().cast(), self.blocks.len() / 8) })
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        self.header().tool.leave();
        // A process that runs on keeps the file alive until its next wrapped call.
        self.discard(GRAIN, self.header().taken.load(Relaxed));
    }
}

/// Takes the pages of [`Memory::log`] out of this process. They come back when they are read again.
pub(super) fn release_pages(log: Log<'_>) {
    // SAFETY: every log here is a shared mapping of a file, whose content this advice leaves alone.
    unsafe {
        libc::madvise(log.0.as_ptr().cast_mut().cast(), size_of_val(log.0), libc::MADV_DONTNEED)
    };
}

/// Maps a program, to look at it.
pub(super) fn map_program(file: &File) -> std::io::Result<memmap2::Mmap> {
    // SAFETY: programs are replaced rather than rewritten, and the mapping lives for a moment.
    unsafe { memmap2::Mmap::map(file) }
}
