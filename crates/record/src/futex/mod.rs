//! Tells what a thread that sleeps on a futex waits for, by looking at it from outside.
//!
//! The arguments of the call and the bytes around the futex are all that a stripped program
//! shows. Any program can have bytes that look like one of glibc's locks, so they are read as one
//! only if the code that waits can be glibc's.

mod caller;
#[allow(unsafe_code)]
pub(crate) mod descriptor;
mod glibc;
pub(crate) mod owner;
mod stdio;

use std::sync::Arc;

use foldhash::HashMap;
use proftally_capture::{Label, LockKind, StackId, TaskId};

use crate::outside::procfs::Call;
use caller::Caller;
use glibc::Surroundings;
use owner::RecordedOwner;

/// A process's caches start again at this size, so that a long run does not grow.
const MOST_CACHED: usize = 4096;

/// What a sleeping thread waits for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Wait {
    pub(crate) kind: LockKind,
    /// The start of the object, which can lie before its futex. A join has 0.
    pub(crate) address: u64,
    /// A name that no variable or stack would give it.
    pub(crate) name: Option<Arc<str>>,
    /// Who held it, or was being joined, when it was looked at.
    pub(crate) owner: Option<RecordedOwner>,
    /// The kind and the owner come from the layout of one of glibc's types.
    pub(crate) is_by_layout: bool,
    pub(crate) has_timeout: bool,
    /// Another process may end the wait.
    pub(crate) is_shared: bool,
    pub(crate) is_openmp: bool,
}

impl Wait {
    pub(crate) fn is_join(&self) -> bool {
        self.kind == LockKind::Join
    }

    /// The labels that say what is waited for. `born` is the stack that names an object which is
    /// in no variable.
    pub(crate) fn labels(&self, pid: i32, born: Option<StackId>) -> Vec<Label<'_>> {
        let mut labels = vec![Label::Kind(self.kind)];
        match &self.name {
            Some(name) => labels.extend([
                Label::Text(b"object", name.as_bytes()),
                Label::Text(b"object_site", name.as_bytes()),
            ]),
            None => labels.push(Label::Object { pid, address: self.address, generation: 0, born }),
        }
        if self.is_by_layout {
            labels.push(Label::Number(b"by_layout", 1, b""));
        }
        labels
    }
}

/// The arguments of a `futex` call that sleeps.
#[derive(Clone, Copy, Debug)]
struct Request {
    address: u64,
    command: Command,
    /// What the futex held when the thread went to sleep.
    value: u32,
    is_shared: bool,
    has_timeout: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Command {
    Wait,
    WaitBitset,
    LockPi,
}

impl Request {
    fn of(call: &Call) -> Option<Self> {
        const LOCK_PI2: i32 = 13;
        let [address, operation, value, timeout, ..] = call.arguments;
        let operation = operation as i32;
        let command = match operation & libc::FUTEX_CMD_MASK {
            libc::FUTEX_WAIT | libc::FUTEX_WAIT_REQUEUE_PI => Command::Wait,
            libc::FUTEX_WAIT_BITSET => Command::WaitBitset,
            libc::FUTEX_LOCK_PI | LOCK_PI2 => Command::LockPi,
            _ => return None,
        };
        let is_shared = operation & libc::FUTEX_PRIVATE_FLAG == 0;
        Some(Self { address, command, value: value as u32, is_shared, has_timeout: timeout != 0 })
    }
}

/// Identifies futex waits, and remembers what does not change from one to the next.
#[derive(Default)]
pub(crate) struct Futexes {
    processes: HashMap<i32, Known>,
}

#[derive(Default)]
struct Known {
    /// By the address after the system call.
    callers: HashMap<u64, Caller>,
    /// The stream that a lock belongs to, if any, by the lock's address.
    streams: HashMap<u64, Option<u64>>,
    /// The object that was last found, by the futex and the address after the system call.
    objects: HashMap<(u64, u64), (LockKind, u64)>,
}

impl Futexes {
    /// `call` is a `futex` call. `None` if it is none that waits. In a 32-bit thread, which
    /// `is_narrow`, glibc's types have layouts that are not known here.
    pub(crate) fn identify(&mut self, task: TaskId, call: &Call, is_narrow: bool) -> Option<Wait> {
        let request = Request::of(call)?;
        let known = self.processes.entry(task.pid).or_default();
        if known.callers.len().max(known.streams.len()).max(known.objects.len()) >= MOST_CACHED {
            *known = Known::default();
        }
        let code = call.instruction_pointer;
        let find = || if is_narrow { Caller::Other } else { Caller::at(task, code) };
        let caller = *known.callers.entry(code).or_insert_with(find);
        let mut wait = Wait {
            kind: LockKind::Futex,
            address: request.address,
            name: None,
            owner: None,
            is_by_layout: false,
            has_timeout: request.has_timeout,
            is_shared: request.is_shared,
            is_openmp: caller == Caller::Libgomp,
        };
        if request.command == Command::LockPi {
            // The kernel itself demands that the futex holds the id of its owner.
            wait.kind = LockKind::Mutex;
            wait.owner = Surroundings::read(task, request.address)
                .and_then(|bytes| RecordedOwner::in_futex(bytes.word(0), request.is_shared));
        } else if caller == Caller::Libgomp {
            // Its locks are -1 while a thread waits, and its barriers count generations.
            wait.kind = if request.value == u32::MAX { LockKind::Mutex } else { LockKind::Barrier };
        } else if caller == Caller::MaybeGlibc {
            known.identify_in_glibc(task, call, request, &mut wait);
        }
        Some(wait)
    }

    /// Call it when a process ends or runs another program.
    pub(crate) fn forget(&mut self, pid: i32) {
        self.processes.remove(&pid);
    }
}

impl Known {
    fn identify_in_glibc(&mut self, task: TaskId, call: &Call, request: Request, wait: &mut Wait) {
        let bytes = Surroundings::read(task, request.address);
        let object = bytes.as_ref().and_then(|bytes| glibc::identify(request, bytes));
        let key = (request.address, call.instruction_pointer);
        let Some(object) = object else {
            // An object that the thread has left meanwhile no longer shows a waiter.
            if let Some(&(kind, address)) = self.objects.get(&key) {
                (wait.kind, wait.address, wait.is_by_layout) = (kind, address, true);
            }
            return;
        };
        self.objects.insert(key, (object.kind, object.address));
        (wait.kind, wait.address, wait.owner) = (object.kind, object.address, object.owner);
        wait.is_by_layout = true;
        if object.kind == LockKind::Mutex && object.owner.is_none() {
            let find = || stdio::stream_with_lock(task, object.address);
            if let Some(stream) = *self.streams.entry(object.address).or_insert_with(find)
                && let Some(name) = stdio::name_of_lock(task, stream, object.address)
            {
                wait.name = Some(name.into());
                wait.owner = bytes.and_then(|bytes| stdio::owner(task, &bytes));
            }
        }
    }
}
