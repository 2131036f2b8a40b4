//! The books of a process's live blocks, with its peak.
//!
//! A peak needs one order of all threads' changes, so they take turns under a lock. Each row
//! notes what it held at the latest peak only when it next changes, so a new peak costs nothing.

use core::cell::{Cell, UnsafeCell};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, compiler_fence};

use super::Counted;
use super::blocks::Blocks;
use crate::layout::Entry;
use crate::layout::allocations::Heap;
use crate::runtime::recorder::{ProcessState, ThreadState};
use crate::runtime::tables::add;
use crate::runtime::thread::Thread;
use crate::sys;

/// How many changes a signal handler can make while its thread is in the middle of one.
const WAITING_ROOM: usize = 128;

#[derive(Clone, Copy)]
#[repr(u8)]
pub(crate) enum Change {
    Release { block: usize, is_temporary: bool } = 0,
    Hold { block: usize, row: Counted },
    Restore { block: usize, row: Counted, was_temporary: bool },
}

/// A thread's part. All zeros is a new one.
pub(crate) struct Local {
    /// The block that it allocated last, until it frees any.
    pub(crate) last_block: Cell<usize>,
    is_submitting: AtomicBool,
    waiting: AtomicUsize,
    room: [Cell<Change>; WAITING_ROOM],
}

/// Applies a change, and returns the row of a released block. A signal handler must not wait for
/// a lock that its own thread holds, so it leaves its changes to the code that it interrupted.
pub(crate) fn submit(thread: &'static Thread, change: Change) -> Option<Counted> {
    let (local, ledger) = (thread.local::<Local>(), thread.process::<Ledger>());
    if local.is_submitting.load(Relaxed) {
        local.room.get(local.waiting.fetch_add(1, Relaxed))?.set(change);
        return None;
    }
    let mut first = Some(change);
    let mut released = None;
    while first.is_some() || local.waiting.load(Relaxed) != 0 {
        local.is_submitting.store(true, Relaxed);
        compiler_fence(SeqCst);
        ledger.locked(|books| {
            if let Some(change) = first.take() {
                released = books.apply(thread, change);
            }
            books.catch_up(thread);
        });
        compiler_fence(SeqCst);
        local.is_submitting.store(false, Relaxed);
        compiler_fence(SeqCst);
    }
    released
}

/// A process's part. All zeros is a new one.
pub(crate) struct Ledger {
    /// 0: free; 1: held; 2: held, and a thread may be asleep on it.
    lock: AtomicU32,
    books: UnsafeCell<Books>,
}

// SAFETY: all zeros is a new one.
unsafe impl ThreadState for Local {}
// SAFETY: all zeros is a new one.
unsafe impl ProcessState for Ledger {}

// SAFETY: the books are reached only under the lock.
unsafe impl Sync for Ledger {}

impl Ledger {
    fn locked(&self, work: impl FnOnce(&mut Books)) {
        const WAIT: usize = 128;
        const WAKE: usize = 129;
        // SAFETY: the word outlives the call.
        let futex = |action, value| unsafe {
            sys::call(sys::FUTEX, [self.lock.as_ptr().expose_provenance(), action, value, 0])
        };
        if self.lock.compare_exchange(0, 1, Acquire, Relaxed).is_err() {
            while self.lock.swap(2, Acquire) != 0 {
                let _ = futex(WAIT, 2);
            }
        }
        // SAFETY: this thread holds the lock.
        work(unsafe { &mut *self.books.get() });
        if self.lock.swap(0, Release) == 2 {
            let _ = futex(WAKE, 1);
        }
    }
}

struct Books {
    blocks: Blocks,
    live_bytes: u64,
    heap: Option<&'static Entry<Heap>>,
}

impl Books {
    fn apply(&mut self, thread: &'static Thread, change: Change) -> Option<Counted> {
        match change {
            Change::Hold { block, row } => self.hold(thread, block, row),
            Change::Restore { block, row, was_temporary } => {
                add(&row.values.temporary, u64::from(was_temporary).wrapping_neg());
                self.hold(thread, block, row);
            }
            Change::Release { block, is_temporary } => {
                let row = self.blocks.remove(block)?;
                add(&row.values.temporary, is_temporary.into());
                self.change(row, -1);
                return Some(row);
            }
        }
        None
    }

    /// Applies what signal handlers have left.
    fn catch_up(&mut self, thread: &'static Thread) {
        let Local { waiting, room, .. } = thread.local();
        let mut done = 0;
        while waiting.load(Relaxed) != 0
            && waiting.compare_exchange(done, 0, Relaxed, Relaxed).is_err()
        {
            compiler_fence(SeqCst);
            match room.get(done) {
                Some(change) => _ = self.apply(thread, change.get()),
                None => self.miss(),
            }
            done += 1;
        }
    }

    fn hold(&mut self, thread: &'static Thread, block: usize, row: Counted) {
        if self.heap.is_none() {
            self.heap = thread.enter(|tables| tables.append(Heap::default(), &[]));
        }
        let Ok(before) = self.blocks.insert(block, row) else { return self.miss() };
        if let Some(freed_unseen) = before {
            self.change(freed_unseen, -1);
        }
        self.change(row, 1);
    }

    fn change(&mut self, row: Counted, blocks: i64) {
        let Some(heap) = self.heap else { return };
        let (values, peak) = (&row.values, heap.peak.load(Relaxed));
        if values.known_peak.load(Relaxed) != peak {
            values.live_at_known_peak.store(values.live.load(Relaxed), Relaxed);
            values.known_peak.store(peak, Release);
        }
        add(&values.live, blocks as u64);
        self.live_bytes = self.live_bytes.wrapping_add(row.key.size.wrapping_mul(blocks as u64));
        if self.live_bytes > peak {
            heap.peak.store(self.live_bytes, Release);
        }
    }

    fn miss(&self) {
        if let Some(heap) = self.heap {
            add(&heap.missed, 1);
        }
    }
}
