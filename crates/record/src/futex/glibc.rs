//! Recognizes glibc's synchronization objects, as 64-bit programs have them since glibc 2.25.
//!
//! Each type sleeps with a command and a value of its own, and has fields that must agree with
//! those. The fields are named as in glibc's headers, and given by their distance from the futex.

use std::array;

use proftally_capture::{LockKind, TaskId};

use super::descriptor::DESCRIPTOR_MARK;
use super::owner::RecordedOwner;
use super::{Command, Request};
use crate::outside::kernel;

const BEFORE: usize = 48;
const AFTER: usize = 48;
/// No count of threads is larger, since that is the most ids that Linux has.
const MOST_THREADS: u32 = 1 << 22;
/// How objects that processes share are marked, where it is not by a 1.
const SHARED: u32 = 128;

/// The bytes around a futex. Those on a page that is not mapped are zeros.
pub(super) struct Surroundings([u8; BEFORE + AFTER]);

impl Surroundings {
    pub(super) fn read(task: TaskId, futex: u64) -> Option<Self> {
        let mut bytes = [0; BEFORE + AFTER];
        if kernel::read_memory(task, futex.saturating_sub(BEFORE as u64), &mut bytes).len() > BEFORE
        {
            return Some(Self(bytes));
        }
        // The object may lie at the start of a mapping.
        let start = BEFORE.saturating_sub((futex % 4096) as usize);
        let first = futex - (BEFORE - start) as u64;
        let length = kernel::read_memory(task, first, &mut bytes[start..]).len();
        (start + length > BEFORE).then_some(Self(bytes))
    }

    pub(super) fn word(&self, offset: isize) -> u32 {
        u32::from_ne_bytes(self.bytes(offset))
    }

    pub(super) fn long(&self, offset: isize) -> u64 {
        u64::from_ne_bytes(self.bytes(offset))
    }

    fn bytes<const N: usize>(&self, offset: isize) -> [u8; N] {
        array::from_fn(|index| self.0[BEFORE.wrapping_add_signed(offset) + index])
    }
}

pub(super) struct Object {
    pub(super) kind: LockKind,
    pub(super) address: u64,
    pub(super) owner: Option<RecordedOwner>,
}

impl Object {
    /// An object without an owner, which starts `offset` bytes from the futex.
    fn new(kind: LockKind, request: Request, offset: isize) -> Self {
        Self { kind, address: request.address.wrapping_add_signed(offset as i64), owner: None }
    }
}

pub(super) fn identify(request: Request, bytes: &Surroundings) -> Option<Object> {
    if let Some(object) = join(request, bytes).or_else(|| mutex(request, bytes)) {
        return Some(object);
    }
    if request.command == Command::Wait
        && let Some(object) = barrier(request, bytes).or_else(|| low_level_lock(request))
    {
        return Some(object);
    }
    rwlock(request, bytes)
        .or_else(|| condition_variable(request, bytes))
        .or_else(|| semaphore(request, bytes))
}

/// A join sleeps on the id in the other thread's descriptor, which the kernel clears at its end.
fn join(request: Request, bytes: &Surroundings) -> Option<Object> {
    let (distance, mark) = DESCRIPTOR_MARK;
    if !request.is_shared || bytes.long(distance as isize) != mark {
        return None;
    }
    let owner = RecordedOwner::with_id(request.value, false)?;
    Some(Object { kind: LockKind::Join, address: 0, owner: Some(owner) })
}

/// `pthread_mutex_t`.
struct Mutex {
    lock: u32,
    count: u32,
    owner: u32,
    nusers: u32,
    kind: u32,
    is_in_a_list: bool,
}

impl Mutex {
    const TYPE: u32 = 3;
    const RECURSIVE: u32 = 1;
    const ROBUST: u32 = 16;
    const PRIO_INHERIT: u32 = 32;
    const PRIO_PROTECT: u32 = 64;
    const ELISION: u32 = 256 | 512;
    /// A mutex with a priority ceiling keeps that above these bits of its futex.
    const BELOW_CEILING: u32 = (1 << 19) - 1;

    /// `None` if `kind` holds what no mutex has.
    fn of(bytes: &Surroundings) -> Option<Self> {
        let [lock, count, owner, nusers, kind] = [0, 4, 8, 12, 16].map(|at| bytes.word(at));
        let protocols = Self::ROBUST | Self::PRIO_INHERIT | Self::PRIO_PROTECT;
        let is_in_a_list = bytes.long(24) != 0 || bytes.long(32) != 0;
        (kind & !(Self::TYPE | protocols | SHARED | Self::ELISION) == 0).then_some(Self {
            lock,
            count,
            owner,
            nusers,
            kind,
            is_in_a_list,
        })
    }

    fn has(&self, flag: u32) -> bool {
        self.kind & flag != 0
    }
}

