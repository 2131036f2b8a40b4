//! Turns the `SIGBUS` of reading a mapped file that shrank into zeros and a flag.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::sync::Once;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize};
use std::{io, mem, ptr};

/// `perf record --threads` writes a file for each processor.
const MAX_MAPPINGS: usize = 8192;

/// A fixed table, since a signal handler can take no lock.
static SLOTS: [Slot; MAX_MAPPINGS] = [const { Slot::free() }; MAX_MAPPINGS];
static INSTALL: Once = Once::new();
/// The action for every `SIGBUS` that is not ours.
static PREVIOUS_HANDLER: AtomicUsize = AtomicUsize::new(libc::SIG_DFL);
static PREVIOUS_FLAGS: AtomicI32 = AtomicI32::new(0);

/// Installs a `SIGBUS` handler for the whole process, so that [`read_file`](crate::read_file) can
/// map a perf.data or a .syscap in place. Without it, such a file is copied first, which takes time
/// and room in `TMPDIR`.
///
/// The handler turns a fault in a file that shrank into an error of the read. It passes every
/// other `SIGBUS` to the action that it replaced, and stays installed. A second call does nothing.
pub fn install_shrink_guard() {
    INSTALL.call_once(install_handler);
}

pub(super) fn is_installed() -> bool {
    INSTALL.is_completed()
}

/// Guards one mapping for as long as it lives.
pub(super) struct ShrinkGuard(&'static Slot);

/// Taken while `start` is not 0, and in force while `end` is not.
struct Slot {
    start: AtomicUsize,
    end: AtomicUsize,
    has_faulted: AtomicBool,
}

impl Slot {
    const fn free() -> Self {
        Self {
            start: AtomicUsize::new(0),
            end: AtomicUsize::new(0),
            has_faulted: AtomicBool::new(false),
        }
    }
}

impl ShrinkGuard {
    pub(super) fn new(mapping: &[u8]) -> io::Result<Self> {
        let start = mapping.as_ptr().addr();
        let slot = SLOTS
            .iter()
            .find(|slot| slot.start.compare_exchange(0, start, SeqCst, SeqCst).is_ok())
            .ok_or_else(|| io::Error::other(format!("more than {MAX_MAPPINGS} files are open")))?;
        slot.has_faulted.store(false, SeqCst);
        slot.end.store(start + mapping.len(), SeqCst);
        Ok(Self(slot))
    }

    pub(super) fn has_faulted(&self) -> bool {
        self.0.has_faulted.load(SeqCst)
    }
}

impl Drop for ShrinkGuard {
    fn drop(&mut self) {
        self.0.end.store(0, SeqCst);
        self.0.start.store(0, SeqCst);
    }
}

/// Makes [`on_bus_error`] the handler, in front of the action that is in force.
fn install_handler() {
    let previous = current_action();
    PREVIOUS_FLAGS.store(previous.sa_flags, SeqCst);
    PREVIOUS_HANDLER.store(previous.sa_sigaction, SeqCst);
    // The previous handler is called from ours, so it keeps its mask and these flags.
    let kept_flags = previous.sa_flags & (libc::SA_RESTART | libc::SA_NODEFER);
    let mut action = previous;
    action.sa_sigaction = on_bus_error as *const () as usize;
    action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | kept_flags;
    // SAFETY: the handler has the signature of `SA_SIGINFO`.
    unsafe { libc::sigaction(libc::SIGBUS, &action, ptr::null_mut()) };
}

fn current_action() -> libc::sigaction {
    // SAFETY: all zeros is a valid `sigaction`, and the call only fills it in.
    unsafe {
        let mut action = mem::zeroed();
        libc::sigaction(libc::SIGBUS, ptr::null(), &mut action);
        action
    }
}

/// On return a faulting instruction runs again: on zeros, if the fault was in a guarded mapping.
extern "C" fn on_bus_error(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes a valid `siginfo_t`.
    let (code, address) = unsafe { ((*info).si_code, (*info).si_addr().addr()) };
    // A signal that was sent, as by `kill`, has no address.
    let is_fault = code > 0;
    if is_fault && SLOTS.iter().any(|slot| replace_with_zeros(slot, address)) {
        return;
    }
    match PREVIOUS_HANDLER.load(SeqCst) {
        libc::SIG_IGN if !is_fault => {}
        // SAFETY: both calls are async-signal-safe. The signal ends the process, as without us.
        libc::SIG_DFL | libc::SIG_IGN => unsafe {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        },
        handler => call_previous(handler, signal, info, context),
    }
}

/// Gives a foreign signal to the handler that was there before ours, which stays in front.
fn call_previous(handler: usize, signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    type Plain = extern "C" fn(c_int);
    type WithInfo = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);
    let flags = PREVIOUS_FLAGS.load(SeqCst);
    if flags & libc::SA_RESETHAND != 0 {
        PREVIOUS_HANDLER.store(libc::SIG_DFL, SeqCst);
    }
    let in_force = current_action().sa_sigaction;
    // SAFETY: the address came from the kernel, with the flag that tells its signature.
    unsafe {
        if flags & libc::SA_SIGINFO != 0 {
            mem::transmute::<usize, WithInfo>(handler)(signal, info, context);
        } else {
            mem::transmute::<usize, Plain>(handler)(signal);
        }
    }
    // Some handlers, such as Rust's own, set the default action and return.
    if current_action().sa_sigaction != in_force {
        install_handler();
    }
}

/// Replaces the slot's whole mapping if it holds `address`, so that its reader stops soon.
fn replace_with_zeros(slot: &Slot, address: usize) -> bool {
    let range = slot.start.load(SeqCst)..slot.end.load(SeqCst);
    if !range.contains(&address) {
        return false;
    }
    slot.has_faulted.store(true, SeqCst);
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED | libc::MAP_NORESERVE;
    let start = ptr::without_provenance_mut(range.start);
    // SAFETY: the range is a live read-only mapping of ours, since it is being read right now.
    unsafe { libc::mmap(start, range.len(), libc::PROT_READ, flags, -1, 0) != libc::MAP_FAILED }
}
