//! Finds the calling thread's state, and hands it on to a new thread once its owner is gone.

use core::cell::{Cell, UnsafeCell};
use core::ffi::c_int;
use core::iter;
use core::mem::offset_of;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, compiler_fence};

use crate::layout::{self, Entry};
use crate::session::{self, Process};
use crate::thread::Thread;
use crate::{Active, Recorder, names, pages, sys, tls};

/// Stands in the thread's word, in place of its slot's address, while the thread does the library's own work.
const UNRECORDED: usize = 1;

static EXIT_KEY: AtomicU32 = AtomicU32::new(0);

unsafe extern "C" {
    safe fn pthread_self() -> usize;
    safe fn pthread_key_create(key: &AtomicU32, destructor: extern "C" fn(usize)) -> c_int;
    safe fn pthread_setspecific(key: u32, value: usize) -> c_int;
}

/// A thread's state. Slots are never unmapped, but turn to zeros in a forked child, so all zeros
/// must be a slot. Only the tables stay, for the work that a forking signal handler interrupted.
#[repr(C)]
pub struct Slot {
    is_of_this_process: AtomicBool,
    is_busy: AtomicBool,
    local: UnsafeCell<<Active as Recorder>::Thread>,
    /// For a signal handler that interrupts this slot's work.
    nested: Cell<Option<&'static Slot>>,
    next: Option<&'static Slot>,
    /// The owner's `pthread_t`; 0 once it begins to exit.
    owner: AtomicUsize,
    /// The owner's thread id once it begins to exit; else 0.
    exiting: AtomicUsize,
    record: Cell<Option<&'static Entry<layout::Thread>>>,
    thread: UnsafeCell<Thread>,
}

impl Slot {
    /// The recorder's own state for this thread.
    #[inline(always)]
    pub fn local(&'static self) -> &'static <Active as Recorder>::Thread {
        // SAFETY: it is written only when the slot changes hands.
        unsafe { &*self.local.get() }
    }

    /// The recorder's own state for this process.
    #[inline(always)]
    pub fn process(&self) -> &'static <Active as Recorder>::Process {
        // SAFETY: a slot is made only once there is a process, which then stays.
        &unsafe { session::process().unwrap_unchecked() }.recorder
    }

    /// Whether it was the parent's, and a fork has turned it to zeros.
    #[inline(always)]
    pub fn is_wiped(&self) -> bool {
        !self.is_of_this_process.load(Relaxed)
    }

    /// The thread's entry in the shared memory, unless there was no room for it.
    pub fn record(&self) -> Option<&'static Entry<layout::Thread>> {
        self.record.get()
    }

    /// Lends the thread's tables to `work`. It may be called from a signal handler.
    #[inline(always)]
    pub fn enter<R>(&'static self, work: impl FnOnce(&mut Thread) -> Option<R>) -> Option<R> {
        let slot = if self.is_busy.load(Relaxed) { self.idle_nested()? } else { self };
        slot.is_busy.store(true, Relaxed);
        compiler_fence(SeqCst);
        // SAFETY: the slot is this thread's, and the flag keeps its signal handlers out.
        let result = work(unsafe { &mut *slot.thread.get() });
        compiler_fence(SeqCst);
        slot.is_busy.store(false, Relaxed);
        result
    }

    #[cold]
    fn idle_nested(&'static self) -> Option<&'static Self> {
        let mut slot = self;
        while slot.is_busy.load(Relaxed) {
            if slot.nested.get().is_none() {
                // SAFETY: slots are never unmapped.
                slot.nested.set(Some(unsafe { Self::new()?.as_ref() }));
            }
            slot = slot.nested.get()?;
        }
        if slot.record().map(Entry::id) != self.record().map(Entry::id) {
            slot.enter(|thread| {
                thread.begin(self.record());
                Some(())
            });
            slot.record.set(self.record());
        }
        Some(slot)
    }

    fn new() -> Option<NonNull<Self>> {
        let slot = pages::map_for_this_process::<Self>(offset_of!(Self, thread))?;
        // SAFETY: all zeros is a slot.
        unsafe { slot.as_ref() }.is_of_this_process.store(true, Relaxed);
        Some(slot)
    }

    /// Takes a slot whose thread is gone. Until then it may still be running destructors.
    fn reclaim(process: &Process) -> Option<&'static Self> {
        const ESRCH: i32 = 3;
        let pid = process.pid.load(Relaxed);
        all(process).find(|slot| {
            let tid = slot.exiting.load(Relaxed);
            // SAFETY: signal 0 is not delivered.
            let is_gone = || unsafe { sys::call(sys::TGKILL, [pid, tid, 0]) } == Err(ESRCH);
            tid != 0 && is_gone() && slot.exiting.compare_exchange(tid, 0, Acquire, Relaxed).is_ok()
        })
    }

    fn add(process: &'static Process) -> Option<&'static Self> {
        // SAFETY: nobody else knows it yet, and slots are never unmapped.
        let slot = unsafe { Self::new()?.as_mut() };
        process.slots.update(Release, Acquire, |first| {
            // SAFETY: the list holds only slots.
            slot.next = unsafe { first.as_ref() };
            &raw mut *slot
        });
        Some(slot)
    }
}

