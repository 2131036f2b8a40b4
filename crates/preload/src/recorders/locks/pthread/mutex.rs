//! Mutexes.

use core::ffi::c_int;
use core::ptr;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicPtr, AtomicU8, AtomicU32};

use super::{Deadline, acquire, is_valid};
use crate::layout::Id;
use crate::layout::locks::{Activity, Held, Holder, Kind};
use crate::recorders::locks::holds::fast_path_activity;
use crate::recorders::locks::recorded::Recorded;
use crate::recorders::locks::wait::with_timeout;
use crate::recorders::locks::{EBUSY, ETIMEDOUT, Timespec, modules};
use crate::runtime::interpose;

/// The start of glibc's `pthread_mutex_t`, which its static initializers fix for good.
#[repr(C)]
pub(crate) struct Mutex {
    /// 1 while a plain mutex is held and nobody sleeps on it.
    word: AtomicU32,
    /// How often a recursive mutex is held.
    depth: AtomicU32,
    owner_and_users: [AtomicU32; 2],
    flags: AtomicU32,
}

impl Mutex {
    pub(crate) fn address(&self) -> u64 {
        &raw const *self as u64
    }

    #[inline(always)]
    pub(crate) fn is_held_once(&self) -> bool {
        self.depth.load(Relaxed) <= 1
    }

    #[inline(always)]
    fn is_robust(&self) -> bool {
        self.flags.load(Relaxed) & 16 != 0
    }

    /// glibc also marks every robust mutex so.
    pub(crate) fn is_shared_by_processes(&self) -> bool {
        self.flags.load(Relaxed) & 128 != 0
    }

    /// Whether another thread has found it held, or this one got it after a wait.
    #[inline(always)]
    fn is_contended(&self) -> bool {
        const PRIORITY_INHERITING: u32 = 32;
        const PRIORITY_CEILING: u32 = 64;
        const FUTEX_WAITERS: u32 = 1 << 31;
        let (word, flags) = (self.word.load(Relaxed), self.flags.load(Relaxed));
        if flags & PRIORITY_INHERITING != 0 {
            word & FUTEX_WAITERS != 0
        } else if flags & PRIORITY_CEILING != 0 {
            word & 2 != 0
        } else {
            word > 1
        }
    }

