//! Takes the calling thread's interpreted frames, and interns their places.

use core::ffi::CStr;
use core::ptr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU64};

use crate::interpreters::{Frame, Interpreter, Memory, Runtime, Source, UnknownVersion, Walk};
use crate::layout::{self, Entry, Id, MAX_DEPTH, SourceLine};
use crate::mix::mix;
use crate::runtime::index::{self, Index};
use crate::runtime::writer::Writer;
use crate::runtime::{interpose, late_lookup};
use crate::sys;

/// The smallest page size.
const PAGE: u64 = 4096;
/// A thread's name is read again after so many stacks.
const STACKS_PER_NAME: u32 = 64;

static mut FOUND: Option<Result<Interpreter, UnknownVersion>> = None;
static IS_FOUND: AtomicBool = AtomicBool::new(false);
static UNMAPPINGS: AtomicU64 = AtomicU64::new(0);

/// Looks for an interpreter among the modules that are loaded.
///
/// # Safety
/// No other thread may be here.
pub(crate) unsafe fn find() {
    if IS_FOUND.load(Relaxed) {
        return;
    }
    let symbols =
        |name: &CStr| Some(interpose::first_definition(name) as u64).filter(|&it| it != 0);
    let memory = &mut OwnMemory { readable: &mut [0; 4], may_change: false };
    if let Some(found) = Interpreter::find(memory, &symbols, &late_lookup::size_of_symbol) {
        // SAFETY: nothing reads it until the flag is set, and it is never written again.
        unsafe { FOUND = Some(found) };
        IS_FOUND.store(true, Release);
    }
}

/// This process's interpreter, if it has one.
#[inline(always)]
pub(crate) fn found() -> Option<&'static Result<Interpreter, UnknownVersion>> {
    let found = &raw const FOUND;
    // SAFETY: it does not change once the flag is set.
    if IS_FOUND.load(Acquire) { unsafe { (*found).as_ref() } } else { None }
}

/// The program is about to unmap memory, which may be known as readable.
#[inline(always)]
pub(crate) fn note_unmapping() {
    if IS_FOUND.load(Relaxed) {
        UNMAPPINGS.fetch_add(1, Relaxed);
    }
}

/// This process's memory. The kernel is asked about each page before it is first read.
struct OwnMemory<'a, const PAGES: usize> {
    /// The numbers of pages plus one, by their low bits.
    readable: &'a mut [u64; PAGES],
    /// The thread whose frames are read runs meanwhile, so the kernel does the reading.
    may_change: bool,
}

impl<const PAGES: usize> OwnMemory<'_, PAGES> {
    #[inline(always)]
    fn is_readable(&mut self, page: u64) -> bool {
        let known = &mut self.readable[page as usize % PAGES];
        *known == page + 1 || ask_about(page, known)
    }
}

#[cold]
#[inline(never)]
fn ask_about(page: u64, known: &mut u64) -> bool {
    // To the kernel, a null pointer is no signal set rather than a bad one.
    let is_readable = page != 0 && sys::is_readable(page * PAGE);
    if is_readable {
        *known = page + 1;
    }
    is_readable
}

impl<const PAGES: usize> Memory for OwnMemory<'_, PAGES> {
    #[inline(always)]
    fn read(&mut self, address: u64, bytes: &mut [u8]) -> Option<()> {
        if cfg!(recorder = "locks") && self.may_change {
            return copy_by_kernel(address, bytes);
        }
        let page = address / PAGE;
        let is_on_one_page = address % PAGE + bytes.len() as u64 <= PAGE;
        if !self.is_readable(page) || !is_on_one_page && !self.is_readable(page.checked_add(1)?) {
            return None;
        }
        // SAFETY: the pages can be read.
        unsafe { ptr::copy_nonoverlapping(address as *const u8, bytes.as_mut_ptr(), bytes.len()) };
        Some(())
    }
}

#[cold]
fn copy_by_kernel(address: u64, bytes: &mut [u8]) -> Option<()> {
    let local = [bytes.as_mut_ptr().expose_provenance(), bytes.len()];
    let remote = [address as usize, bytes.len()];
    let arguments = [sys::tid(), &raw const local as usize, 1, &raw const remote as usize, 1, 0];
    // SAFETY: the kernel writes only to `bytes`.
    (unsafe { sys::call(sys::PROCESS_VM_READV, arguments) } == Ok(bytes.len())).then_some(())
}

/// One thread's means of taking its frames. All zeros is a new one.
#[repr(C)]
pub(crate) struct Interpreted {
    unmappings: u64,
    stacks_until_name: u32,
    /// The last walk was of another thread's frames.
    is_another_threads: bool,
    places: Index,
    source: Source,
    readable: [u64; 1024],
    /// The places of the latest frames, by their keys.
    by_key: [(u64, Id); 4096],
    frames: [Frame; MAX_DEPTH],
}

