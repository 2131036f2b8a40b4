//! The lock recorder: wrappers around everything in libc that makes a thread wait.
//!
//! A lock is tried first, and only if it is taken does a wait begin. Nothing is ever written to
//! the program's locks. Wrappers hold nothing that needs dropping, so cancellation passes through.

mod c11;
mod futex;
mod global_lock;
mod history;
mod holds;
mod life;
mod lifetimes;
mod modules;
mod objects;
mod pthread;
mod recorded;
mod retake;
mod shadow;
mod wait;

use core::ffi::c_int;
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64};

use crate::layout::Entry;
use crate::layout::locks::{Life, OpenMp};
use crate::runtime::recorder::{ProcessState, Recorder};
use crate::runtime::{interpose, thread};

pub(crate) struct Shared {
    life: AtomicPtr<Entry<Life>>,
    newest_activity: AtomicU64,
    /// How many activities there are.
    activities: AtomicU64,
    has_too_many_holds: AtomicBool,
    has_unfollowed_retake: AtomicBool,
    histories: history::HoldHistories,
    condition_waiters: retake::ConditionWaiters,
}

// SAFETY: it holds only numbers, and pointers that may be null.
unsafe impl ProcessState for Shared {}

pub(crate) const RECORDER: Recorder = Recorder {
    process_size: size_of::<Shared>(),
    thread_size: size_of::<recorded::Local>(),
    loaded,
    process_begins: || _ = life::begin(),
    goes_idle: shadow::forget_all,
    around_unload: modules::around_unload,
    ..Recorder::new("PROFTALLY_LOCKS")
};

fn loaded() {
    lifetimes::prepare();
    pthread::mutex::prepare();
    note_openmp();
}

/// LLVM's and Intel's runtimes have GCC's entry points too.
fn note_openmp() -> Option<()> {
    let is_loaded = interpose::first_definition(c"GOMP_barrier") != 0;
    is_loaded.then(thread::current)??.enter(|tables| tables.append(OpenMp, &[]).map(drop))
}

const EINTR: c_int = 4;
const EBUSY: c_int = 16;
const ETIMEDOUT: c_int = 110;
const EOWNERDEAD: c_int = 130;

const CLOCK_REALTIME: c_int = 0;
const CLOCK_MONOTONIC: c_int = 1;

#[derive(Default)]
#[repr(C)]
pub(crate) struct Timespec {
    seconds: i64,
    nanoseconds: i64,
}

impl Timespec {
    /// The program's deadlines can be any numbers.
    fn nanoseconds(&self) -> u64 {
        let whole = (self.seconds.max(0) as u64).saturating_mul(1_000_000_000);
        whole.saturating_add(self.nanoseconds.max(0) as u64)
    }
}

unsafe extern "C" {
    safe fn clock_gettime(clock: c_int, time: &mut Timespec) -> c_int;
    safe fn __errno_location() -> &'static core::cell::Cell<c_int>;
}

#[inline(always)]
fn now() -> u64 {
    read_clock(CLOCK_MONOTONIC)
}

#[inline(always)]
fn read_clock(clock: c_int) -> u64 {
    let mut time = Timespec::default();
    clock_gettime(clock, &mut time);
    time.seconds as u64 * 1_000_000_000 + time.nanoseconds as u64
}