/// The calling thread's slot, if this process is recorded.
#[inline(always)]
pub fn current() -> Option<&'static Slot> {
    existing().or_else(acquire)
}

/// The calling thread's slot, if it has one already.
#[inline(always)]
pub fn existing() -> Option<&'static Slot> {
    // SAFETY: slots are never unmapped.
    Some(unsafe { &*address()? }).filter(|slot| !slot.is_wiped())
}

/// The recorder's state for the calling thread, if it has a slot or had one before a fork.
#[inline(always)]
pub fn local() -> Option<&'static <Active as Recorder>::Thread> {
    // SAFETY: `Recorder` allows the zeros of a wiped slot.
    address().map(|slot| unsafe { &*(*slot).local.get() })
}

#[inline(always)]
fn address() -> Option<*const Slot> {
    let address = tls::get();
    (address > UNRECORDED).then_some(address as *const Slot)
}

/// Leaves the parent's slot behind, where the kernel has not wiped it.
pub fn forget() {
    tls::set(0);
}

/// Does the library's own `work`, whose calls of the wrappers are not the program's.
pub fn unrecorded<R>(work: impl FnOnce() -> R) -> R {
    let before = tls::get();
    tls::set(UNRECORDED);
    let result = work();
    tls::set(before);
    result
}

pub fn is_unrecorded() -> bool {
    tls::get() == UNRECORDED
}

/// The slot of a running thread of this process.
pub fn of(thread: usize) -> Option<&'static Slot> {
    all(session::process()?).find(|slot| slot.owner.load(Acquire) == thread)
}

pub fn prepare() -> Option<()> {
    (pthread_key_create(&EXIT_KEY, exit) == 0).then_some(())
}

fn all(process: &Process) -> impl Iterator<Item = &'static Slot> {
    // SAFETY: the list holds only slots.
    iter::successors(unsafe { process.slots.load(Acquire).as_ref() }, |slot| slot.next)
}

#[cold]
fn acquire() -> Option<&'static Slot> {
    if is_unrecorded() {
        return None;
    }
    let process = session::numbered_process()?;
    let slot = Slot::reclaim(process).or_else(|| Slot::add(process))?;
    // SAFETY: no other thread uses the slot, no signal handler can find it yet, and `Recorder`
    // allows zeros.
    let thread = unsafe {
        slot.local.get().write_bytes(0, 1);
        &mut *slot.thread.get()
    };
    slot.record.set(thread.describe(process));
    thread.begin(slot.record());
    slot.is_busy.store(false, Relaxed);
    slot.owner.store(pthread_self(), Release);
    tls::set((&raw const *slot).addr());
    unrecorded(|| pthread_setspecific(EXIT_KEY.load(Relaxed), 1));
    Some(slot)
}

extern "C" fn exit(_: usize) {
    let Some(slot) = existing() else { return };
    Active::thread_ends();
    if let Some(record) = slot.record() {
        record.name.set(names::current().get());
        record.has_ended.store(1, Relaxed);
    }
    slot.owner.store(0, Relaxed);
    slot.exiting.store(sys::tid(), Release);
}
