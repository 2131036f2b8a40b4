//! Loads the recorder through a borrowed thread, and asks it to begin and to end.

use std::fs::File;
use std::io::{self, Write};
use std::mem::offset_of;
use std::os::unix::fs::FileExt;

use object::pod::bytes_of_slice;
use object::{Object, ObjectSegment, ObjectSymbol};
use proftally_preload::Library;
use proftally_preload::layout::attach::{Request, Stage};
use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create};

use super::borrowed::Borrowed;
use super::process::Process;
use super::{Failure, descriptor};

/// It can do all that the other does, and two of them in one process would call each other.
const LIBRARY: Library = Library::FREES;
const NAME_PREFIX: &str = "libproftally-attached-";

pub(super) fn connect(thread: &mut Borrowed<'_>, shared_memory: &File) -> Result<(), Failure> {
    let library = Exports::read()?;
    let start = match library.start_in(thread.process) {
        Some(start) => start,
        None => load(thread, &library)?,
    };
    // Another tool is loading it.
    if thread.process.word(start + library.stage)? != Stage::READY {
        return Err(Failure::NotNow);
    }
    let answer = descriptor::lend(thread, shared_memory, |thread, file| {
        ask(thread, start + library.entry, Request::ATTACH, file)
    })?;
    let cause = match answer {
        Request::DONE => return Ok(()),
        Request::BUSY => "another recording of its allocations is going on",
        Request::NO_MPROTECT => "it may not use mprotect, so its calls cannot be redirected",
        Request::NO_MEMORY => "it cannot map the recorder's memory (see `ulimit -v`)",
        _ => return Err(Failure::NotNow),
    };
    Err(Failure::Refused(cause.into()))
}

pub(super) fn is_loaded(process: &Process) -> bool {
    Exports::read().is_ok_and(|library| library.start_in(process).is_some())
}

pub(super) fn disconnect(thread: &mut Borrowed<'_>) -> Result<(), Failure> {
    let library = Exports::read()?;
    if let Some(start) = library.start_in(thread.process) {
        ask(thread, start + library.entry, Request::DETACH, 0)?;
    }
    Ok(())
}

fn ask(thread: &mut Borrowed<'_>, entry: u64, what: u64, file: u64) -> Result<u64, Failure> {
    // A `Request`, without an answer.
    let request = thread.place(bytes_of_slice(&[what, file, thread.process.pid as u64, 0]))?;
    thread.call(entry, &[request])?;
    Ok(thread.process.word(request + offset_of!(Request, answer) as u64)?)
}

/// Returns the address that it was loaded at.
fn load(thread: &mut Borrowed<'_>, library: &Exports) -> Result<u64, Failure> {
    // The dynamic linker takes a name that it knows for the library that had it before.
    let is_earlier = |path: &[u8]| path.starts_with(format!("/memfd:{NAME_PREFIX}").as_bytes());
    let earlier = thread.process.regions().filter(|it| it.is_executable && is_earlier(it.path));
    let detour = "./".repeat(earlier.count().min(100));
    descriptor::lend(thread, &library.copy()?, |thread, file| {
        let path = thread.place(format!("/proc/thread-self/fd/{detour}{file}\0").as_bytes())?;
        let flags = (libc::RTLD_NOW | libc::RTLD_NODELETE) as u64 | thread.libc.dlopen_flags;
        thread.call(thread.libc.dlopen, &[path, flags])
    })?;
    library.start_in(&Process::read(thread.process.pid)?).ok_or_else(|| {
        let cause = "it could not load the recorder: its glibc may be older than the one that this \
                     tool was built for, it may lack /proc, or a security policy may forbid it";
        Failure::Refused(cause.into())
    })
}

/// What we need to know of the library's file.
struct Exports {
    /// Of its file in memory. It differs for each build.
    name: String,
    /// Addresses, from the library's start.
    entry: u64,
    stage: u64,
    stage_in_file: u64,
}

impl Exports {
    fn read() -> Result<Self, Failure> {
        let parse = || {
            let file = object::File::parse(LIBRARY.bytes).ok()?;
            let address = |name| {
                file.dynamic_symbols().find(|it| it.name() == Ok(name)).map(|it| it.address())
            };
            let (entry, stage) = (address(Request::FUNCTION)?, address(Stage::VARIABLE)?);
            let data = file.segments().filter(|segment| segment.address() <= stage).last()?;
            let id = u64::from_be_bytes(*file.build_id().ok()??.first_chunk()?);
            let stage_in_file = stage - data.address() + data.file_range().0;
            Some(Self { name: format!("{NAME_PREFIX}{id:016x}"), entry, stage, stage_in_file })
        };
        parse().ok_or_else(|| Failure::Refused("this build of the tool has no recorder".into()))
    }

    fn start_in(&self, process: &Process) -> Option<u64> {
        let path = format!("/memfd:{}", self.name);
        let mut regions = process.regions();
        regions.find(|it| it.path.starts_with(path.as_bytes())).map(|it| it.range.start)
    }

    /// A copy that knows that it comes late. It is in memory, so that any container can have it.
    fn copy(&self) -> io::Result<File> {
        let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
        let mut file = File::from(memfd_create(&self.name, flags)?);
        file.write_all(LIBRARY.bytes)?;
        file.write_all_at(&Stage::LATE.to_ne_bytes(), self.stage_in_file)?;
        fcntl_add_seals(&file, SealFlags::WRITE | SealFlags::SHRINK | SealFlags::GROW)?;
        Ok(file)
    }
}
