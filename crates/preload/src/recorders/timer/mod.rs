//! Samples each thread by a timer on its own CPU clock, where perf events are forbidden.

mod signal_stack;

use core::cell::Cell;
use core::ffi::{c_int, c_void};
use core::ptr;

use signal_stack::SignalStack;

use crate::layout::timer::{PERIOD, Ticks};
use crate::runtime::recorder::{Recorder, ThreadState};
use crate::runtime::{pages, process, shared_memory, tables, thread};
use crate::sys;
use crate::walk::Registers;

/// `SIGURG`. Unlike `SIGPROF` it is ignored by default, so a program that resets its signals loses
/// samples and not its life.
const SIGNAL: c_int = 23;
const SIGNAL_BIT: u64 = 1 << (SIGNAL - 1);
const SIG_UNBLOCK: c_int = 1;
const SI_TIMER: c_int = -2;

type Start = unsafe extern "C" fn(*mut c_void) -> *mut c_void;
type SignalSet = [u64; 16];

next! {
    static CREATE: fn(usize, usize, Start, *mut c_void) -> c_int = c"pthread_create";
    static THREAD_MASK: fn(c_int, Option<&SignalSet>, usize) -> c_int = c"pthread_sigmask";
    static PROCESS_MASK: fn(c_int, Option<&SignalSet>, usize) -> c_int = c"sigprocmask";
}

/// A thread's timer.
#[repr(C)]
pub(crate) struct Running {
    exists: Cell<bool>,
    id: Cell<c_int>,
    signal_stack: Cell<Option<SignalStack>>,
}

// SAFETY: zeros are a thread without a timer.
unsafe impl ThreadState for Running {}

pub(crate) const RECORDER: Recorder = Recorder {
    thread_size: size_of::<Running>(),
    process_begins,
    thread_ends: delete_timer,
    ..Recorder::new("PROFTALLY_TIMER")
};

fn process_begins() {
    install_handler();
    start_timer();
}

fn delete_timer() {
    let Some(timer) = thread::existing().map(thread::Thread::local::<Running>) else { return };
    if timer.exists.replace(false) {
        // SAFETY: the timer is ours.
        let _ = unsafe { sys::call(sys::TIMER_DELETE, [timer.id.get() as usize]) };
    }
    if let Some(stack) = timer.signal_stack.take() {
        stack.remove();
    }
}

/// The start of a `siginfo_t`, as a timer fills it in.
#[repr(C)]
struct Expiry {
    signal: c_int,
    errno: c_int,
    code: c_int,
    padding: c_int,
    timer: c_int,
    overruns: c_int,
}

extern "C" fn on_tick(_: c_int, expiry: &Expiry, context: *const c_void) {
    if expiry.code != SI_TIMER {
        return;
    }
    thread::count(|tables| {
        // SAFETY: this is an `SA_SIGINFO` handler, so the interrupted frame has not returned.
        let stack = unsafe { tables.stack(&Registers::interrupted(context)) }?;
        tables::add(&tables.row::<Ticks>(stack)?.values.periods, 1 + expiry.overruns as u64);
        Some(())
    });
}

/// A handler that the program has installed, before a `fork`, stays.
fn install_handler() {
    /// glibc's `struct sigaction`.
    #[derive(Default)]
    #[repr(C)]
    struct Action {
        handler: usize,
        mask: SignalSet,
        flags: c_int,
        restorer: usize,
    }
    unsafe extern "C" {
        fn sigaction(signal: c_int, new: Option<&Action>, old: Option<&mut Action>) -> c_int;
    }
    const SIG_IGN: usize = 1;
    const SIGINFO_ONSTACK_RESTART: c_int = 0x4 | 0x0800_0000 | 0x1000_0000;
    let mut old = Action::default();
    let handler = (on_tick as *const ()).expose_provenance();
    // No other handler may run on top of ours: a garbage collector's would find a foreign stack.
    let mask = [sys::ASYNCHRONOUS_SIGNALS; 16];
    let ours = Action { handler, mask, flags: SIGINFO_ONSTACK_RESTART, ..Action::default() };
    // SAFETY: the handler has the signature that its flags promise, and is async-signal-safe.
    unsafe {
        if sigaction(SIGNAL, None, Some(&mut old)) == 0 && old.handler <= SIG_IGN {
            sigaction(SIGNAL, Some(&ours), None);
        }
    }
}

