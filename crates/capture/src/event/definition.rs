//! Threads, frames, stacks and labels that are defined once and then referred to by id.

use super::Chain;

/// Names a defined [`Thread`] within one capture.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ThreadId(pub u32);

/// Names a defined [`Frame`] within one capture.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FrameId(pub u32);

/// Names a defined stack within one capture.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StackId(pub u32);

/// Names a defined set of [`Label`]s within one capture.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LabelsId(pub u32);

/// Something that was defined, and that a source can [forget](super::Sink::forget).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Definition {
    /// A thread.
    Thread(ThreadId),
    /// A stack.
    Stack(StackId),
    /// A set of labels.
    Labels(LabelsId),
}

/// As much of a thread as an aggregated capture tells. Empty names are unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Thread<'a> {
    /// The process id.
    pub pid: Option<i32>,
    /// The thread id.
    pub tid: Option<i32>,
    /// Tells apart the processes that had this pid in turn. It counts from 0.
    pub generation: u32,
    /// The thread's name.
    pub name: &'a [u8],
    /// The process's name.
    pub process: &'a [u8],
    /// The recording that the thread came from, in a profile that may hold several.
    pub origin: &'a [u8],
}

/// A code location. Empty strings are unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Frame<'a> {
    /// The run-time address, already moved back into the call; 0 if unknown.
    pub address: u64,
    /// The path of the file that holds the code.
    pub image: &'a [u8],
    /// That file's build id.
    pub build_id: &'a [u8],
    /// The offset of `address` in that file.
    pub file_offset: Option<u64>,
    /// The offset in that file at which the function that holds the code starts.
    pub function_start: Option<u64>,
    /// How far it lies past that file's first loaded segment, in a capture that has no offsets.
    pub image_address: Option<u64>,
    /// The innermost inlined function first, the function that holds the code last.
    pub lines: &'a [Line<'a>],
    /// The writer already looked for a name, so local files are not asked for a missing one.
    pub is_final: bool,
    /// The linker merged several functions at this address.
    pub has_aliases: bool,
}

/// One function at a [`Frame`]. Empty strings and line 0 are unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Line<'a> {
    /// The name for people, if the capture has one.
    pub function: &'a [u8],
    /// The name as the linker knows it.
    pub system_name: &'a [u8],
    /// The source file.
    pub file: &'a [u8],
    /// The source line.
    pub line: u32,
}

/// The frames of a defined stack, innermost first.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Frames<'a> {
    /// Frames that were defined earlier.
    Defined(&'a [FrameId]),
    /// Addresses in a process, as its address space stands now.
    Chain(i32, Chain<'a>),
}

/// What a thread waits on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum LockKind {
    /// A mutex.
    Mutex,
    /// A read-write lock.
    RwLock,
    /// A condition variable, a channel or a parked thread.
    CondVar,
    /// A barrier.
    Barrier,
    /// A semaphore.
    Semaphore,
    /// A spinlock.
    Spinlock,
    /// The end of another thread.
    Join,
    /// A futex of unknown purpose.
    Futex,
}

impl LockKind {
    /// Every kind.
    pub const ALL: &[Self] = &[
        Self::Mutex,
        Self::RwLock,
        Self::CondVar,
        Self::Barrier,
        Self::Semaphore,
        Self::Spinlock,
        Self::Join,
        Self::Futex,
    ];

    /// The kind's name in reports, wait logs and profiles.
    pub fn name(self) -> &'static str {
        match self {
            Self::Mutex => "mutex",
            Self::RwLock => "rwlock",
            Self::CondVar => "cond-var",
            Self::Barrier => "barrier",
            Self::Semaphore => "semaphore",
            Self::Spinlock => "spinlock",
            Self::Join => "join",
            Self::Futex => "futex",
        }
    }
}

/// A fact about a measure beyond its thread, stack and size.
///
/// Profiles keep every label as text or a number. Waits use the keys `kind`, `object`,
/// `object_site` and `holder` (text) and `holder_tid` (a number); counted calls use `name` and
/// `second_name`. The other variants become those keys once addresses have names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Label<'a> {
    /// A key and its text.
    Text(&'a [u8], &'a [u8]),
    /// A key, its number and the number's unit, which may be empty.
    Number(&'a [u8], i64, &'a [u8]),
    /// What is waited on. A [`LockKind::Futex`] is refined by the calling frames.
    Kind(LockKind),
    /// The object waited on, located in its process's address space as that stands now.
    Object {
        /// The process.
        pid: i32,
        /// Its run-time address, or 0 for all the objects born at one place, folded together.
        address: u64,
        /// Tells apart the objects that had this address in turn.
        generation: u32,
        /// The stack that created or first used it.
        born: Option<StackId>,
    },
    /// The stack that took the lock which is waited for.
    Holder(StackId),
}
