//! A thread's tables: what a recorder counts in.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use crate::interpreters::UnknownVersion;
use crate::layout::{self, Entry, Id, Launch, Name, Record, Reusable, Row, Tally};
use crate::runtime::identity::{self, Identity};
use crate::runtime::index::{self, Index};
use crate::runtime::process::Process;
use crate::runtime::stacks::Stacks;
use crate::runtime::writer::{self, Writer};
use crate::runtime::{interpreted, late, pages, shared_memory};
use crate::sys;
use crate::walk::Registers;

/// Unlike the process's state, a static outlives a fork.
pub(super) static LAST_DESCRIBED: AtomicU64 = AtomicU64::new(0);

/// All zeros is one that no thread has used. Every `None` from it means that there is no room.
/// It has pages of its own, which a fork does not wipe with the rest of the thread's state.
#[repr(C, align(4096))]
pub(crate) struct Tables {
    thread: Id,
    record: Option<&'static Entry<layout::Thread>>,
    rows: Index,
    writer: Writer,
    stacks: Stacks,
}

impl Tables {
    /// The id of its [`layout::Thread`].
    pub(crate) fn thread_id(&self) -> Id {
        self.thread
    }

    /// This thread's row for `key`. It stays while the thread runs, or its blocks are live.
    #[inline(always)]
    pub(crate) fn row<T: Tally>(&mut self, key: T::Key) -> Option<&'static Entry<Row<T>>> {
        let hash = index::hash(key);
        self.rows.find(hash, |row: &Entry<Row<T>>| row.key == key).or_else(|| self.add_row(key))
    }

    /// The id of the stack at `start`, without this library's frames; none if stacks are off.
    ///
    /// # Safety
    /// `start` must describe a frame of this thread that has not returned.
    #[inline(always)]
    pub(crate) unsafe fn stack(&mut self, start: &Registers) -> Option<Id> {
        let header = shared_memory::header()?;
        if header.interpreted_depth != 0
            && let Some(Ok(interpreter)) = interpreted::found()
        {
            let wanted = (interpreter, header.interpreted_depth as usize);
            // SAFETY: the caller's promise.
            return unsafe {
                self.stacks.walk_interpreted(start, wanted, self.record, &mut self.writer)
            };
        }
        match header.depth {
            0 => Some(Id::NONE),
            // SAFETY: the caller's promise.
            depth => unsafe { self.stacks.walk(start, depth as usize, &mut self.writer) },
        }
    }

    /// The id of the stack of the thread that holds the interpreter's global lock, if it is known.
    pub(crate) fn stack_of_holder(&mut self, condition: u64) -> Option<Id> {
        let interpreter = interpreted::found()?.as_ref().ok()?;
        self.stacks.walk_holder(interpreter, condition, &mut self.writer)
    }

    /// The id of the caller's stack, from the first return address outside this library.
    #[inline(always)]
    pub(crate) fn stack_here(&mut self) -> Option<Id> {
        // SAFETY: the frame is that of the function which this is inlined into.
        unsafe { self.stack(&Registers::here()) }
    }

    /// The id of the [`layout::Module`] that holds code or data at `address`; none if none does.
    ///
    /// # Safety
    /// It must stay loaded during the call.
    pub(crate) unsafe fn module(&mut self, address: u64) -> Option<Id> {
        // SAFETY: the caller's promise.
        unsafe { self.stacks.module_at(address, &mut self.writer) }
    }

    /// Publishes a record with its parts. It stays where it is for the life of the process.
    pub(crate) fn append<T: Record>(
        &mut self,
        record: T,
        parts: &[&[u8]],
    ) -> Option<&'static Entry<T>> {
        self.writer.append(record, parts)
    }

    /// Publishes a record of zeros. Unlike a large value, it takes no room on the stack.
    pub(crate) fn append_zeroed<T: Record>(&mut self) -> Option<&'static Entry<T>> {
        self.writer.append_zeroed()
    }

    /// Publishes a launch. It stays until the program has begun, or the launch has failed.
    pub(crate) fn append_launch(
        &mut self,
        launch: Launch,
        path: &[u8],
    ) -> Option<&'static Entry<Launch>> {
        self.writer.append_or_reuse(launch, &[path], Launch::USUAL_LENGTH)
    }

    fn append_or_reuse<T: Reusable>(&mut self, record: T) -> Option<&'static Entry<T>> {
        self.writer.append_or_reuse(record, &[], size_of::<Entry<T>>())
    }

    #[cold]
    #[inline(never)]
    fn add_row<T: Tally>(&mut self, key: T::Key) -> Option<&'static Entry<Row<T>>> {
        let thread = Some(self.thread).filter(|&id| id != Id::NONE)?;
        self.rows.reserve()?;
        let row = self.append_or_reuse(Row { thread, key, values: T::default() })?;
        self.rows.insert(index::hash(key), row);
        Some(row)
    }

    /// Passes to another thread. Stacks and modules are the process's, and stay known.
    pub(crate) fn begin(&mut self, record: Option<&'static Entry<layout::Thread>>) {
        self.record = record;
        self.thread = record.map_or(Id::NONE, Entry::id);
        self.writer.claim();
        self.rows.clear();
        self.stacks.change_thread();
    }

    /// Whether they hold what an earlier recording of this process left.
    pub(crate) fn are_outdated(&self) -> bool {
        self.writer.is_outdated()
    }

    /// Gives their memory back, and leaves them as new.
    pub(crate) fn free(&mut self) {
        // SAFETY: what was dropped is zeros before it is used again, and all zeros is a value.
        unsafe {
            core::ptr::drop_in_place(self);
            pages::wipe(self);
        }
    }

    /// Publishes the calling thread's record, and its process's if that is still missing.
    pub(crate) fn describe(&mut self, process: &Process) -> Option<&'static Entry<layout::Thread>> {
        self.writer.claim();
        if !process.is_described.load(Relaxed) {
            let pid = process.pid.load(Relaxed) as u64;
            let forked_from = LAST_DESCRIBED.load(Relaxed);
            let Identity { outer_pid, start_time } = Identity::current(self.stacks.path_buffer());
            let name = thread_name();
            if let Some(of_process) = late::is_late().then(identity::process_name).flatten() {
                name.set(of_process);
            }
            let record = layout::Process {
                pid,
                outer_pid,
                start_time,
                is_new_program: (forked_from == 0).into(),
                forked_from,
                spares: Default::default(),
                name,
            };
            writer::use_spares(&self.writer.append(record, &[identity::program_path()])?.spares);
            if let Some(&Err(UnknownVersion(language))) = interpreted::found()
                && shared_memory::header().is_some_and(|header| header.interpreted_depth != 0)
            {
                self.writer.append(layout::UnknownInterpreter { language: language as u64 }, &[]);
            }
            process.is_described.store(true, Relaxed);
            LAST_DESCRIBED.store(process.number.load(Relaxed), Relaxed);
        }
        let (tid, name) = (thread_id(process), thread_name());
        shared_memory::header()?.threads.fetch_add(1, Relaxed);
        self.append_or_reuse(layout::Thread {
            tid,
            name,
            has_ended: 0.into(),
            given_name: Default::default(),
        })
    }
}

