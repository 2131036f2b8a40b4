//! Finds the calling thread's state, and hands it on to a new thread once its owner is gone.

use core::cell::{Cell, UnsafeCell};
use core::ffi::c_int;
use core::iter;
use core::mem::offset_of;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, compiler_fence};

use crate::layout::{self, Entry};
use crate::runtime::process::Process;
use crate::runtime::recorder::{ProcessState, Storage, ThreadState};
use crate::runtime::tables::Tables;
use crate::runtime::{pages, process, shared_memory, tables, tls};
use crate::{RECORDER, sys};

/// The key whose destructor tells of a thread's exit.
static EXIT_KEY: AtomicU32 = AtomicU32::new(NO_KEY);
const NO_KEY: u32 = u32::MAX;

unsafe extern "C" {
    safe fn pthread_self() -> usize;
    safe fn pthread_key_create(key: &AtomicU32, destructor: extern "C" fn(usize)) -> c_int;
    safe fn pthread_setspecific(key: u32, value: usize) -> c_int;
}

/// A thread's state. States are never unmapped, but turn to zeros in a forked child, so all zeros
/// must be a state. Only the tables stay, for the work that a forking signal handler interrupted.
#[repr(C)]
pub(crate) struct Thread {
    is_of_this_process: AtomicBool,
    is_busy: AtomicBool,
    /// It is in the process's list.
    is_listed: AtomicBool,
    /// A thread has begun with it since its tables were last freed.
    has_tables: AtomicBool,
    local: UnsafeCell<Storage<{ RECORDER.thread_size }>>,
    /// For a signal handler that interrupts this state's work.
    nested: Cell<Option<&'static Thread>>,
    next: Option<&'static Thread>,
    /// The owner's `pthread_t`; 0 once it begins to exit.
    owner: AtomicUsize,
    /// The owner's thread id once it begins to exit; else 0.
    exiting: AtomicUsize,
    record: Cell<Option<&'static Entry<layout::Thread>>>,
    /// Keeps the tables out of the last page that is wiped, where pages can be large.
    gap: [u8; if cfg!(target_arch = "aarch64") { 64 << 10 } else { 0 }],
    tables: UnsafeCell<Tables>,
}

impl Thread {
    /// The recorder's own state for this thread.
    #[inline(always)]
    pub(crate) fn local<T: ThreadState>(&'static self) -> &'static T {
        // SAFETY: `ThreadState` allows zeros, which are written only when the thread changes.
        unsafe { &*Storage::cast(&self.local) }
    }

    /// The recorder's own state for this process.
    #[inline(always)]
    pub(crate) fn process<T: ProcessState>(&self) -> &'static T {
        // SAFETY: a thread's state is made only once there is a process, which then stays.
        unsafe { process::current().unwrap_unchecked() }.state()
    }

    /// Whether it was the parent's and a fork has turned it to zeros, or its recording is over.
    #[inline(always)]
    pub(crate) fn is_wiped(&self) -> bool {
        !self.is_of_this_process.load(Relaxed)
    }

