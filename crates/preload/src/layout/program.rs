//! The records that describe the program, whatever is being counted.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use super::{Entry, Record, Spares};

/// A process from a fork or an exec until the next exec. Its part is the executable's path.
#[derive(Debug)]
#[repr(C)]
pub struct Process {
    /// The process id.
    pub pid: u64,
    /// Its id in the tool's `/proc`, which differs from `pid` in a pid namespace; 0 if unknown.
    pub outer_pid: u64,
    /// When the kernel made it, in clock ticks since boot; 0 if unknown. An exec keeps it.
    pub start_time: u64,
    /// Not 0 if it began with an exec.
    pub is_new_program: u64,
    /// The number of the process whose memory it began with, and so whose ids it may know; or 0.
    pub forked_from: u64,
    /// The entries that the tool has handed back.
    pub spares: Spares,
    /// Its name at the start. If its first thread has a record, that has the last name.
    pub name: Name,
}

/// A thread of the block's process.
#[derive(Debug)]
#[repr(C)]
pub struct Thread {
    /// The thread id.
    pub tid: u64,
    /// Its latest name.
    pub name: Name,
    /// Not 0 once it has begun to exit, and [`Thread::IS_GONE`] once it runs no more destructors.
    pub has_ended: AtomicU64,
    /// The name that an interpreted program has for it, in pieces.
    pub given_name: [Name; 4],
}

impl Thread {
    /// It will count nothing more.
    pub const IS_GONE: u64 = 2;

    /// Replaces [`Self::given_name`] with as much of `name` as fits.
    pub fn set_given_name(&self, name: &[u8]) {
        let mut rest = name.iter();
        for piece in &self.given_name {
            piece.set(core::array::from_fn(|_| rest.next().copied().unwrap_or(0)));
        }
    }
}

/// A thread's name, padded with zeros.
#[derive(Debug, Default)]
#[repr(C)]
pub struct Name([AtomicU64; 2]);

impl Name {
    /// The name.
    pub fn get(&self) -> [u8; 16] {
        let [low, high] = self.0.each_ref().map(|half| u128::from(half.load(Relaxed)));
        (high << 64 | low).to_le_bytes()
    }

    /// Replaces the name.
    pub fn set(&self, name: [u8; 16]) {
        let name = u128::from_le_bytes(name);
        self.0[0].store(name as u64, Relaxed);
        self.0[1].store((name >> 64) as u64, Relaxed);
    }
}

/// An ELF file at one load address.
#[derive(Debug)]
#[repr(C)]
pub struct Module {
    /// What is added to the file's addresses.
    pub bias: u64,
    /// Tells a file without a build id from a later one at its path; 0 if unknown.
    pub inode: u64,
}

impl Module {
    /// The part with the name that the dynamic linker knows it by.
    pub const NAME: usize = 0;
    /// The part with the build id.
    pub const BUILD_ID: usize = 1;
    /// The part with the path that the kernel knows it by; empty if unknown.
    pub const PATH: usize = 2;
    /// The part with the program headers, for [`Segment::all`].
    pub const SEGMENTS: usize = 3;
}

/// An ELF program header.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
#[allow(missing_docs, reason = "the names are those of elf(5)")]
pub struct Segment {
    pub p_type: u32,
    pub p_flags: u32,
    pub p_offset: u64,
    pub p_vaddr: u64,
    pub p_paddr: u64,
    pub p_filesz: u64,
    pub p_memsz: u64,
    pub p_align: u64,
}

impl Segment {
    /// The type of a segment that is mapped into memory.
    pub const PT_LOAD: u32 = 1;
    /// The type of the dynamic linker's table.
    pub const PT_DYNAMIC: u32 = 2;
    /// The type of notes, such as the build id.
    pub const PT_NOTE: u32 = 4;
    /// The type of `.eh_frame_hdr`.
    pub const PT_GNU_EH_FRAME: u32 = 0x6474_e550;
    /// The type of the data that is made read-only after relocation.
    pub const PT_GNU_RELRO: u32 = 0x6474_e552;

