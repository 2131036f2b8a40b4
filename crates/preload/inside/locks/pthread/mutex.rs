//! Mutexes.

use core::ffi::c_int;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use super::{Deadline, acquire, is_valid};
use crate::layout::locks::{Holder, Kind};
use crate::locks::watched::Watched;
use crate::locks::{EBUSY, ETIMEDOUT, Timespec};

/// The start of glibc's `pthread_mutex_t`, which its static initializers fix for good.
#[repr(C)]
pub struct Mutex {
    /// 1 while a plain mutex is held and nobody sleeps on it.
    word: AtomicU32,
    /// How often a recursive mutex is held.
    depth: AtomicU32,
    owner_and_users: [AtomicU32; 2],
    flags: AtomicU32,
}

impl Mutex {
    pub fn address(&self) -> u64 {
        &raw const *self as u64
    }

    #[inline(always)]
    pub fn is_held_once(&self) -> bool {
        self.depth.load(Relaxed) <= 1
    }

    #[inline(always)]
    fn is_robust(&self) -> bool {
        self.flags.load(Relaxed) & 16 != 0
    }

    /// Normal and adaptive mutexes do not check who unlocks them.
    fn is_anybodys_to_release(&self) -> bool {
        matches!(self.flags.load(Relaxed) & 127, 0 | 3)
    }
}

next! {
    static LOCK: fn(&Mutex) -> c_int = c"pthread_mutex_lock";
    static TRYLOCK: fn(&Mutex) -> c_int = c"pthread_mutex_trylock";
    static TIMEDLOCK: fn(&Mutex, Deadline) -> c_int = c"pthread_mutex_timedlock";
    static CLOCKLOCK: fn(&Mutex, c_int, Deadline) -> c_int = c"pthread_mutex_clocklock";
    static UNLOCK: fn(&Mutex) -> c_int = c"pthread_mutex_unlock";
}

export!("pthread_mutex_lock" => lock, with_caller);
export!("pthread_mutex_trylock" => try_lock, with_caller);
export!("pthread_mutex_timedlock" => timed_lock, with_caller);
export!("pthread_mutex_clocklock" => clock_lock, with_caller);

pub unsafe extern "C" fn lock(mutex: &Mutex, _: usize, _: usize, caller: u64) -> c_int {
    // SAFETY: the argument is the caller's.
    take(mutex, caller, move || unsafe { LOCK.get()(mutex) })
}

pub unsafe extern "C" fn timed_lock(
    mutex: &Mutex,
    until: Deadline,
    _: usize,
    caller: u64,
) -> c_int {
    // SAFETY: the arguments are the caller's.
    take(mutex, caller, move || unsafe { TIMEDLOCK.get()(mutex, until) })
}

unsafe extern "C" fn clock_lock(
    mutex: &Mutex,
    clock: c_int,
    until: Deadline,
    caller: u64,
) -> c_int {
    // SAFETY: the arguments are the caller's.
    let block = move || unsafe { CLOCKLOCK.get()(mutex, clock, until) };
    // A mutex that is free is taken whatever the time says.
    if is_valid(clock, None) { take(mutex, caller, block) } else { block() }
}

pub unsafe extern "C" fn try_lock(mutex: &Mutex, _: usize, _: usize, caller: u64) -> c_int {
    // SAFETY: the argument is the caller's.
    let attempt = move || unsafe { TRYLOCK.get()(mutex) };
    super::try_acquire(mutex.address(), caller, attempt, || mutex.is_held_once())
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pthread_mutex_unlock(mutex: &Mutex) -> c_int {
    if let Some(watched) = Watched::get() {
        releases(watched, mutex);
    }
    // SAFETY: the argument is the caller's.
    unsafe { UNLOCK.get()(mutex) }
}

/// Call it before the mutex is unlocked. If that ends a hold, it returns where that began.
#[inline(always)]
pub fn releases(watched: Watched, mutex: &Mutex) -> Option<Holder> {
    if !mutex.is_held_once() {
        return None;
    }
    let holder = watched.releases(Kind::Mutex, mutex.address(), mutex.word.load(Relaxed) != 1);
    if holder.is_none() {
        watched.releases_unlisted(mutex.address(), mutex.is_anybodys_to_release());
    }
    holder
}

#[inline(always)]
fn take(mutex: &Mutex, caller: u64, block: impl FnOnce() -> c_int) -> c_int {
    // SAFETY: it is the caller's mutex.
    let attempt =
        || if mutex.is_robust() { try_robust(mutex) } else { unsafe { TRYLOCK.get()(mutex) } };
    acquire((Kind::Mutex, mutex.address(), caller), attempt, block, || mutex.is_held_once())
}

/// glibc's `trylock` leaves a robust mutex locked when it finds it beyond recovery.
#[cold]
fn try_robust(mutex: &Mutex) -> c_int {
    // SAFETY: it is the caller's mutex.
    match unsafe { TIMEDLOCK.get()(mutex, Some(&Timespec::default())) } {
        ETIMEDOUT => EBUSY,
        result => result,
    }
}