/// A mutex that is held. Between two holders it is only a [`low_level_lock`].
fn mutex(request: Request, bytes: &Surroundings) -> Option<Object> {
    let mutex = Mutex::of(bytes).filter(|_| request.address.is_multiple_of(8))?;
    let mut object = Object::new(LockKind::Mutex, request, 0);
    // glibc marks every robust mutex as shared, since the kernel wakes its waiters that way.
    if mutex.has(SHARED) != request.is_shared || mutex.has(Mutex::PRIO_INHERIT) {
        return None;
    }
    if mutex.has(Mutex::ROBUST) {
        object.owner = RecordedOwner::in_futex(mutex.lock, true);
        return (request.value & libc::FUTEX_WAITERS != 0).then_some(object);
    }
    let has_ceiling = mutex.has(Mutex::PRIO_PROTECT);
    let state = if has_ceiling { request.value & Mutex::BELOW_CEILING } else { request.value };
    let is_counted = has_ceiling || mutex.kind & Mutex::TYPE == Mutex::RECURSIVE;
    let is_held = mutex.lock != 0
        && (1..MOST_THREADS).contains(&mutex.nusers)
        && (mutex.count != 0) == is_counted;
    if state != 2 || !is_held || mutex.is_in_a_list {
        return None;
    }
    object.owner = Some(RecordedOwner::with_id(mutex.owner, request.is_shared)?);
    Some(object)
}

/// The lock within a mutex, a stream or an arena is 2 while a thread waits.
fn low_level_lock(request: Request) -> Option<Object> {
    (request.value == 2 && !request.has_timeout).then(|| Object::new(LockKind::Mutex, request, 0))
}

/// `pthread_barrier_t`, whose futex is `current_round`.
fn barrier(request: Request, bytes: &Surroundings) -> Option<Object> {
    let [entered, count, shared, left] = [-4, 4, 8, 12].map(|at| bytes.word(at));
    let is_barrier = request.address % 8 == 4
        && (2..MOST_THREADS).contains(&count)
        && request.value.is_multiple_of(count)
        && entered > request.value
        && left <= entered
        && shared == if request.is_shared { SHARED } else { 0 };
    is_barrier.then(|| Object::new(LockKind::Barrier, request, -4))
}

/// `pthread_rwlock_t`. It records its writer, but only counts its readers.
fn rwlock(request: Request, bytes: &Surroundings) -> Option<Object> {
    const WRITE_PHASE: u32 = 1;
    const WRITE_LOCKED: u32 = 2;
    const READERS_WAITING: u32 = 4;
    let start = match (request.address % 8, request.value) {
        // `writers_futex`, `wrphase_futex` and `readers`.
        (4, 3) => -12,
        (0, 2 | 3) => -8,
        (0, readers) if readers & READERS_WAITING != 0 => 0,
        _ => return None,
    };
    let [readers, wrphase_futex, writers_futex, cur_writer, shared] =
        [0, 8, 12, 24, 28].map(|at| bytes.word(start + at));
    let is_rwlock = readers & WRITE_LOCKED != 0
        && readers >> 3 < MOST_THREADS
        && wrphase_futex <= 3
        && matches!(writers_futex, 1 | 3)
        && cur_writer < MOST_THREADS
        && shared == u32::from(request.is_shared)
        && [16, 32, 40].iter().all(|padding| bytes.long(start + padding) == 0);
    let mut object = Object::new(LockKind::RwLock, request, start);
    if readers & WRITE_PHASE != 0 {
        object.owner = RecordedOwner::with_id(cur_writer, request.is_shared);
    }
    is_rwlock.then_some(object)
}

/// `pthread_cond_t`, whose futex is one of the two `g_signals`.
fn condition_variable(request: Request, bytes: &Surroundings) -> Option<Object> {
    let group = (request.address % 8) as isize;
    let wrefs = bytes.word(-group - 4);
    let waiters = wrefs >> 3;
    if !(1..MOST_THREADS).contains(&waiters) || wrefs & 1 != u32::from(request.is_shared) {
        return None;
    }
    // glibc 2.41 dropped `g_refs`, which moved the futexes 8 bytes nearer to the start.
    let has_g_refs = request.value == 0 && (1..=waiters).contains(&(bytes.word(-24) >> 1));
    if !has_g_refs && semaphore(request, bytes).is_some() {
        return None;
    }
    let (start, g1_start) = match has_g_refs {
        true => (-group - 40, bytes.long(-group - 32) >> 1),
        false => (-group - 32, bytes.long(-group - 24)),
    };
    let wseq = bytes.long(start) >> 1;
    // The waiters that came since the older group began, which includes this one.
    let recent = wseq.checked_sub(g1_start)?;
    (1..1 << 31).contains(&recent).then(|| Object::new(LockKind::CondVar, request, start))
}

/// `sem_t`, whose futex is its value.
fn semaphore(request: Request, bytes: &Surroundings) -> Option<Object> {
    let is_semaphore = request.address.is_multiple_of(8)
        && request.value == 0
        && request.command == Command::WaitBitset
        && (1..MOST_THREADS).contains(&bytes.word(4))
        && bytes.word(8) == if request.is_shared { SHARED } else { 0 };
    is_semaphore.then(|| Object::new(LockKind::Semaphore, request, 0))
}
