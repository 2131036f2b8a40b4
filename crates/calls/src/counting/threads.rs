//! Gives each thread a counter of its own, and hands it on when the thread ends.

use std::cell::{Cell, RefCell};
use std::hint::black_box;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, MutexGuard};

use proftally_preload::walk::{self, Registers};

use super::counter::Counter;
use super::entry::{self, Names};
use super::list::List;

/// A thread keeps one locked for life. Others only try the lock, to find a counter that is free.
static COUNTERS: List<Mutex<Counter>> = List::new();
static FORKS: AtomicU64 = AtomicU64::new(0);
static NESTED_CALLS: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static IS_COUNTING: Cell<bool> = const { Cell::new(false) };
    static OWN: RefCell<Option<Claim>> = const { RefCell::new(None) };
}

/// Counts the stack from the caller of the function that this is inlined into.
#[inline(always)]
pub(crate) fn count_caller(names: Names<'_>) {
    // SAFETY: the registers are those of this frame, which outlives the call that borrows them.
    unsafe { count(&Registers::here(), names) };
    // A tail call would end the frame too soon.
    black_box(());
}

/// The calls that were left out because an allocator or a signal handler made them inside another.
pub(crate) fn nested_calls() -> u64 {
    NESTED_CALLS.load(Relaxed)
}

/// # Safety
/// `start` must describe a frame of this thread that has not returned.
unsafe fn count(start: &Registers, names: Names<'_>) {
    if IS_COUNTING.replace(true) {
        NESTED_CALLS.fetch_add(1, Relaxed);
        return;
    }
    // SAFETY: the caller's promise; and `errno` lives as long as its thread.
    unsafe {
        let errno = libc::__errno_location();
        let programs_errno = *errno;
        let counted = OWN.try_with(|own| {
            let mut own = own.borrow_mut();
            own.take_if(|claim| claim.forks != FORKS.load(Relaxed));
            own.get_or_insert_with(Claim::new).counter.count(start, names);
        });
        // A destructor of an ending thread can count after ours has run.
        if counted.is_err() {
            Claim::new().counter.count(start, names);
        }
        *errno = programs_errno;
    }
    IS_COUNTING.set(false);
}

struct Claim {
    counter: MutexGuard<'static, Counter>,
    forks: u64,
}

impl Claim {
    #[cold]
    fn new() -> Self {
        prepare_process();
        loop {
            if let Some(mut counter) = COUNTERS.iter().find_map(|counter| counter.try_lock().ok()) {
                counter.change_thread();
                return Self { counter, forks: FORKS.load(Relaxed) };
            }
            COUNTERS.push(Mutex::new(Counter::new()));
        }
    }
}

/// It waits for no other thread, since in the child of a fork that one would be gone.
pub(crate) fn prepare_process() {
    static WATCHES_FORKS: AtomicBool = AtomicBool::new(false);
    if !WATCHES_FORKS.load(Relaxed) {
        walk::prepare();
        // SAFETY: the handler only stores to atomics. It does no harm if it is there twice.
        unsafe { libc::pthread_atfork(None, None, Some(start_from_zero)) };
        WATCHES_FORKS.store(true, Relaxed);
    }
}

/// A child leaves its parent's calls to the parent, so that their profiles add up.
extern "C" fn start_from_zero() {
    FORKS.fetch_add(1, Relaxed);
    NESTED_CALLS.store(0, Relaxed);
    COUNTERS.clear();
    entry::forget_all();
}
