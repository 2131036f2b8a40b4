//! The lock recorder's records. Times are nanoseconds on `CLOCK_MONOTONIC`.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU64, compiler_fence, fence};

use super::{Id, Record, Tally};

/// The option that keeps each wait as a [`Span`], instead of adding it to [`Durations`].
pub const KEEPS_TIMES: usize = 0;
/// The option that measures holds too.
pub const MEASURES_HOLDS: usize = 1;

/// The most [`Object`]s outside static memory in one process. Later ones fold by their birth.
pub const MAX_OBJECTS: u64 = 4096;

/// The most locks that are followed while one thread holds them all.
pub const MAX_HELD: usize = 32;

/// What a thread can wait on. Records hold its number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Kind {
    Mutex,
    RwLock,
    CondVar,
    Barrier,
    Semaphore,
    Spinlock,
    Join,
    Futex,
}

/// One lock or other thing to wait on, for as long as it has its address.
#[derive(Debug)]
#[repr(C)]
pub struct Object {
    /// Its run-time address.
    pub address: u64,
    /// Counts up within a process.
    pub number: u64,
    /// The stack that created or first used it, or none.
    pub born: Id,
    /// The module that it lies in, or none.
    pub module: Id,
}

/// Where a lock was taken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct Holder {
    /// The return address of the call that took it, or 0.
    pub caller: u64,
    /// The module that held `caller` then. It is none if `stack` is that call's.
    pub module: Id,
    /// That call's stack, or else the stack that released the lock, or none.
    pub stack: Id,
}

/// What the waits or holds of a row have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct Key {
    /// A [`Kind`].
    pub kind: u64,
    /// The [`Object`]; or, for all the objects born at one place, that stack or none.
    pub object: Id,
    /// Where the thread waited, or took the lock.
    pub stack: Id,
    /// Who held the lock meanwhile.
    pub holder: Holder,
    /// The number of each wait's [bucket](super::wait_bucket), or [`Key::HOLDS`].
    pub bucket: u64,
}

impl Key {
    /// In place of a bucket, in a row of holds.
    pub const HOLDS: u64 = u64::MAX;
}

/// Finished waits or holds.
#[derive(Debug, Default)]
#[repr(C)]
pub struct Durations {
    /// How many there were.
    pub count: AtomicU64,
    /// Their sum.
    pub total: AtomicU64,
    /// The longest.
    pub longest: AtomicU64,
    /// When the latest began.
    pub latest_start: AtomicU64,
}

/// One finished wait.
#[derive(Debug)]
#[repr(C)]
pub struct Span {
    /// Who waited.
    pub thread: Id,
    /// For what.
    pub key: Key,
    /// From when.
    pub start: u64,
    /// For how long.
    pub length: u64,
}

/// What a thread waits for and holds at this moment. It passes to a later thread.
#[derive(Debug, Default)]
#[repr(C)]
pub struct Activity {
    /// The id of the thread.
    pub thread: AtomicU64,
    /// Its `pthread_t`, which is the address of a wait to join it.
    pub handle: AtomicU64,
    /// Its wait.
    pub wait: Wait,
    /// Its locks, in no order.
    pub held: [Held; MAX_HELD],
    /// The writer's cache of the modules from which the thread has taken locks.
    pub modules: [CachedModule; 16],
    /// Counts up from 0 within a process.
    pub number: AtomicU64,
    /// The address of the writer's state for the thread, which passes on with it.
    pub thread_state: AtomicU64,
    /// The writer's link to the process's previous one.
    pub previous: AtomicU64,
}

impl Activity {
    /// Its hold on the lock at `address`.
    #[inline(always)]
    pub fn hold_on(&self, address: u64) -> Option<&Held> {
        self.held.iter().find(|held| held.address.load(Relaxed) == address)
    }

    /// Where it took the lock at `address`, if it holds that. Any thread or process may ask.
    pub fn holder_of(&self, address: u64) -> Option<Holder> {
        self.hold_on(address)?.holder_of(address)
    }
}

/// The addresses of a module.
#[derive(Debug, Default)]
#[repr(C)]
pub struct CachedModule {
    /// The first.
    pub start: AtomicU64,
    /// How many there are; 0 in a free entry.
    pub length: AtomicU64,
    /// The module, or none for generated code.
    pub id: AtomicU64,
}

impl CachedModule {
    /// Whether `address` is one of them.
    #[inline(always)]
    pub fn holds(&self, address: u64) -> bool {
        address.wrapping_sub(self.start.load(Relaxed)) < self.length.load(Relaxed)
    }
}

