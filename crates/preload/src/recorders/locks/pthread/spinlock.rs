//! Spinlocks.

use core::ffi::c_int;

use super::{acquire, try_acquire};
use crate::layout::locks::Kind;
use crate::recorders::locks::recorded::Recorded;

next! {
    static LOCK: fn(u64) -> c_int = c"pthread_spin_lock";
    static TRYLOCK: fn(u64) -> c_int = c"pthread_spin_trylock";
    static UNLOCK: fn(u64) -> c_int = c"pthread_spin_unlock";
}

export!("pthread_spin_lock" => take, with_caller);
export!("pthread_spin_trylock" => try_take, with_caller);

unsafe extern "C" fn take(lock: u64, _: usize, _: usize, caller: u64) -> c_int {
    // SAFETY: the argument is the caller's.
    let (attempt, block) = unsafe { (|| TRYLOCK.get()(lock), move || LOCK.get()(lock)) };
    acquire((Kind::Spinlock, lock, caller), attempt, block, || true)
}

unsafe extern "C" fn try_take(lock: u64, _: usize, _: usize, caller: u64) -> c_int {
    // SAFETY: the argument is the caller's.
    try_acquire((Kind::Spinlock, lock, caller), || unsafe { TRYLOCK.get()(lock) }, || true)
}

#[cfg_attr(preloaded, unsafe(no_mangle))]
unsafe extern "C" fn pthread_spin_unlock(lock: u64) -> c_int {
    if let Some(recorded) = Recorded::get()
        && recorded.releases(Kind::Spinlock, lock, true).is_none()
    {
        recorded.releases_unlisted(lock, true);
    }
    // SAFETY: the argument is the caller's.
    unsafe { UNLOCK.get()(lock) }
}
