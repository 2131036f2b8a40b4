//! The recorded system: its tasks, their address spaces, and the names it supplies.

use std::ops::Range;

/// A thread as the kernel numbers it. A process's first thread has `tid == pid`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TaskId {
    /// The process; -1 for none.
    pub pid: i32,
    /// The thread; -1 for none.
    pub tid: i32,
}

/// A step in a thread's life.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Task<'a> {
    /// A new thread, with its parent's name. In a new process it has a copy of the parent's maps.
    Start {
        /// The new thread.
        task: TaskId,
        /// The thread that made it.
        parent: TaskId,
    },
    /// The thread takes a name. The first thread's name is also the process's.
    Name(TaskId, &'a [u8]),
    /// The process runs a new program of this name, in an empty address space.
    Exec(TaskId, &'a [u8]),
    /// The thread ends.
    End(TaskId),
}

/// A part of a file in an address space.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Map<'a> {
    /// The process, or `None` for the kernel.
    pub pid: Option<i32>,
    /// Run-time addresses.
    pub range: Range<u64>,
    /// The file offset of the first address. For `[kernel.kallsyms]SYMBOL`, that symbol's address.
    pub offset: u64,
    /// The path as the process saw it, or a pseudo name such as `[vdso]` or `//anon`.
    pub path: &'a [u8],
    /// The ELF build id; empty if unknown.
    pub build_id: &'a [u8],
    /// The file's inode number; 0 if unknown.
    pub inode: u64,
}

impl<'a> Map<'a> {
    /// A map of a file whose identity is unknown.
    pub fn new(pid: Option<i32>, range: Range<u64>, offset: u64, path: &'a [u8]) -> Self {
        Self { pid, range, offset, path, build_id: &[], inode: 0 }
    }
}

/// What a capture knows about names. Sent before the measures it concerns, where the format allows.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Symbols<'a> {
    /// The recording machine's `/proc/kallsyms`.
    Kallsyms(&'a [u8]),
    /// The build id of every map of this path that has none of its own.
    BuildId {
        /// The path, as in the maps; `[kernel.kallsyms]` for the kernel.
        path: &'a [u8],
        /// Old files pad a shorter id with zeros to 20 bytes.
        id: &'a [u8],
    },
    /// A running process has this map, which a recorder may send only after it has ended. A sink
    /// that wants the file's names should open it now. Anonymous memory stands for generated code.
    InUse {
        /// The map, as it will be sent.
        map: Map<'a>,
        /// The process's number in `/proc`, which differs from the map's in a pid namespace.
        outer_pid: i32,
    },
    /// A layer of a process's container. Layers come before its maps, the uppermost first.
    Overlay {
        /// The process.
        pid: i32,
        /// A directory of the recorded machine.
        on_host: &'a [u8],
        /// Where the process saw it.
        in_container: &'a [u8],
    },
    /// A readable name for addresses exactly as stacks hold them, with nothing subtracted.
    Range {
        /// The process, or `None` for every process and the kernel.
        pid: Option<i32>,
        /// Run-time addresses.
        range: Range<u64>,
        /// The function's name.
        name: &'a [u8],
    },
}
