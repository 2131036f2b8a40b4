//! Finds the thread that a lock names as its owner.

use foldhash::HashMap;
use proftally_capture::TaskId;

use super::descriptor::DESCRIPTOR_MARK;
use crate::outside::kernel;
use crate::outside::procfs::has_ended;
use crate::proc_fields::Fields;

/// What a lock says of its owner.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum RecordedOwner {
    /// A thread's id in the program's own pid namespace. Only a lock that `is_shared` can be
    /// released by another process.
    Id { id: i32, is_shared: bool },
    /// A thread whose id was cleared when it ended.
    Ended,
}

impl RecordedOwner {
    pub(super) fn with_id(id: u32, is_shared: bool) -> Option<Self> {
        const PID_MAX_LIMIT: u32 = 1 << 22;
        (1..PID_MAX_LIMIT).contains(&id).then_some(Self::Id { id: id as i32, is_shared })
    }

    /// The owner of a robust or priority-inheriting futex.
    pub(super) fn in_futex(futex: u32, is_shared: bool) -> Option<Self> {
        Self::with_id(futex & libc::FUTEX_TID_MASK, is_shared)
    }

    /// The thread with this `pthread_t`. Where its id lies depends on the architecture.
    pub(super) fn with_descriptor(task: TaskId, descriptor: u64) -> Option<Self> {
        let (distance, mark) = DESCRIPTOR_MARK;
        let mut buffer = [0; 1024];
        let bytes = kernel::read_memory(task, descriptor, &mut buffer);
        let mut candidates = bytes.windows(distance + 8).step_by(8);
        let from_id = candidates.find(|bytes| bytes[distance..] == mark.to_ne_bytes())?;
        match i32::from_ne_bytes(*from_id.first_chunk()?) {
            ..=0 => Some(Self::Ended),
            id => Self::with_id(id as u32, false),
        }
    }
}

/// A lock's owner, by the ids that this process sees.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Owner {
    Thread(TaskId),
    /// The process has no such thread. It has exited, or stayed behind in a `fork`.
    Gone(Option<i32>),
}

/// The threads of one process, by the ids that they know themselves by.
pub(crate) struct Owners {
    pid: i32,
    /// `None` if the process is in our own pid namespace.
    by_inner_id: Option<HashMap<i32, TaskId>>,
}

impl Owners {
    /// Those of the process that `task` is in.
    pub(crate) fn of(task: TaskId) -> Self {
        let is_nested = ids(task).is_some_and(|ids| ids.len() > 1);
        Self { pid: task.pid, by_inner_id: is_nested.then(HashMap::default) }
    }

    /// `None` if the owner may be in a process that we cannot tell.
    pub(crate) fn find(&mut self, recorded: RecordedOwner) -> Option<Owner> {
        let RecordedOwner::Id { id, is_shared } = recorded else { return Some(Owner::Gone(None)) };
        if let Some(thread) = self.thread(id) {
            return Some(Owner::Thread(thread));
        }
        if !is_shared {
            return Some(Owner::Gone(Some(id)));
        }
        // Processes that share a lock can be in different namespaces, so an id that no process
        // has here proves nothing.
        let pid = Fields::status(id)?.number("Tgid")?;
        let thread = TaskId { pid, tid: id };
        (self.by_inner_id.is_none() && !has_ended(thread)).then_some(Owner::Thread(thread))
    }

    fn thread(&mut self, id: i32) -> Option<TaskId> {
        let Some(known) = &mut self.by_inner_id else {
            return Some(TaskId { pid: self.pid, tid: id }).filter(|&thread| !has_ended(thread));
        };
        if known.get(&id).is_none_or(|&thread| has_ended(thread)) {
            let threads = crate::target::processes::threads(self.pid).into_iter();
            *known = threads.filter_map(|thread| Some((*ids(thread)?.last()?, thread))).collect();
        }
        known.get(&id).copied().filter(|&thread| !has_ended(thread))
    }
}

/// The thread's id in each pid namespace, from ours inwards.
pub(crate) fn ids(thread: TaskId) -> Option<Vec<i32>> {
    Fields::status(thread.tid)?.nested_ids()
}