    /// The thread's entry in the shared memory, unless there was no room for it.
    pub(crate) fn record(&self) -> Option<&'static Entry<layout::Thread>> {
        self.record.get()
    }

    /// Lends the thread's tables to `work`. It may be called from a signal handler.
    #[inline(always)]
    pub(crate) fn enter<R>(
        &'static self,
        work: impl FnOnce(&mut Tables) -> Option<R>,
    ) -> Option<R> {
        let thread = if self.is_busy.load(Relaxed) { self.idle_nested()? } else { self };
        thread.is_busy.store(true, Relaxed);
        compiler_fence(SeqCst);
        // SAFETY: the state is this thread's, and the flag keeps its signal handlers out.
        let result = work(unsafe { &mut *thread.tables.get() });
        compiler_fence(SeqCst);
        thread.is_busy.store(false, Relaxed);
        result
    }

    /// Like [`Thread::enter`], but if `work` finds no room, an event is reported as lost.
    #[inline(always)]
    pub(crate) fn count<R>(
        &'static self,
        work: impl FnOnce(&mut Tables) -> Option<R>,
    ) -> Option<R> {
        let result = self.enter(work);
        // If a signal handler has forked meanwhile, the event is the parent's, which counts it.
        if result.is_none() && !self.is_wiped() {
            shared_memory::count_lost(1);
        }
        result
    }

    /// Tables for a signal handler that has interrupted the use of this thread's own.
    #[cold]
    #[inline(never)]
    fn idle_nested(&'static self) -> Option<&'static Self> {
        // After a handler has left by `longjmp`, every event comes this way.
        let id = |thread: &Self| thread.record().map(Entry::id);
        let ready =
            self.nested.get().filter(|next| !next.is_busy.load(Relaxed) && id(next) == id(self));
        ready.or_else(|| sys::with_signals_blocked(|| self.find_or_add_nested()))
    }

    fn find_or_add_nested(&'static self) -> Option<&'static Self> {
        if self.is_wiped() {
            return None;
        }
        let mut thread = self;
        while thread.is_busy.load(Relaxed) {
            if thread.nested.get().is_none() {
                // SAFETY: states are never unmapped.
                thread.nested.set(Some(unsafe { Self::new()?.as_ref() }));
            }
            thread = thread.nested.get()?;
        }
        if thread.record().map(Entry::id) != self.record().map(Entry::id) {
            thread.enter(|tables| {
                tables.begin(self.record());
                Some(())
            });
            thread.record.set(self.record());
        }
        Some(thread)
    }

    fn new() -> Option<NonNull<Self>> {
        let thread = pages::map_for_this_process::<Self>(offset_of!(Self, gap))?;
        // SAFETY: all zeros is a state.
        unsafe { thread.as_ref() }.is_of_this_process.store(true, Relaxed);
        Some(thread)
    }

    /// Takes a state whose thread is gone. Until then it may still be running destructors.
    fn reclaim(process: &Process) -> Option<&'static Self> {
        let thread = all(process).find(|thread| thread.claim_if_gone(process).is_some())?;
        if let Some(record) = thread.record() {
            record.has_ended.store(layout::Thread::IS_GONE, Release);
        }
        Some(thread)
    }

    /// Returns the id of the thread that had it.
    fn claim_if_gone(&self, process: &Process) -> Option<usize> {
        const ESRCH: i32 = 3;
        let (pid, tid) = (process.pid.load(Relaxed), self.exiting.load(Relaxed));
        // SAFETY: signal 0 is not delivered.
        if tid == 0 || unsafe { sys::call(sys::TGKILL, [pid, tid, 0]) } != Err(ESRCH) {
            return None;
        }
        self.exiting.compare_exchange(tid, 0, Acquire, Relaxed).ok()
    }

    /// It and the states of its signal handlers.
    fn with_nested(&'static self) -> impl Iterator<Item = &'static Self> {
        iter::successors(Some(self), |thread| thread.nested.get())
    }

    /// # Safety
    /// No other thread may own it, and its tables must not be in use.
    unsafe fn free_tables(&'static self) {
        self.is_of_this_process.store(false, Relaxed);
        for thread in self.with_nested() {
            thread.record.set(None);
            // SAFETY: the caller's promise.
            unsafe { (*thread.tables.get()).free() };
        }
        // SAFETY: `ThreadState` allows zeros.
        unsafe { pages::wipe(self.local.get()) };
        self.has_tables.store(false, Relaxed);
    }

    fn add(process: &'static Process) -> Option<&'static Self> {
        // SAFETY: nobody else knows it yet, and states are never unmapped.
        let thread = unsafe { Self::new()?.as_mut() };
        thread.is_listed.store(true, Relaxed);
        let _ = process.threads.fetch_update(Release, Acquire, |first| {
            // SAFETY: the list holds only states.
            thread.next = unsafe { first.cast::<Self>().as_ref() };
            Some((&raw mut *thread).cast())
        });
        Some(thread)
    }
}

/// Counts one event, if the recording window is open. If `work` finds no room, the event is
/// reported as lost.
#[inline(always)]
pub(crate) fn count<R>(work: impl FnOnce(&mut Tables) -> Option<R>) -> Option<R> {
    if !process::is_recording() {
        return None;
    }
    current_or_lost()?.count(work)
}

/// The calling thread's state, for an event that is reported as lost if there is no room for one.
#[inline(always)]
pub(crate) fn current_or_lost() -> Option<&'static Thread> {
    let thread = current();
    if thread.is_none() && !tls::is_unrecorded() {
        shared_memory::count_lost(1);
    }
    thread
}

/// The calling thread's state, if this process is recorded.
#[inline(always)]
pub(crate) fn current() -> Option<&'static Thread> {
    existing().or_else(acquire)
}

/// The calling thread's state, if it has one already.
#[inline(always)]
pub(crate) fn existing() -> Option<&'static Thread> {
    // SAFETY: states are never unmapped.
    Some(unsafe { &*address()? }).filter(|thread| !thread.is_wiped())
}

/// The recorder's state for the calling thread, if it has one or had one before a fork.
#[inline(always)]
pub(crate) fn local<T: ThreadState>() -> Option<&'static T> {
    // SAFETY: states are never unmapped, and a wiped one is still a state.
    address().map(|thread| unsafe { &*thread }.local())
}