/// A thread that gets no timer goes unsampled, which the tool notices by its CPU time.
fn start_timer() -> Option<()> {
    const CLOCK_THREAD_CPUTIME_ID: usize = 3;
    const SIGEV_THREAD_ID: c_int = 4;
    let timer = thread::current()?.local::<Running>();
    timer.signal_stack.set(SignalStack::install());
    let period = shared_memory::header()?.options[PERIOD];
    // A `struct sigevent` and a `struct itimerspec`.
    let mut event = [0; 16];
    event[2..5].copy_from_slice(&[SIGNAL, SIGEV_THREAD_ID, sys::tid() as c_int]);
    let times = [[period / 1_000_000_000, period % 1_000_000_000]; 2];
    let (id, signals) = (timer.id.as_ptr() as usize, ptr::from_ref(&SIGNAL_BIT) as usize);
    // SAFETY: each pointer is to a structure of the size that the call reads or writes.
    unsafe {
        sys::call(sys::RT_SIGPROCMASK, [SIG_UNBLOCK as usize, signals, 0, 8]).ok()?;
        let event = event.as_ptr().expose_provenance();
        sys::call(sys::TIMER_CREATE, [CLOCK_THREAD_CPUTIME_ID, event, id]).ok()?;
        timer.exists.set(true);
        let times = times.as_ptr().expose_provenance();
        sys::call(sys::TIMER_SETTIME, [timer.id.get() as usize, 0, times, 0]).ok()?;
    }
    Some(())
}

/// What a new thread is to run. It travels in a page of its own.
#[derive(Clone, Copy)]
struct Work(Start, *mut c_void);

#[cfg_attr(preloaded, unsafe(no_mangle))]
unsafe extern "C" fn pthread_create(
    thread: usize,
    attributes: usize,
    start: Start,
    argument: *mut c_void,
) -> c_int {
    // SAFETY: the arguments are the caller's, and the page is the new thread's if there is one.
    unsafe {
        let Some(work) = process::attach().and_then(|_| pages::map::<Work>(1)) else {
            return CREATE.get()(thread, attributes, start, argument);
        };
        work.write(Work(start, argument));
        let result = CREATE.get()(thread, attributes, begin_thread, work.as_ptr().cast());
        if result != 0 {
            take(work.as_ptr());
        }
        result
    }
}

unsafe extern "C" fn begin_thread(work: *mut c_void) -> *mut c_void {
    // SAFETY: `pthread_create` passed a page with the program's own function and argument.
    unsafe {
        let Work(start, argument) = take(work.cast());
        start_timer();
        start(argument)
    }
}

/// # Safety
/// `page` must be from [`pthread_create`], and is gone afterwards.
unsafe fn take(page: *mut Work) -> Work {
    // SAFETY: the caller's promise.
    unsafe {
        let work = page.read();
        let _ = sys::call(sys::MUNMAP, [page.expose_provenance(), size_of::<Work>()]);
        work
    }
}

/// Worker threads often block every signal, and would never be sampled.
fn without_ours(how: c_int, set: Option<&SignalSet>) -> Option<SignalSet> {
    let mut set = *set?;
    if how != SIG_UNBLOCK && shared_memory::header().is_some_and(|it| it.tool.is_present()) {
        set[0] &= !SIGNAL_BIT;
    }
    Some(set)
}

#[cfg_attr(preloaded, unsafe(no_mangle))]
unsafe extern "C" fn pthread_sigmask(how: c_int, set: Option<&SignalSet>, old: usize) -> c_int {
    // SAFETY: the arguments are the caller's, but for one bit.
    unsafe { THREAD_MASK.get()(how, without_ours(how, set).as_ref(), old) }
}

#[cfg_attr(preloaded, unsafe(no_mangle))]
unsafe extern "C" fn sigprocmask(how: c_int, set: Option<&SignalSet>, old: usize) -> c_int {
    // SAFETY: the arguments are the caller's, but for one bit.
    unsafe { PROCESS_MASK.get()(how, without_ours(how, set).as_ref(), old) }
}
