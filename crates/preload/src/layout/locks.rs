//! The lock recorder's records. Times are nanoseconds on `CLOCK_MONOTONIC`.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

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
    /// The [`bucket`] of each wait, or [`Key::HOLDS`].
    pub bucket: u64,
}

impl Key {
    /// In place of a bucket, in a row of holds.
    pub const HOLDS: u64 = u64::MAX;
}

/// A duration cut to its six highest bits, which makes 32 buckets to a doubling.
pub fn bucket(nanoseconds: u64) -> u64 {
    let shift = nanoseconds.max(32).ilog2() - 5;
    nanoseconds >> shift << shift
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
    /// The writer's note of the slot that this belongs to.
    pub slot: AtomicU64,
    /// The writer's link to the process's previous one.
    pub previous: AtomicU64,
}

impl Activity {
    /// Its hold on the lock at `address`.
    #[inline(always)]
    pub fn hold_on(&self, address: u64) -> Option<&Held> {
        self.held.iter().find(|held| held.address.load(Relaxed) == address)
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
    pub stack: AtomicU64,
    /// When it was taken, if holds are measured. A read-write lock has it in any case, or 0 if
    /// nobody waited then.
    pub since: AtomicU64,
}

impl Held {
    /// Fills a free place.
    #[inline(always)]
    pub fn set(&self, address: u64, holder: Holder) {
        self.address.store(address, Relaxed);
        self.caller.store(holder.caller, Relaxed);
        self.stack.store(holder.stack.0, Relaxed);
    }

    /// Where it was taken.
    #[inline(always)]
    pub fn holder(&self) -> Holder {
        Holder { caller: self.caller.load(Relaxed), stack: Id(self.stack.load(Relaxed)) }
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

// SAFETY: it and its key are `repr(C)` and hold only numbers, the changing ones atomic.
unsafe impl Tally for Durations {
    const TAG: u32 = 32;
    type Key = Key;
}

records!(Object = 33, Span = 34, Activity = 35, Life = 36, OpenMp = 37, TooManyHolds = 38);
