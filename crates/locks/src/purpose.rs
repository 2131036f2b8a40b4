//! Tells what a wait is for, from the functions that made it.
//!
//! A bare futex can be anything, and runtimes build their own locks from condition variables.

use proftally_capture::LockKind::{self, Barrier, CondVar, Futex, Join, Mutex, RwLock, Semaphore};
use proftally_profile::{Location, Profile, Stack};

/// What the frames say of a wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Purpose {
    pub(crate) kind: LockKind,
    pub(crate) object: Identity,
}

/// What the address of a wait stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Identity {
    /// The object itself.
    Address,
    /// Only the place where the thread sleeps, whatever it waits for.
    ParkingAddress,
    /// An object that people know by this name.
    Known(&'static str),
}

/// Parts of the names of functions or their files, in glibc, Rust's std, parking_lot, GLib, the
/// C++ libraries and Go. An inlined function may have only a short name.
const PATTERNS: &[(&str, LockKind)] = &[
    ("__lll_lock_wait", Mutex),
    ("pthread_mutex_", Mutex),
    ("sync::mutex::", Mutex),
    ("/sync/mutex/", Mutex),
    ("sync::once::", Mutex),
    ("::raw_mutex::", Mutex),
    ("::word_lock::", Mutex),
    ("g_mutex_lock", Mutex),
    ("g_bit_lock", Mutex),
    ("__cxa_guard_acquire", Mutex),
    ("gomp_mutex_lock", Mutex),
    ("GOMP_critical_", Mutex),
    ("pthread_rwlock_", RwLock),
    ("sync::rwlock::", RwLock),
    ("/sync/rwlock/", RwLock),
    ("::raw_rwlock::", RwLock),
    ("pthread_cond_", CondVar),
    ("::condvar::", CondVar),
    ("/sync/condvar/", CondVar),
    ("sync::mpmc::", CondVar),
    ("crossbeam_channel::", CondVar),
    ("g_cond_wait", CondVar),
    ("__atomic_futex_unsigned", CondVar),
    ("pthread_barrier_", Barrier),
    ("gomp_barrier_wait", Barrier),
    ("gomp_team_barrier_wait", Barrier),
    ("sem_wait", Semaphore),
    ("sem_timedwait", Semaphore),
    ("sem_clockwait", Semaphore),
    ("std::__atomic_semaphore", Semaphore),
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

/// These are built on a condition variable, or on parking.
const OUTER_PATTERNS: &[(&str, LockKind)] = &[
    ("sync::barrier::", Barrier),
    ("std::barrier<", Barrier),
    ("std::__tree_barrier<", Barrier),
    ("std::latch::", Barrier),
];

/// Code that sleeps on an address of the thread's own, or on one that many objects share.
const PARKING_PATTERNS: &[&str] =
    &["thread_parking", "thread::park", "Thread::park", "Thread>::park", "parking_lot"];

pub(crate) const GIL: Identity = Identity::Known("GIL");

/// Locks of CPython and the JVM that are made of a condition variable and its mutex.
const RUNTIME_LOCKS: &[(&str, Identity)] = &[
    ("take_gil", GIL),
    // A stripped interpreter still exports these callers of `take_gil`.
    ("PyEval_RestoreThread", GIL),
    ("PyEval_AcquireThread", GIL),
    ("ObjectMonitor::EnterI", Identity::Known("Java monitors")),
    ("ObjectMonitor::enter", Identity::Known("Java monitors")),
];

/// Only the frames nearest to the system call say what it waits for.
const FRAMES_SEARCHED: usize = 12;

/// The purpose of a wait that was recorded as `kind`, if the frames say more than that.
pub(crate) fn from_stack(profile: &Profile, stack: Stack, kind: LockKind) -> Option<Purpose> {
    let nearest = profile.locations(stack).filter(|it| !it.is_kernel()).take(FRAMES_SEARCHED);
    let frames = nearest.clone().flat_map(|location| &location.frames);
    let names: Vec<&str> =
        frames.flat_map(|it| [&*it.function, it.file.as_deref().unwrap_or_default()]).collect();
    let own = match kind {
        Futex => in_stripped_glib(profile, nearest).or_else(|| of_futex(&names)),
        _ => None,
    };
    if matches!(own.map_or(kind, |own| own.kind), CondVar | Mutex)
        && let Some(object) = first_match(&names, RUNTIME_LOCKS)
    {
        return Some(Purpose { kind: Mutex, object });
    }
    own
}

/// The purpose of a wait of this `kind` within a static variable, if its name says more.
pub(crate) fn from_variable(name: &str, kind: LockKind) -> Option<Purpose> {
    if name.contains("__waiter_pool") {
        // The table in which libstdc++ sleeps for objects that are no futex themselves.
        Some(Purpose { kind, object: Identity::ParkingAddress })
    } else if name == "_PyRuntime" && matches!(kind, CondVar | Mutex) {
        // CPython exports this structure. Its only locks of these kinds make up the GIL.
        Some(Purpose { kind: Mutex, object: GIL })
    } else {
        None
    }
}

/// The innermost match decides, unless it is of something that others are built on.
fn of_futex(names: &[&str]) -> Option<Purpose> {
    let is_known = |name: &&str| PATTERNS.iter().any(|(pattern, _)| name.contains(pattern));
    let inner = names.iter().position(is_known).map_or(names, |at| &names[..=at]);
    let is_parked =
        inner.iter().any(|name| PARKING_PATTERNS.iter().any(|pattern| name.contains(pattern)));
    let kind = match first_match(inner, PATTERNS) {
        None | Some(CondVar) => first_match(names, OUTER_PATTERNS),
        kind => kind,
    };
    let is_scope = || names.iter().any(|name| name.contains("thread::scoped::scope"));
    let parked = || is_parked.then(|| if is_scope() { Join } else { CondVar });
    let kind = kind.or(first_match(inner, PATTERNS)).or_else(parked)?;
    Some(Purpose {
        kind,
        object: if is_parked { Identity::ParkingAddress } else { Identity::Address },
    })
}

/// All of GLib's functions that sleep on a futex are exported, except the one for `GMutex`.
fn in_stripped_glib<'a>(
    profile: &Profile,
    mut locations: impl Iterator<Item = &'a Location>,
) -> Option<Purpose> {
    let caller =
        locations.find(|it| it.frames.iter().all(|frame| &*frame.function != "syscall"))?;
    (caller.frames.is_empty() && profile.image(caller)?.path.contains("/libglib-2.0."))
        .then_some(Purpose { kind: Mutex, object: Identity::Address })
}

fn first_match<T: Copy>(names: &[&str], patterns: &[(&str, T)]) -> Option<T> {
    names
        .iter()
        .find_map(|name| Some(patterns.iter().find(|(pattern, _)| name.contains(pattern))?.1))
}
