//! Reads the frames that interpreters keep on the heap, from inside their process or from outside.
//!
//! A runtime is a module that implements [`Runtime`], and a variant of [`Interpreter`]. It reads
//! only through [`Memory`] and trusts nothing that it reads, and it never allocates.

pub mod cpython;
mod text;

use core::ffi::CStr;

use cpython::CPython;
pub use text::Text;

/// A process's memory. Any address may be asked for.
pub trait Memory {
    /// Fills `bytes`, which are at most a page, unless some of them cannot be read.
    fn read(&mut self, address: u64, bytes: &mut [u8]) -> Option<()>;

    /// The bytes at `address`.
    #[inline(always)]
    fn array<const N: usize>(&mut self, address: u64) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        self.read(address, &mut bytes)?;
        Some(bytes)
    }

    /// The pointer or number at `address`.
    #[inline(always)]
    fn word(&mut self, address: u64) -> Option<u64> {
        self.array(address).map(u64::from_ne_bytes)
    }
}

/// Gives the address of a symbol that the process exports.
pub type Symbols<'a> = &'a dyn Fn(&CStr) -> Option<u64>;

/// A call of an interpreted function. All zeros is one.
#[derive(Clone, Copy, Debug, Default)]
pub struct Frame {
    /// Frames with the same key are at the same place in the same function. It is never 0.
    pub key: u64,
    /// An address within the native frame that runs it, or [`Frame::NO_ANCHOR`].
    pub anchor: u64,
    code: u64,
    instruction: i64,
}

impl Frame {
    /// It lies above every native frame.
    pub const NO_ANCHOR: u64 = u64::MAX;
}

/// What a walk of a thread's frames found.
#[derive(Clone, Copy, Debug, Default)]
pub struct Walk {
    /// The number of frames.
    pub depth: usize,
    /// They end early.
    pub is_cut: bool,
    /// The address of the last frame.
    outermost: u64,
}

/// Where a frame is in the source. All zeros is an empty one.
#[derive(Debug, Default)]
pub struct Source {
    /// The function's name.
    pub function: Text,
    /// Its file, as the interpreter knows it.
    pub file: Text,
    /// Counted from 1; 0 if it is not known.
    pub line: u32,
}

/// What a report must know of a runtime.
#[derive(Debug)]
pub struct Language {
    /// The image of its frames.
    pub image: &'static str,
    /// Whether a file with this name is nothing but the interpreter.
    pub is_interpreter: fn(&[u8]) -> bool,
    /// What to say of a version that cannot be read.
    pub unknown_version: &'static str,
}

/// Every runtime's, by [`Interpreter::language`].
pub const LANGUAGES: &[Language] = &[cpython::LANGUAGE];

/// A process has a runtime whose frames cannot be read. It holds the index in [`LANGUAGES`].
#[derive(Clone, Copy, Debug)]
pub struct UnknownVersion(pub usize);

/// One kind of interpreter, in one process. A thread is the address of its state.
pub trait Runtime {
    /// The calling thread, if it has run interpreted code. A signal handler may ask.
    ///
    /// # Safety
    /// The runtime must have been found in this process.
    unsafe fn calling_thread(&self) -> Option<u64>;

    /// Visits every thread. The list may change meanwhile, so some may be missed or be no threads.
    fn threads(&self, memory: &mut impl Memory, visit: impl FnMut(u64));

    /// Fills `frames` with those of a thread that does not run meanwhile, innermost first.
    fn walk(&self, memory: &mut impl Memory, thread: u64, frames: &mut [Frame]) -> Walk;

    /// Describes a frame whose thread has not run since the walk.
    fn describe(&self, memory: &mut impl Memory, frame: &Frame, source: &mut Source);

    /// The name that the program gave to the thread of a walk.
    fn thread_name(&self, memory: &mut impl Memory, walk: &Walk, name: &mut Text) -> Option<()>;

    /// Whether a condition variable belongs to the lock that lets one thread run at a time.
    fn is_global_lock(&self, condition: u64) -> bool;

    /// The thread that holds that lock, for which another sleeps on `futex`.
    fn global_lock_holder(&self, memory: &mut impl Memory, futex: u64) -> Option<u64>;
}

/// Any of the runtimes.
#[derive(Clone, Copy, Debug)]
pub enum Interpreter {
    /// CPython 3.10 to 3.14.
    CPython(CPython),
}

impl Interpreter {
    /// The one that a process has loaded. `size_of` gives the size of the symbol at an address.
    pub fn find(
        memory: &mut impl Memory,
        symbols: Symbols<'_>,
        size_of: &dyn Fn(u64) -> u64,
    ) -> Option<Result<Self, UnknownVersion>> {
        let python = CPython::find(memory, symbols, size_of)?;
        Some(python.map(Self::CPython).ok_or(UnknownVersion(0)))
    }

    /// Its index in [`LANGUAGES`].
    pub fn language(&self) -> usize {
        match self {
            Self::CPython(_) => 0,
        }
    }
}

macro_rules! dispatch {
    ($interpreter:expr, $runtime:ident => $call:expr) => {
        match $interpreter {
            Interpreter::CPython($runtime) => $call,
        }
    };
}

impl Runtime for Interpreter {
    unsafe fn calling_thread(&self) -> Option<u64> {
        // SAFETY: the caller's promise.
        unsafe { dispatch!(self, runtime => runtime.calling_thread()) }
    }

    fn threads(&self, memory: &mut impl Memory, visit: impl FnMut(u64)) {
        dispatch!(self, runtime => runtime.threads(memory, visit))
    }

    fn walk(&self, memory: &mut impl Memory, thread: u64, frames: &mut [Frame]) -> Walk {
        dispatch!(self, runtime => runtime.walk(memory, thread, frames))
    }

    fn describe(&self, memory: &mut impl Memory, frame: &Frame, source: &mut Source) {
        dispatch!(self, runtime => runtime.describe(memory, frame, source))
    }

    fn thread_name(&self, memory: &mut impl Memory, walk: &Walk, name: &mut Text) -> Option<()> {
        dispatch!(self, runtime => runtime.thread_name(memory, walk, name))
    }

    fn is_global_lock(&self, condition: u64) -> bool {
        dispatch!(self, runtime => runtime.is_global_lock(condition))
    }

    fn global_lock_holder(&self, memory: &mut impl Memory, futex: u64) -> Option<u64> {
        dispatch!(self, runtime => runtime.global_lock_holder(memory, futex))
    }
}
