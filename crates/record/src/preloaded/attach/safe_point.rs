//! Finds a thread that may call the allocator and the dynamic linker from where it stands.
//!
//! It must be in the program's own code, or blocked in a call that waits for the outside world. It
//! must not be in a signal handler, nor be called back by libc or the allocator, whose locks it
//! might then hold. And its stack must be a real one, with room to spare.

use foldhash::HashMap;
use proftally_capture::proc_maps::Region;
use proftally_symbols::{AddressSpace, CodeAddress, Machine, Map, StackEnd, Unwinder};

use super::Failure;
use super::candidates::Candidates;
use super::process::{Libc, Process};
use super::stopped::Stopped;
use crate::outside::procfs;
use crate::preloaded::image::array;

/// The signal frame, `dlopen` and the library's start together use about half of this.
const STACK_ROOM: u64 = 48 << 10;
const LARGEST_STACK: u64 = 8 << 20;
/// libc starts a thread with at most this many frames.
const STARTING_FRAMES: usize = 2;

/// Whose code a frame is in.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Owner {
    Program,
    Libc,
    /// An allocator library, the dynamic linker or our recorder.
    Untouchable,
}

pub(super) struct Search {
    pid: i32,
    candidates: Candidates,
    libc: Option<Libc>,
    /// By the start and the inode of a region of code.
    owners: HashMap<(u64, u64), Owner>,
    machine: Option<Machine>,
    unwinder: Unwinder,
}

impl Search {
    pub(super) fn new(pid: i32) -> Self {
        let (owners, unwinder) = Default::default();
        let machine = Machine::new(&proftally_symbols::Search::default()).ok();
        Self { pid, candidates: Candidates::new(pid), libc: None, owners, machine, unwinder }
    }

    /// Stops one thread, and keeps it if it is at a safe point. Each attempt takes another.
    pub(super) fn stop_a_thread(&mut self, process: &Process) -> Result<(Stopped, Libc), Failure> {
        let libc = match self.libc.filter(|libc| process.region_at(libc.dlopen).is_some()) {
            Some(libc) => libc,
            None => *self.libc.insert(process.libc()?),
        };
        let (task, seen) = self.candidates.next().ok_or(Failure::NotNow)?;
        let thread = Stopped::new(task, seen)?;
        if thread.interrupted.is_none() && thread.context.may_have_cut_a_transfer() {
            self.candidates.spare(task);
        }
        // What was mapped before the stop may have changed.
        if process.has_changed_at(&[libc.dlopen, thread.context.stack_pointer()])
            || !self.is_safe(process, &thread, &libc).unwrap_or(false)
        {
            return Err(Failure::NotNow);
        }
        Ok((thread, libc))
    }

    fn is_safe(&mut self, process: &Process, thread: &Stopped, libc: &Libc) -> Option<bool> {
        let is_waiting = thread.interrupted.is_some();
        let innermost = self.owner(process, thread.context.instruction_pointer());
        if innermost == Owner::Untouchable || innermost == Owner::Libc && !is_waiting {
            return Some(false);
        }
        let stack = usable_stack(process, thread)?;
        let (frames, end) = self.unwind(process, thread, &stack)?;
        let has_signal_frame = if end == StackEnd::Complete {
            frames.iter().skip(1).any(|frame| matches!(frame, CodeAddress::Instruction(_)))
        } else {
            stack.contains(&libc.sigreturn)
        };
        let owners: Vec<_> =
            frames.iter().map(|frame| self.owner(process, frame.within_instruction())).collect();
        let callers = owners.iter().skip_while(|&&owner| owner == Owner::Libc);
        let libc_callers = callers.filter(|&&owner| owner == Owner::Libc).count();
        let has_own_code = owners.contains(&Owner::Program) || end != StackEnd::Complete;
        Some(
            !has_signal_frame
                && !owners.contains(&Owner::Untouchable)
                && libc_callers <= STARTING_FRAMES
                && has_own_code,
        )
    }

    fn unwind(
        &mut self,
        process: &Process,
        thread: &Stopped,
        stack: &[u64],
    ) -> Option<(Vec<CodeAddress>, StackEnd)> {
        let (machine, mut space) = (self.machine.as_mut()?, AddressSpace::default());
        let root = procfs::path(thread.task, "root");
        for region in process.regions().filter(|region| region.is_executable && region.inode != 0) {
            let path = [root.as_bytes(), region.path].concat();
            machine.map(&mut space, self.pid, &Map::new(region.range, region.offset, &path));
        }
        let (mut frames, bytes) = (Vec::new(), object::pod::bytes_of_slice(stack));
        let registers = thread.context.for_unwinding();
        let end = self.unwinder.unwind(machine, &space, registers, bytes, &mut frames);
        Some((frames, end))
    }

    fn owner(&mut self, process: &Process, address: u64) -> Owner {
        let Some(code) = process.region_at(address) else { return Owner::Program };
        let key = (code.range.start, code.inode);
        *self.owners.entry(key).or_insert_with(|| owner_of(process, &code))
    }
}

fn owner_of(process: &Process, code: &Region<'_>) -> Owner {
    if code.path == b"[vdso]" {
        return Owner::Libc;
    }
    let Some(image) = process.image_of(code) else { return Owner::Program };
    let defines_any = |names: &[&str]| names.iter().any(|name| image.defines(name));
    // Before glibc 2.34, its threads are a library of their own.
    if defines_any(&["gnu_get_libc_version", "__pthread_register_cancel"]) {
        Owner::Libc
    } else if defines_any(&["malloc", "_rtld_global"]) {
        Owner::Untouchable
    } else {
        Owner::Program
    }
}

/// The words of the thread's stack, unless it is short of room or is a coroutine's.
fn usable_stack(process: &Process, thread: &Stopped) -> Option<Vec<u64>> {
    let start = thread.context.stack_pointer();
    let Region { range, path, .. } = process.region_at(start)?;
    // The first thread's stack grows by itself. glibc ends each other one with its thread's data.
    let end = if path == b"[stack]" {
        range.end
    } else {
        let end = thread.context.thread_pointer();
        ((start..range.end).contains(&end) && start - range.start >= STACK_ROOM).then_some(end)?
    };
    array(&process.memory, start, (end - start).min(LARGEST_STACK))
}
