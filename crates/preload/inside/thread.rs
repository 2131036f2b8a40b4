//! A thread's tables: what a recorder counts in.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU64};

use crate::index::{self, Index};
use crate::layout::{self, Entry, Id, Record, Row, Tally};
use crate::session::Process;
use crate::slot::Slot;
use crate::stacks::Stacks;
use crate::walk::Registers;
use crate::writer::Writer;
use crate::{names, session, slot, sys};

/// Counts one event, if the recording window is open. If `work` finds no room, the event is
/// reported as lost.
#[inline(always)]
pub fn count<R>(work: impl FnOnce(&mut Thread) -> Option<R>) -> Option<R> {
    if !session::is_recording() {
        return None;
    }
    let slot = slot::current();
    let result = slot.and_then(|slot| slot.enter(work));
    // If a signal handler has forked meanwhile, the event is the parent's, which counts it.
    if result.is_none() && !slot::is_unrecorded() && !slot.is_some_and(Slot::is_wiped) {
        session::lose(1);
    }
    result
}

/// Adds to a value that only this thread and its signal handlers write, without a lock's cost.
#[inline(always)]
pub fn add(value: &AtomicU64, amount: u64) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: it is an aligned store to an atomic, and a signal cannot split one instruction.
    unsafe {
        core::arch::asm!("add [{}], {}", in(reg) value.as_ptr(), in(reg) amount, options(nostack));
    }
    #[cfg(not(target_arch = "x86_64"))]
    value.fetch_add(amount, Relaxed);
}

/// All zeros is one that no thread has used. Every `None` from it means that there is no room.
/// It has pages of its own, which a fork does not wipe with the rest of its slot.
#[repr(C, align(4096))]
pub struct Thread {
    id: Id,
    rows: Index,
    writer: Writer,
    stacks: Stacks,
}

impl Thread {
    /// The id of its [`layout::Thread`].
    pub fn id(&self) -> Id {
        self.id
    }

    /// This thread's row for `key`. It stays where it is for the life of the process.
    #[inline(always)]
    pub fn row<T: Tally>(&mut self, key: T::Key) -> Option<&'static Entry<Row<T>>> {
        let hash = index::hash(key);
        self.rows.find(hash, |row: &Entry<Row<T>>| row.key == key).or_else(|| self.add_row(key))
    }

    /// The id of the stack at `start`, without this library's frames; none if stacks are off.
    ///
    /// # Safety
    /// `start` must describe a frame of this thread that has not returned.
    #[inline(always)]
    pub unsafe fn stack(&mut self, start: &Registers) -> Option<Id> {
        match session::header()?.depth {
            0 => Some(Id::NONE),
            // SAFETY: the caller's promise.
            depth => unsafe { self.stacks.walk(start, depth as usize, &mut self.writer) },
        }
    }

    /// The id of the caller's stack, from the first return address outside this library.
    #[inline(always)]
    pub fn stack_here(&mut self) -> Option<Id> {
        // SAFETY: the frame is that of the function which this is inlined into.
        unsafe { self.stack(&Registers::here()) }
    }

    /// The id of the [`layout::Module`] that holds code or data at `address`; none if none does.
    ///
    /// # Safety
    /// It must stay loaded during the call.
    pub unsafe fn module(&mut self, address: u64) -> Option<Id> {
        // SAFETY: the caller's promise.
        unsafe { self.stacks.module_at(address, &mut self.writer) }
    }

    /// Publishes a record with its parts. It stays where it is for the life of the process.
    pub fn append<T: Record>(&mut self, record: T, parts: &[&[u8]]) -> Option<&'static Entry<T>> {
        self.writer.append(record, parts)
    }

    #[cold]
    #[inline(never)]
    fn add_row<T: Tally>(&mut self, key: T::Key) -> Option<&'static Entry<Row<T>>> {
        let thread = Some(self.id).filter(|&id| id != Id::NONE)?;
        self.rows.reserve()?;
        let row = self.append(Row { thread, key, values: T::default() }, &[])?;
        self.rows.insert(index::hash(key), row);
        Some(row)
    }

    /// Passes to another thread. Stacks and modules are the process's, and stay known.
    pub fn begin(&mut self, record: Option<&Entry<layout::Thread>>) {
        self.id = record.map_or(Id::NONE, Entry::id);
        self.rows.clear();
        self.stacks.change_thread();
    }

    /// Publishes the calling thread's record, and its process's if that is still missing.
    pub fn describe(&mut self, process: &Process) -> Option<&'static Entry<layout::Thread>> {
        // Unlike the process's state, a static outlives a fork.
        static IS_NEW_PROGRAM: AtomicBool = AtomicBool::new(true);
        if !process.is_described.load(Relaxed) {
            let (pid, is_new_program) = (sys::pid() as u64, IS_NEW_PROGRAM.load(Relaxed).into());
            let record = layout::Process { pid, is_new_program, name: names::current() };
            let path = session::read_link(c"/proc/self/exe", self.stacks.path_buffer());
            self.writer.append(record, &[path.unwrap_or_default()])?;
            process.is_described.store(true, Relaxed);
            IS_NEW_PROGRAM.store(false, Relaxed);
        }
        let (tid, name) = (sys::tid() as u64, names::current());
        self.append(layout::Thread { tid, name, has_ended: 0.into() }, &[])
    }
}