/// A wait in progress.
#[derive(Debug, Default)]
#[repr(C)]
pub struct Wait {
    /// When it began; 0 while there is none.
    pub start: AtomicU64,
    /// The address that is waited on.
    pub address: AtomicU64,
    /// As in [`Key`].
    pub kind: AtomicU64,
    /// As in [`Key`].
    pub object: AtomicU64,
    /// As in [`Key`].
    pub stack: AtomicU64,
    /// The mutex that it must take again after a condition variable; else 0.
    pub mutex: AtomicU64,
    /// That mutex's [`Object`], or the stack that made or used it if it has none yet.
    pub mutex_object: AtomicU64,
    /// When that condition variable was signalled, or when the wait times out.
    pub woken: AtomicU64,
    /// 1 if it is a wait for a lock or a thread that will give up.
    pub has_timeout: AtomicU64,
}

impl Wait {
    /// Its key, with no holder and no bucket.
    pub fn key(&self) -> Key {
        let (object, stack) = (Id(self.object.load(Relaxed)), Id(self.stack.load(Relaxed)));
        Key { kind: self.kind.load(Relaxed), object, stack, holder: Holder::default(), bucket: 0 }
    }
}

/// A lock that a thread holds.
#[derive(Debug, Default)]
#[repr(C)]
pub struct Held {
    /// The lock's address; 0 in a free place.
    pub address: AtomicU64,
    /// As in [`Holder`].
    pub caller: AtomicU64,
    /// As in [`Holder`].
    pub module: AtomicU64,
    /// As in [`Holder`].
    pub stack: AtomicU64,
    /// When it was taken, if holds are measured. A read-write lock has it in any case, or 0 if
    /// nobody waited then.
    pub since: AtomicU64,
}

impl Held {
    /// Stands for the address while a place is filled, so that a signal handler takes another.
    const RESERVED: u64 = 1;

    /// Fills a free place. The address comes last, so whoever finds it finds its holder too.
    #[inline(always)]
    pub fn set(&self, address: u64, holder: Holder) {
        self.reserve(holder);
        self.publish(address);
    }

    /// The first half of [`Held::set`].
    #[inline(always)]
    pub(crate) fn reserve(&self, holder: Holder) {
        self.address.store(Self::RESERVED, Relaxed);
        compiler_fence(Release);
        self.caller.store(holder.caller, Relaxed);
        self.module.store(holder.module.0, Relaxed);
        self.stack.store(holder.stack.0, Relaxed);
    }

    /// The second half. With 0, the place is free again.
    #[inline(always)]
    pub(crate) fn publish(&self, address: u64) {
        self.address.store(address, Release);
    }

    /// Where it was taken, for the thread that holds it.
    #[inline(always)]
    pub fn holder(&self) -> Holder {
        let (module, stack) = (Id(self.module.load(Relaxed)), Id(self.stack.load(Relaxed)));
        Holder { caller: self.caller.load(Relaxed), module, stack }
    }

    /// The same for any other thread, unless the place has gone to another lock meanwhile.
    pub fn holder_of(&self, address: u64) -> Option<Holder> {
        if self.address.load(Acquire) != address {
            return None;
        }
        let holder = self.holder();
        fence(Acquire);
        (self.address.load(Relaxed) == address).then_some(holder)
    }
}

/// The times of a process, which tell when its open waits were cut off.
#[derive(Debug)]
#[repr(C)]
pub struct Life {
    /// When it forked or began this program.
    pub began: u64,
    /// When it exited; 0 if it has not, or was killed.
    pub ended: AtomicU64,
}

/// Says that the program has an OpenMP runtime.
#[derive(Debug)]
#[repr(C)]
pub struct OpenMp;

/// Says that a hold was not measured, because its thread had [`MAX_HELD`] already.
#[derive(Debug)]
#[repr(C)]
pub struct TooManyHolds;

/// Says that a thread waited on a condition variable with a mutex whose retake is not followed.
#[derive(Debug)]
#[repr(C)]
pub struct UnfollowedRetake;

// SAFETY: it and its key are `repr(C)` and hold only numbers, the changing ones atomic.
unsafe impl Tally for Durations {
    const TAG: u32 = 32;
    type Key = Key;
}

records!(Object = 33, Span = 34, Activity = 35, Life = 36, OpenMp = 37, TooManyHolds = 38);
records!(UnfollowedRetake = 39);