impl Interpreted {
    pub(crate) fn change_thread(&mut self) {
        self.stacks_until_name = 0;
    }

    /// Walks the calling thread's frames, of which it keeps at most `depth`.
    #[inline(always)]
    pub(crate) fn walk(&mut self, interpreter: &Interpreter, depth: usize) -> Walk {
        self.is_another_threads = false;
        // SAFETY: `find` found it in this process.
        let Some(thread) = (unsafe { interpreter.calling_thread() }) else {
            return Walk::default();
        };
        // An allocation comes at a moment when the frames are whole, and is too frequent to ask
        // about every page again. A signal can find a pointer to what has just been freed.
        let is_allocation = cfg!(any(recorder = "allocations", recorder = "frees"));
        let unmappings = UNMAPPINGS.load(Relaxed);
        if !is_allocation || unmappings != self.unmappings {
            self.readable.fill(0);
            self.unmappings = unmappings;
        }
        let memory =
            &mut OwnMemory { readable: &mut self.readable, may_change: self.is_another_threads };
        interpreter.walk(memory, thread, &mut self.frames[..depth.min(MAX_DEPTH)])
    }

    /// Walks the innermost frames of the thread that holds the global lock with this condition.
    pub(crate) fn walk_holder(
        &mut self,
        interpreter: &Interpreter,
        condition: u64,
    ) -> Option<Walk> {
        /// Every read is a system call.
        const DEPTH: usize = 24;
        /// Where a condition variable has its first futex since glibc 2.41.
        const FUTEX: u64 = 32;
        self.is_another_threads = true;
        let memory = &mut OwnMemory { readable: &mut self.readable, may_change: true };
        let holder = interpreter.global_lock_holder(memory, condition + FUTEX)?;
        Some(interpreter.walk(memory, holder, &mut self.frames[..DEPTH])).filter(|it| it.depth > 0)
    }

    /// Walks with the same key have the same frames, at the same anchors.
    #[inline(always)]
    pub(crate) fn key_of(&self, walk: &Walk) -> u64 {
        let frames = self.frames[..walk.depth].iter();
        let first = 1 + u64::from(walk.is_cut);
        frames.fold(first, |key, frame| mix(mix(key, frame.key), frame.anchor))
    }

    /// The anchor and the [`SourceLine`] of a frame of the last walk.
    #[inline(always)]
    pub(crate) fn place(
        &mut self,
        interpreter: &Interpreter,
        index: usize,
        writer: &mut Writer,
    ) -> Option<(u64, Id)> {
        let frame = self.frames[index];
        let slot = (frame.key >> 40) as usize % self.by_key.len();
        if self.by_key[slot].0 != frame.key {
            self.by_key[slot] = (frame.key, self.intern(interpreter, &frame, writer)?);
        }
        Some((frame.anchor, self.by_key[slot].1))
    }

    #[cold]
    #[inline(never)]
    fn intern(
        &mut self,
        interpreter: &Interpreter,
        frame: &Frame,
        writer: &mut Writer,
    ) -> Option<Id> {
        let memory =
            &mut OwnMemory { readable: &mut self.readable, may_change: self.is_another_threads };
        interpreter.describe(memory, frame, &mut self.source);
        let (function, file) = (self.source.function.bytes(), self.source.file.bytes());
        let line = u64::from(self.source.line);
        let hash = index::hash((function, file, line));
        let known = self.places.find(hash, |known: &Entry<SourceLine>| {
            known.line == line
                && known.bytes(SourceLine::FUNCTION) == function
                && known.bytes(SourceLine::FILE) == file
        });
        if let Some(known) = known {
            return Some(known.id());
        }
        self.places.reserve()?;
        let language = interpreter.language() as u64;
        let entry = writer.append(SourceLine { language, line }, &[function, file])?;
        self.places.insert(hash, entry);
        Some(entry.id())
    }

    /// Gives the thread's record the name that the program has for it, now and then.
    #[inline(always)]
    pub(crate) fn name_thread(
        &mut self,
        interpreter: &Interpreter,
        walk: &Walk,
        record: &layout::Thread,
    ) {
        if self.stacks_until_name > 0 {
            self.stacks_until_name -= 1;
        } else if walk.depth > 0 && !walk.is_cut {
            self.stacks_until_name = STACKS_PER_NAME;
            self.read_name(interpreter, walk, record);
        }
    }

    #[cold]
    #[inline(never)]
    fn read_name(&mut self, interpreter: &Interpreter, walk: &Walk, record: &layout::Thread) {
        let memory =
            &mut OwnMemory { readable: &mut self.readable, may_change: self.is_another_threads };
        if interpreter.thread_name(memory, walk, &mut self.source.function).is_some() {
            record.set_given_name(self.source.function.bytes());
        }
    }
}
