//! Wraps the calls that create and end locks.
//!
//! C++ and Rust locks have no such calls. That they are gone shows only when their memory is freed.

use core::ffi::c_int;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use super::recorded::Recorded;
use super::shadow;
use crate::layout::locks::Kind;
use crate::runtime::tls;
use crate::walk::Module;

/// Each `init` takes the object and at most two more words, and returns 0 for success.
macro_rules! wrap {
    ($($module:ident: $kind:ident, $init:literal = $next_init:literal,
        $destroy:literal = $next_destroy:literal $(, $version:literal = $next_version:literal)?;
    )*) => {$(
        mod $module {
            use super::*;

            next! {
                static INIT: fn(u64, usize, usize) -> c_int = $next_init $(@ $next_version)?;
                static DESTROY: fn(u64) -> c_int = $next_destroy $(@ $next_version)?;
            }
            export!($init $(@ $version)? => init);
            export!($destroy $(@ $version)? => destroy);

            unsafe extern "C" fn init(object: u64, second: usize, third: usize) -> c_int {
                // SAFETY: the arguments are the caller's.
                created(Kind::$kind, object, unsafe { INIT.get()(object, second, third) })
            }

            unsafe extern "C" fn destroy(object: u64) -> c_int {
                // SAFETY: the argument is the caller's.
                destroyed(object, unsafe { DESTROY.get()(object) })
            }
        }
    )*};
}

wrap! {
    mutex: Mutex, "pthread_mutex_init" = c"pthread_mutex_init",
        "pthread_mutex_destroy" = c"pthread_mutex_destroy";
    rwlock: RwLock, "pthread_rwlock_init" = c"pthread_rwlock_init",
        "pthread_rwlock_destroy" = c"pthread_rwlock_destroy";
    spinlock: Spinlock, "pthread_spin_init" = c"pthread_spin_init",
        "pthread_spin_destroy" = c"pthread_spin_destroy";
    barrier: Barrier, "pthread_barrier_init" = c"pthread_barrier_init",
        "pthread_barrier_destroy" = c"pthread_barrier_destroy";
    cond: CondVar, "pthread_cond_init" = c"pthread_cond_init",
        "pthread_cond_destroy" = c"pthread_cond_destroy", "GLIBC_2.3.2" = c"GLIBC_2.3.2";
    semaphore: Semaphore, "sem_init" = c"sem_init", "sem_destroy" = c"sem_destroy";
    c11_mutex: Mutex, "mtx_init" = c"mtx_init", "mtx_destroy" = c"mtx_destroy";
    c11_cond: CondVar, "cnd_init" = c"cnd_init", "cnd_destroy" = c"cnd_destroy";
}

fn created(kind: Kind, address: u64, result: c_int) -> c_int {
    if result == 0
        && let Some(recorded) = Recorded::get()
    {
        recorded.created(kind, address);
        if let Some(held) = recorded.activity.hold_on(address) {
            held.address.store(0, Relaxed);
        }
    }
    result
}

/// C11's functions return nothing, so their result may be anything. Their `init` has the last word.
fn destroyed(address: u64, result: c_int) -> c_int {
    if result == 0
        && shadow::is_in_use()
        && let Some(cell) = shadow::cell(address)
    {
        cell.store(0, Relaxed);
    }
    result
}

next! {
    static FREE: fn(u64) = c"free";
    static USABLE_SIZE: fn(u64) -> u64 = c"malloc_usable_size";
}

static KNOWS_SIZES: AtomicBool = AtomicBool::new(false);

/// Only the allocator that frees a block can be asked for its size.
pub(crate) fn prepare() {
    let [frees, measures] = [FREE.address(), USABLE_SIZE.address()].map(|function| {
        // SAFETY: a lookup from this library, which stays, makes the module stay too.
        unsafe { Module::containing(function as u64) }.map(|module| module.bias)
    });
    KNOWS_SIZES.store(frees.is_some() && frees == measures, Relaxed);
}

#[cfg_attr(preloaded, unsafe(no_mangle))]
unsafe extern "C" fn free(block: u64) {
    // `dlsym` itself may call this while it looks `free` up.
    if FREE.known().is_none() && tls::is_unrecorded() {
        return;
    }
    // SAFETY: the block is the caller's, and not yet freed.
    unsafe {
        if shadow::is_in_use() && block != 0 && KNOWS_SIZES.load(Relaxed) {
            shadow::clear(block..block.saturating_add(USABLE_SIZE.get()(block)));
        }
        FREE.get()(block)
    }
}