#[inline(always)]
fn address() -> Option<*const Thread> {
    let address = tls::get();
    (address > tls::UNRECORDED).then_some(address as *const Thread)
}

/// The calling thread's state, even if it is from an earlier recording of this process.
fn own() -> Option<&'static Thread> {
    // SAFETY: states are never unmapped.
    Some(unsafe { &*address()? }).filter(|thread| thread.is_listed.load(Relaxed))
}

/// Whether the calling thread has anything for [`free_own_tables`].
#[inline(always)]
pub(crate) fn has_tables() -> bool {
    // SAFETY: states are never unmapped.
    address()
        .map(|thread| unsafe { &*thread })
        .is_some_and(|thread| thread.has_tables.load(Relaxed) && !thread.is_busy.load(Relaxed))
}

/// Call it with signals blocked.
pub(crate) fn free_own_tables() {
    // A `vfork` child must leave alone the state that it has borrowed.
    let is_owner = || process::current().is_some_and(|it| it.pid.load(Relaxed) == sys::pid());
    if let Some(thread) = own().filter(|_| has_tables() && is_owner()) {
        (RECORDER.thread_ends)();
        // SAFETY: the state is this thread's and is not busy, and no signal handler can run.
        unsafe { thread.free_tables() };
    }
}

pub(crate) fn free_tables_of_the_gone() {
    let Some(process) = process::current() else { return };
    for thread in all(process) {
        if let Some(tid) = thread.claim_if_gone(process) {
            // SAFETY: its thread is gone, and this one has claimed it.
            unsafe { thread.free_tables() };
            thread.exiting.store(tid, Release);
        }
    }
}

/// Has every thread begin again at its next event.
pub(crate) fn restart_all() {
    for thread in process::current().into_iter().flat_map(all) {
        thread.is_of_this_process.store(false, Relaxed);
        // SAFETY: `ThreadState` allows zeros.
        unsafe { pages::wipe(thread.local.get()) };
    }
}

/// The state of a running thread of this process.
pub(crate) fn of(handle: usize) -> Option<&'static Thread> {
    all(process::current()?).find(|thread| thread.owner.load(Acquire) == handle)
}

fn all(process: &Process) -> impl Iterator<Item = &'static Thread> {
    // SAFETY: the list holds only states.
    let first = unsafe { process.threads.load(Acquire).cast::<Thread>().as_ref() };
    iter::successors(first, |thread| thread.next)
}

#[cold]
#[inline(never)]
fn acquire() -> Option<&'static Thread> {
    if tls::is_unrecorded() {
        return None;
    }
    process::attach()?;
    // A signal handler must not find the state half made, nor fork while it is.
    sys::with_signals_blocked(|| existing().or_else(begin))
}

fn begin() -> Option<&'static Thread> {
    let process = process::numbered()?;
    let own = own().filter(|thread| !thread.is_busy.load(Relaxed));
    let thread = own.or_else(|| Thread::reclaim(process)).or_else(|| Thread::add(process))?;
    // SAFETY: no other thread uses the state, no signal handler can find it yet, and `ThreadState`
    // allows zeros.
    let tables = unsafe {
        if (*thread.tables.get()).are_outdated() {
            thread.free_tables();
        }
        thread.local.get().write_bytes(0, 1);
        &mut *thread.tables.get()
    };
    thread.record.set(tables.describe(process));
    tables.begin(thread.record());
    for nested in thread.with_nested().skip(1) {
        nested.record.set(thread.record());
        nested.is_busy.store(false, Relaxed);
        // SAFETY: as above.
        unsafe { (*nested.tables.get()).begin(thread.record()) };
    }
    thread.is_busy.store(false, Relaxed);
    thread.has_tables.store(true, Relaxed);
    thread.is_of_this_process.store(true, Relaxed);
    thread.owner.store(pthread_self(), Release);
    tls::set((&raw const *thread).expose_provenance());
    // The first thread to get here is alone: at the latest it runs the library's constructor.
    if EXIT_KEY.load(Relaxed) != NO_KEY || pthread_key_create(&EXIT_KEY, exit) == 0 {
        tls::unrecorded(|| pthread_setspecific(EXIT_KEY.load(Relaxed), 1));
    }
    Some(thread)
}

extern "C" fn exit(_: usize) {
    let Some(thread) = own() else { return };
    (RECORDER.thread_ends)();
    if process::attach().is_some()
        && let Some(record) = thread.record()
    {
        record.name.set(tables::thread_name().get());
        record.has_ended.store(1, Relaxed);
    }
    thread.owner.store(0, Relaxed);
    thread.exiting.store(sys::tid(), Release);
}
