//! Turns the `SIGBUS` of reading a mapped file that shrank into zeros and a flag.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::{io, mem, ptr};

/// `perf record --threads` writes a file for each processor.
const MAX_MAPPINGS: usize = 8192;

/// A fixed table, since a signal handler can take no lock.
static SLOTS: [Slot; MAX_MAPPINGS] = [const { Slot::free() }; MAX_MAPPINGS];
static PREVIOUS_ACTION: OnceLock<libc::sigaction> = OnceLock::new();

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
        PREVIOUS_ACTION.get_or_init(install_handler);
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

fn install_handler() -> libc::sigaction {
    // SAFETY: all zeros is a valid `sigaction`, and the handler has the signature of `SA_SIGINFO`.
    unsafe {
        let (mut action, mut previous): (libc::sigaction, libc::sigaction) = mem::zeroed();
        action.sa_sigaction = on_bus_error as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaction(libc::SIGBUS, &action, &mut previous);
        previous
    }
}

/// On return the faulting instruction runs again: on zeros, or into the previous handler.
extern "C" fn on_bus_error(_: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    // SAFETY: the kernel passes a valid `siginfo_t`.
    let address = unsafe { (*info).si_addr() }.addr();
    if SLOTS.iter().any(|slot| replace_with_zeros(slot, address)) {
        return;
    }
    if let Some(previous) = PREVIOUS_ACTION.get() {
        // SAFETY: this action came from the kernel, and `sigaction` is async-signal-safe.
        unsafe { libc::sigaction(libc::SIGBUS, previous, ptr::null_mut()) };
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