/// Adds to a value that only this thread and its signal handlers write, without a lock's cost.
#[inline(always)]
pub(crate) fn add(value: &AtomicU64, amount: u64) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: it is an aligned store to an atomic, and a signal cannot split one instruction.
    unsafe {
        core::arch::asm!("add [{}], {}", in(reg) value.as_ptr(), in(reg) amount, options(nostack));
    }
    #[cfg(not(target_arch = "x86_64"))]
    value.fetch_add(amount, Relaxed);
}

/// The calling thread's id. A `vfork` child runs on the memory and state of the thread that made
/// it, so it gets that thread's id, which glibc keeps and encodes in the id of its CPU clock.
fn thread_id(process: &Process) -> u64 {
    unsafe extern "C" {
        safe fn pthread_self() -> usize;
        fn pthread_getcpuclockid(thread: usize, clock: &mut i32) -> i32;
    }
    let mut clock = 0;
    let is_borrowed = sys::pid() != process.pid.load(Relaxed);
    // SAFETY: the thread exists.
    if is_borrowed && unsafe { pthread_getcpuclockid(pthread_self(), &mut clock) } == 0 {
        return !(clock >> 3) as u64;
    }
    sys::tid() as u64
}

/// The calling thread's name.
pub(crate) fn thread_name() -> Name {
    const PR_GET_NAME: usize = 16;
    let (mut bytes, name) = ([0; 16], Name::default());
    // SAFETY: the kernel writes at most 16 bytes.
    let _ = unsafe { sys::call(sys::PRCTL, [PR_GET_NAME, &raw mut bytes as usize]) };
    name.set(bytes);
    name
}
