//! The memory that the tool shares with every recorded process.
//!
//! It is one sparse file: a [`Header`], then [`Block`]s. A block has one writer, which appends
//! [`Entry`]s to it. An entry never moves, and is published only when it is whole, so the file can
//! be read after its writers were killed at any instruction. The tool frees the blocks of processes
//! that have ended, and hands the entries of threads that have ended back as [`Spares`].

macro_rules! records {
    ($($name:ident = $tag:literal),*) => {$(
        // SAFETY: it is `repr(C)` and holds only numbers, the changing ones atomic.
        unsafe impl Record for $name {
            const TAG: u32 = $tag;
        }
    )*};
}

pub mod allocations;
pub mod attach;
mod live_bytes;
pub mod locks;
mod log;
mod presence;
mod program;
mod source;
pub(crate) mod spares;
pub mod timer;
// A link to the file in `proftally-capture`, on which the libraries cannot depend.
pub mod wait_bucket;
mod wide;

use core::hash::Hash;
use core::ops::Deref;
use core::slice;
use core::sync::atomic::AtomicU64;

pub use log::{Damaged, Log};
pub use presence::Presence;
pub use program::{BlindSpot, Launch, Module, Name, Process, Segment, Stack, Thread};
pub use source::{SourceLine, UnknownInterpreter};
pub use spares::{Reusable, Spares};

/// Changes with the layout, so that a library from another release records nothing.
pub const MAGIC: u64 = u64::from_le_bytes(*b"ptally06");

/// Blocks start at multiples of this, the largest page size. The header takes the first.
pub const GRAIN: u64 = 64 << 10;

/// The most frames that a stack can have.
pub const MAX_DEPTH: usize = 4096;

/// The start of the file. The tool fills in the settings before the command starts.
#[derive(Debug, Default)]
#[repr(C)]
pub struct Header {
    /// [`MAGIC`].
    pub magic: u64,
    /// The file's length.
    pub capacity: u64,
    /// The most frames to keep of a stack; 0 for no stacks.
    pub depth: u64,
    /// The same in a process with an interpreter, for its frames and for the native ones; 0 to
    /// leave its frames out.
    pub interpreted_depth: u64,
    /// If not 0, only the direct child of this process is recorded.
    pub only_child_of: u64,
    /// Settings that each recorder gives its own meaning.
    pub options: [u64; 3],
    /// 1 if code without unwind tables is known to keep frame pointers, else 0.
    pub trusts_frame_pointers: u64,
    /// 1 while the recording window is open, else 0.
    pub recording: AtomicU64,
    /// Once the tool has gone, the library goes idle.
    pub tool: Presence,
    /// When the window opened after a delay, in nanoseconds on `CLOCK_MONOTONIC`; else 0.
    pub opened: AtomicU64,
    /// 1 once the window has closed for good, else 0.
    pub has_closed: AtomicU64,
    /// The bytes after the first [`GRAIN`] that were handed out as blocks.
    pub taken: AtomicU64,
    /// The offset of the newest block, or 0.
    pub newest_block: AtomicU64,
    /// The last process number that was handed out. A fork and an exec each take one.
    pub processes: AtomicU64,
    /// How many threads have begun, in all processes.
    pub threads: AtomicU64,
    /// Events that found no room.
    pub lost: AtomicU64,
}

/// The start of a run of entries.
#[derive(Debug)]
#[repr(C)]
pub struct Block {
    /// The offset of the block that was newest before, or 0.
    pub previous: AtomicU64,
    /// The number of the process that writes here.
    pub process: u64,
    /// The bytes that are whole, counted from the block's start.
    pub used: AtomicU64,
    /// Its size in bytes.
    pub size: u64,
    /// Where its process has mapped it.
    pub address: u64,
    /// The writer's note of the address at which its process mapped a block before, or 0.
    pub mapped_before: AtomicU64,
}

/// An entry's offset in the file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[repr(transparent)]
pub struct Id(pub u64);

impl Id {
    /// Refers to nothing.
    pub const NONE: Self = Self(0);
}

/// What an [`Entry`] can hold.
///
/// # Safety
/// The type must be `repr(C)` and aligned to at most 8, and every bit pattern must be a value.
/// Whatever changes after the entry is published must be atomic.
pub unsafe trait Record: 'static {
    /// Tells it from the other records: 1 to 15 are the core's, and each recorder has 16 more.
    const TAG: u32;
}

/// A record, followed by its parts: byte strings, each after its length and padded to 8 bytes.
#[derive(Debug)]
#[repr(C)]
pub struct Entry<T> {
    pub(crate) tag: u32,
    /// In bytes, with the parts.
    pub(crate) length: u32,
    pub(crate) id: Id,
    pub(crate) record: T,
}

impl<T> Entry<T> {
    /// What other records call this one.
    pub fn id(&self) -> Id {
        self.id
    }

    /// One of the parts; empty if there is none such.
    pub fn bytes(&self, index: usize) -> &[u8] {
        let start = (self as *const Self).expose_provenance() + size_of::<Self>();
        let length = (self.length as usize).saturating_sub(size_of::<Self>());
        // SAFETY: an entry exists only in a block, which holds `length` bytes of it.
        let mut rest = unsafe { slice::from_raw_parts(start as *const u8, length) };
        let mut parts = core::iter::from_fn(|| {
            let (length, content) = rest.split_first_chunk()?;
            let part = content.get(..u64::from_ne_bytes(*length) as usize)?;
            rest = content.get(part.len().next_multiple_of(8)..)?;
            Some(part)
        });
        parts.nth(index).unwrap_or_default()
    }

    /// One of the parts, as numbers.
    pub fn words(&self, index: usize) -> &[u64] {
        // SAFETY: any eight bytes are a number.
        unsafe { self.bytes(index).align_to().1 }
    }
}

impl<T> Deref for Entry<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.record
    }
}

/// What one thread has counted under one key.
#[derive(Debug)]
#[repr(C)]
pub struct Row<T: Tally> {
    /// The [`Thread`].
    pub thread: Id,
    /// What the events have in common.
    pub key: T::Key,
    /// Their sums.
    pub values: T,
}

/// The values of a [`Row`], which start as their default.
///
/// # Safety
/// As for [`Record`], and for the key too.
pub unsafe trait Tally: Default + 'static {
    /// As for [`Record`].
    const TAG: u32;
    /// A few words.
    type Key: Copy + Eq + Hash + core::fmt::Debug;
}

// SAFETY: `Tally` promises the same of both halves.
unsafe impl<T: Tally> Record for Row<T> {
    const TAG: u32 = T::TAG;
}
