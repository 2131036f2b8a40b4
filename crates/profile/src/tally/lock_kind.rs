//! Tells what a bare futex wait is for, from the functions that made it.

use proftally_capture::LockKind::{self, Barrier, CondVar, Join, Mutex, RwLock, Semaphore};

use crate::Profile;
use crate::stacks::Stack;

/// Parts of function names, in glibc, Rust's std, parking_lot, GLib, libstdc++ and Go.
const SIGNS: &[(&str, LockKind)] = &[
    ("__lll_lock_wait", Mutex),
    ("pthread_mutex_", Mutex),
    ("sync::mutex::", Mutex),
    ("::raw_mutex::", Mutex),
    ("g_mutex_lock", Mutex),
    ("pthread_rwlock_", RwLock),
    ("sync::rwlock::", RwLock),
    ("::raw_rwlock::", RwLock),
    ("pthread_cond_", CondVar),
    ("::condvar::", CondVar),
    ("sync::mpmc::", CondVar),
    ("sync::thread_parking::", CondVar),
    ("g_cond_wait", CondVar),
    ("pthread_barrier_", Barrier),
    ("sync::barrier::", Barrier),
    ("std::barrier<", Barrier),
    ("std::latch::", Barrier),
    ("sem_wait", Semaphore),
    ("sem_timedwait", Semaphore),
    ("sem_clockwait", Semaphore),
    ("std::counting_semaphore<", Semaphore),
    ("pthread_join", Join),
    ("pthread_clockjoin", Join),
    ("sync.(*Mutex).", Mutex),
    ("sync.(*RWMutex).", RwLock),
    ("sync.(*Cond).", CondVar),
    ("runtime.chan", CondVar),
    ("runtime.select", CondVar),
    ("sync.(*WaitGroup).", Join),
];

/// Only the frames nearest to the system call say what it waits for.
const DEEPEST_SIGN: usize = 12;

/// The innermost sign decides, except that a barrier may be built on a condition variable.
pub(super) fn from_stack(profile: &Profile, stack: Stack) -> Option<LockKind> {
    let locations = profile.stacks.locations(stack).map(|it| &profile.locations[it as usize]);
    let in_user_space = locations.filter(|location| location.offset >> 63 == 0);
    let frames = in_user_space.take(DEEPEST_SIGN).flat_map(|location| &location.frames);
    let mut kinds = frames.filter_map(|frame| {
        SIGNS.iter().find(|(sign, _)| frame.function.contains(sign)).map(|&(_, kind)| kind)
    });
    match kinds.next()? {
        CondVar if kinds.any(|kind| kind == Barrier) => Some(Barrier),
        kind => Some(kind),
    }
}