    /// Normal and adaptive mutexes do not check who unlocks them.
    fn may_any_thread_unlock(&self) -> bool {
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

/// Each step below is a function of its own, so that the commonest case saves no registers and
/// takes no branch: a thread that holds no other lock calls from the module that it used first.
pub(crate) unsafe extern "C" fn lock(mutex: &Mutex, _: usize, _: usize, caller: u64) -> c_int {
    // SAFETY: the argument is the caller's.
    unsafe {
        let Some(activity) = fast_path_activity() else { return lock_in_full(mutex, caller) };
        let (place, module) = (&activity.held[0], &activity.modules[0]);
        if place.address.load(Relaxed) == 0 && module.holds(caller) {
            lock_and_note(mutex, caller, place, Id(module.id.load(Relaxed)))
        } else {
            lock_after_search(mutex, caller, activity)
        }
    }
}

#[inline(never)]
unsafe extern "C" fn lock_after_search(mutex: &Mutex, caller: u64, activity: &Activity) -> c_int {
    // SAFETY: the argument is the caller's.
    unsafe {
        match (activity.hold_on(0), modules::cached(activity, caller)) {
            (Some(place), Some(module)) => lock_and_note(mutex, caller, place, module),
            _ => lock_in_full(mutex, caller),
        }
    }
}

#[inline(always)]
unsafe fn lock_and_note(mutex: &Mutex, caller: u64, place: &Held, module: Id) -> c_int {
    // SAFETY: the argument is the caller's.
    unsafe {
        let (0, Some(try_lock)) = (mutex.flags.load(Relaxed), TRYLOCK.known()) else {
            return lock_in_full(mutex, caller);
        };
        // What is done before the attempt does not lengthen the hold.
        place.reserve(Holder { caller, module, stack: Id::NONE });
        // With one thread, glibc's `lock` saves an atomic instruction and its `trylock` does not.
        if is_single_threaded()
            && mutex.word.load(Relaxed) == 0
            && let Some(lock) = LOCK.known()
        {
            place.publish(mutex.address());
            return lock(mutex);
        }
        if try_lock(mutex) != 0 {
            return lock_after_failure(mutex, place);
        }
    }
    place.publish(mutex.address());
    0
}

#[cold]
#[inline(never)]
unsafe extern "C" fn lock_after_failure(mutex: &Mutex, place: &Held) -> c_int {
    let caller = place.holder().caller;
    place.publish(0);
    // SAFETY: the argument is the caller's.
    unsafe { lock_in_full(mutex, caller) }
}

#[inline(never)]
unsafe extern "C" fn lock_in_full(mutex: &Mutex, caller: u64) -> c_int {
    // SAFETY: the argument is the caller's.
    take(mutex, caller, move || unsafe { LOCK.get()(mutex) })
}

pub(crate) unsafe extern "C" fn timed_lock(
    mutex: &Mutex,
    until: Deadline,
    _: usize,
    caller: u64,
) -> c_int {
    // SAFETY: the arguments are the caller's.
    take(mutex, caller, with_timeout(move || unsafe { TIMEDLOCK.get()(mutex, until) }))
}

unsafe extern "C" fn clock_lock(
    mutex: &Mutex,
    clock: c_int,
    until: Deadline,
    caller: u64,
) -> c_int {
    // SAFETY: the arguments are the caller's.
    let block = with_timeout(move || unsafe { CLOCKLOCK.get()(mutex, clock, until) });
    // A mutex that is free is taken whatever the time says.
    if is_valid(clock, None) { take(mutex, caller, block) } else { block() }
}

pub(crate) unsafe extern "C" fn try_lock(mutex: &Mutex, _: usize, _: usize, caller: u64) -> c_int {
    // SAFETY: the argument is the caller's.
    let attempt = move || unsafe { TRYLOCK.get()(mutex) };
    super::try_acquire((Kind::Mutex, mutex.address(), caller), attempt, || mutex.is_held_once())
}

#[cfg_attr(preloaded, unsafe(no_mangle))]
pub(crate) unsafe extern "C" fn pthread_mutex_unlock(mutex: &Mutex) -> c_int {
    // SAFETY: the argument is the caller's.
    unsafe {
        let Some(activity) = fast_path_activity() else { return unlock_in_full(mutex) };
        if activity.held[0].address.load(Relaxed) == mutex.address() {
            unlock_and_note(mutex, &activity.held[0])
        } else {
            unlock_after_search(mutex, activity)
        }
    }
}

#[inline(never)]
unsafe extern "C" fn unlock_after_search(mutex: &Mutex, activity: &Activity) -> c_int {
    // SAFETY: the argument is the caller's.
    unsafe {
        match activity.hold_on(mutex.address()) {
            Some(held) => unlock_and_note(mutex, held),
            None => unlock_in_full(mutex),
        }
    }
}

#[inline(always)]
unsafe fn unlock_and_note(mutex: &Mutex, held: &Held) -> c_int {
    if let Some(unlock) = UNLOCK.known()
        && mutex.word.load(Relaxed) == 1
        && mutex.is_held_once()
    {
        held.address.store(0, Relaxed);
        // SAFETY: the argument is the caller's.
        return unsafe { unlock(mutex) };
    }
    // SAFETY: the argument is the caller's.
    unsafe { unlock_in_full(mutex) }
}

#[inline(never)]
unsafe extern "C" fn unlock_in_full(mutex: &Mutex) -> c_int {
    if let Some(recorded) = Recorded::get() {
        releases(recorded, mutex);
    }
    // SAFETY: the argument is the caller's.
    unsafe { UNLOCK.get()(mutex) }
}

/// Call it before the mutex is unlocked. If that ends a hold, it returns where that began.
#[inline(always)]
pub(crate) fn releases(recorded: Recorded, mutex: &Mutex) -> Option<Holder> {
    if !mutex.is_held_once() {
        return None;
    }
    let holder = recorded.releases(Kind::Mutex, mutex.address(), mutex.word.load(Relaxed) != 1);
    if holder.is_none() {
        recorded.releases_unlisted(mutex.address(), mutex.may_any_thread_unlock());
    }
    if mutex.is_contended() && recorded.has_condition_waiters(mutex.address()) {
        recorded.charge_retakes(mutex.address(), holder.unwrap_or_default());
    }
    holder
}

#[inline(always)]
fn take(mutex: &Mutex, caller: u64, block: impl FnOnce() -> c_int) -> c_int {
    let attempt = || {
        if mutex.is_robust() {
            return try_robust(mutex);
        }
        // SAFETY: it is the caller's mutex.
        unsafe { TRYLOCK.get()(mutex) }
    };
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

/// The address of `__libc_single_threaded`, which came with glibc 2.32.
static SINGLE_THREADED: AtomicPtr<AtomicU8> = AtomicPtr::new(ptr::null_mut());

pub(crate) fn prepare() {
    SINGLE_THREADED.store(interpose::first_definition(c"__libc_single_threaded") as _, Relaxed);
}

#[inline(always)]
fn is_single_threaded() -> bool {
    // SAFETY: it is null or libc's variable.
    unsafe { SINGLE_THREADED.load(Relaxed).as_ref() }.is_some_and(|flag| flag.load(Relaxed) != 0)
}