    /// The headers in a table of them.
    pub fn all(table: &[u8]) -> &[Self] {
        // SAFETY: a header is nothing but numbers.
        unsafe { table.align_to().1 }
    }

    /// Whether it is mapped into memory.
    pub fn is_loaded(&self) -> bool {
        self.p_type == Self::PT_LOAD
    }

    /// Whether it can be read.
    pub fn is_readable(&self) -> bool {
        self.p_flags & 4 != 0
    }

    /// Whether it can be written.
    pub fn is_writable(&self) -> bool {
        self.p_flags & 2 != 0
    }

    /// Whether it can be executed.
    pub fn is_code(&self) -> bool {
        self.p_flags & 1 != 0
    }

    /// Its run-time addresses in a module with this bias.
    pub fn range(&self, bias: u64) -> core::ops::Range<u64> {
        let start = bias.wrapping_add(self.p_vaddr);
        start..start.saturating_add(self.p_memsz)
    }
}

/// A call stack.
#[derive(Debug)]
#[repr(C)]
pub struct Stack {
    /// Not 0 if it ends before the outermost frame.
    pub is_cut: u64,
    /// How many interpreted frames it has.
    pub interpreted: u64,
    /// The writer's note of when the addresses last belonged to these modules.
    pub checked: AtomicU64,
}

impl Stack {
    /// The part with the addresses and then the interpreted frames, both innermost first.
    pub const FRAMES: usize = 0;
    /// The part with the ids of the [`Module`]s that hold them.
    pub const MODULES: usize = 1;
}

impl Entry<Stack> {
    /// The native addresses, and for each interpreted frame the index among those of the frame that
    /// runs it, and the id of its [`super::SourceLine`].
    pub fn frames(&self) -> (&[u64], &[[u64; 2]]) {
        let words = self.words(Stack::FRAMES);
        let native = words.len().saturating_sub((self.interpreted as usize).saturating_mul(2));
        (&words[..native], words[native..].as_chunks().0)
    }
}

/// An attempt to run another program. Its part is the path or name as it was given.
#[derive(Debug)]
#[repr(C)]
pub struct Launch {
    /// The process that is to run it, or [`Launch::FAILED`], or [`Launch::UNKNOWN_PID`]. It is 0
    /// once the tool has dealt with it.
    pub pid: AtomicU64,
    /// The last process number at the time. If the program is recorded, it gets a higher one.
    pub after_process: u64,
    /// What keeps the program from this recording, as far as that can be told before it runs:
    /// one of the constants, or 0.
    pub obstacle: u64,
}

impl Launch {
    /// Its environment does not lead it to the recorder.
    pub const CLEARED_ENVIRONMENT: u64 = 1;
    /// Its environment leads it to another recording of the same kind.
    pub const OTHER_RECORDING: u64 = 2;
    /// It has another user or another `/proc`, and so may not be able to open the shared memory.
    pub const OUT_OF_REACH: u64 = 3;
    /// Its parent was attached to, so nothing loads the recorder into it.
    pub const AFTER_ATTACHING: u64 = 4;

    /// In place of a pid: the call has returned an error.
    pub const FAILED: u64 = u64::MAX - 1;
    /// In place of a pid: libc keeps it to itself.
    pub const UNKNOWN_PID: u64 = u64::MAX;

    /// A shorter entry is padded to so many bytes, so that it can be used again for another path.
    pub const USUAL_LENGTH: usize = 256;
}

impl Entry<Launch> {
    /// Whether it can be used again.
    pub fn has_usual_length(&self) -> bool {
        self.length as usize == Launch::USUAL_LENGTH
    }
}

/// Says that the recorder misses some of the process's events.
#[derive(Debug)]
#[repr(C)]
pub struct BlindSpot {
    /// One of the constants.
    pub cause: u64,
}

impl BlindSpot {
    /// CPython takes its objects from its built-in mimalloc.
    pub const PYTHON_MIMALLOC: u64 = 1;
    /// The allocator's own functions could not be wrapped.
    pub const ALLOCATOR_FUNCTIONS: u64 = 2;
}

records!(Process = 1, Thread = 2, Module = 3, Stack = 4, Launch = 5, BlindSpot = 6);
