//! What the library keeps for each process, and how a process joins the recording.

use core::cell::UnsafeCell;
use core::ptr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};

use crate::layout::Header;
use crate::runtime::recorder::{ProcessState, Storage};
use crate::runtime::{identity, idle, interpose, interpreted, late, pages, shared_memory, tls};
use crate::{RECORDER, sys, walk};

static HAS_TRIED: AtomicBool = AtomicBool::new(false);
static PROCESS: AtomicPtr<Process> = AtomicPtr::new(ptr::null_mut());

/// The state of this process. The kernel turns it to zeros in a child, so even one that was made
/// without `fork`'s handlers never writes to its parent's blocks.
pub(crate) struct Process {
    /// Its number in the shared memory; 0 until it has one.
    pub(crate) number: AtomicU64,
    pub(crate) pid: AtomicUsize,
    /// It has its record in the shared memory, without which no other can be read.
    pub(crate) is_described: AtomicBool,
    /// A thread is making it idle, or making it record again.
    pub(crate) is_changing_tools: AtomicBool,
    /// The head of the list of its threads' states.
    pub(crate) threads: AtomicPtr<()>,
    /// The calls of `dlclose` that have begun.
    pub(crate) unloads_begun: AtomicU64,
    pub(crate) unloads_ended: AtomicU64,
    recorder: UnsafeCell<Storage<{ RECORDER.process_size }>>,
}

impl Process {
    /// The recorder's own state for this process.
    #[inline(always)]
    pub(crate) fn state<T: ProcessState>(&'static self) -> &'static T {
        // SAFETY: `ProcessState` allows the zeros that it starts as.
        unsafe { &*Storage::cast(&self.recorder) }
    }

    pub(crate) fn wipe_state(&self) {
        // SAFETY: `ProcessState` allows zeros at any moment.
        unsafe { pages::wipe(self.recorder.get()) }
    }
}

#[inline(always)]
pub(crate) fn current() -> Option<&'static Process> {
    // SAFETY: it is null or mapped for good.
    unsafe { PROCESS.load(Acquire).as_ref() }
}

/// This process's number in the shared memory; 0 until it has one.
#[inline(always)]
pub(crate) fn number() -> u64 {
    current().map_or(0, |process| process.number.load(Relaxed))
}

/// Whether this process is recorded and the recording window is open.
#[inline(always)]
pub(crate) fn is_recording() -> bool {
    shared_memory::header()
        .or_else(attach)
        .is_some_and(|header| idle::has_tool(header) && header.recording.load(Relaxed) != 0)
}

/// Opens the shared memory, the first time that it is called. There is none without the tool.
#[cold]
pub(crate) fn attach() -> Option<&'static Header> {
    if !late::is_late() && !HAS_TRIED.load(Relaxed) && !HAS_TRIED.swap(true, Relaxed) {
        // SAFETY: only the first call comes here.
        tls::unrecorded(|| unsafe { join(shared_memory::map_header) });
    }
    shared_memory::header().filter(|header| idle::has_tool(header))
}

/// Makes this a recorded process, if it can be one and `map_header` finds a tool.
///
/// # Safety
/// No other thread may be here, and it must not be called again after a success.
pub(crate) unsafe fn join(map_header: impl FnOnce() -> Option<&'static Header>) -> Option<()> {
    // A sanitizer would check our own work, and report it as the program's.
    let is_sanitized = interpose::first_definition(c"__sanitizer_get_ownership") != 0;
    if is_sanitized || !interpose::has_glibc() {
        return None;
    }
    walk::prepare();
    let header = map_header()?;
    walk::trust_frame_pointers(header.trusts_frame_pointers != 0);
    // SAFETY: the caller's promise.
    unsafe {
        identity::find_program_path();
        // A later tool may want the frames that the first one did not.
        if header.interpreted_depth != 0 || late::is_late() {
            interpreted::find();
        }
    }
    PROCESS.store(pages::map_for_this_process(size_of::<Process>())?.as_ptr(), Release);
    shared_memory::set_header(Some(header));
    Some(())
}

/// This process, with a number. One that is left out gets no answer, now or later.
pub(crate) fn numbered() -> Option<&'static Process> {
    let (header, process) = (attach()?, current()?);
    if process.number.load(Relaxed) == 0 {
        if is_left_out(header) {
            shared_memory::set_header(None);
            return None;
        }
        process.pid.store(sys::pid(), Relaxed);
        let number = header.processes.fetch_add(1, Relaxed) + 1;
        let _ = process.number.compare_exchange(0, number, Relaxed, Relaxed);
    }
    Some(process)
}

pub(crate) fn is_left_out(header: &Header) -> bool {
    // SAFETY: it has no arguments and no effects.
    let parent = || unsafe { sys::call(sys::GETPPID, []) };
    let is_chosen = || match late::is_late() {
        true => late::is_attached(),
        false => parent() == Ok(header.only_child_of as usize),
    };
    header.only_child_of != 0 && !is_chosen()
}

/// A number that changes whenever a library is unloaded, and so an address may change its meaning.
/// There is none while an unload is in progress.
#[inline(always)]
pub(crate) fn module_generation() -> Option<u64> {
    let process = current()?;
    let ended = process.unloads_ended.load(SeqCst);
    (process.unloads_begun.load(SeqCst) == ended).then_some(ended + 1)
}

/// Does after `fork` what kernels before 4.14 do not.
pub(crate) fn forget_parent() {
    if current().is_some_and(|process| ![0, sys::pid()].contains(&process.pid.load(Relaxed))) {
        tls::set(0);
        // SAFETY: the child has one thread, and all zeros is a process.
        unsafe { PROCESS.load(Relaxed).write_bytes(0, 1) }
    }
}
