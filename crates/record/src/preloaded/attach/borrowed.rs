//! Has a stopped thread call functions for us, so that it finds its way back even if we are killed.
//!
//! Its state is saved on its stack as a signal frame, and each call returns to the code that ends
//! signal handlers. We catch it there. Without us, it runs on into `rt_sigreturn`, and the kernel
//! restores the frame. No code of the program is changed, and no breakpoint is set.

use std::ffi::c_long;
use std::io;
use std::os::unix::fs::FileExt;

use proftally_capture::TaskId;

use super::Failure;
use super::arch::Context;
use super::process::{Libc, Process};
use super::stopped::{self, Stopped};
use crate::futex::owner;
use crate::preloaded::image::array;
use crate::ptrace::{self, Event, Resume};

/// Room for the arguments of calls.
const SCRATCH_BYTES: u64 = 256;
/// x86-64 lets a function use this much below its stack pointer.
const RED_ZONE: u64 = 128;
/// A fault with its signal blocked would kill the process.
const FAULTS: [i32; 6] =
    [libc::SIGILL, libc::SIGTRAP, libc::SIGBUS, libc::SIGFPE, libc::SIGSEGV, libc::SIGSYS];

/// Dropping it gives the thread back as it was.
pub(super) struct Borrowed<'a> {
    pub(super) process: &'a Process,
    pub(super) libc: Libc,
    thread: Stopped,
    signal_mask: u64,
    errno: [u8; 4],
    scratch: u64,
    /// Where the signal frame begins.
    frame: u64,
    state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Untouched,
    /// It has made a call, and is stopped at the exit of a system call.
    Parked,
    /// It is in the middle of a call, which only it can finish.
    Calling,
}

impl<'a> Borrowed<'a> {
    pub(super) fn new(process: &'a Process, found: (Stopped, Libc)) -> Result<Self, Failure> {
        let (thread, libc) = found;
        let signal_mask = ptrace::signal_mask(thread.task.tid)?;
        let scratch = (thread.context.stack_pointer() - RED_ZONE - SCRATCH_BYTES) & !63;
        let (frame, bytes) = thread.context.signal_frame(process, &libc, scratch, signal_mask);
        process.memory.write_all_at(&bytes, frame)?;
        let mut errno = [0; 4];
        process.memory.read_exact_at(&mut errno, errno_address(&thread, &libc))?;
        Ok(Self {
            process,
            libc,
            thread,
            signal_mask,
            errno,
            scratch,
            frame,
            state: State::Untouched,
        })
    }

    pub(super) fn task(&self) -> TaskId {
        self.thread.task
    }

    /// Puts `bytes` where the next call can read and write them, and returns that address.
    pub(super) fn place(&self, bytes: &[u8]) -> io::Result<u64> {
        assert!(bytes.len() as u64 <= SCRATCH_BYTES);
        self.process.memory.write_all_at(bytes, self.scratch)?;
        Ok(self.scratch)
    }

    /// Makes a system call of at most five arguments. The inner result is the call's own.
    pub(super) fn system_call(
        &mut self,
        number: c_long,
        arguments: &[u64],
    ) -> Result<io::Result<u64>, Failure> {
        let result = self.call(self.libc.syscall, &[&[number as u64], arguments].concat())?;
        Ok(match result.unwrap_or(-i64::from(libc::ENOSYS)) {
            error @ -4095..0 => Err(io::Error::from_raw_os_error(-error as i32)),
            value => Ok(value as u64),
        })
    }

    /// Calls a function, and returns the result of the last system call that it made. Its own
    /// result is overwritten before we could see it.
    pub(super) fn call(
        &mut self,
        function: u64,
        arguments: &[u64],
    ) -> Result<Option<i64>, Failure> {
        let tid = self.task().tid;
        self.thread
            .context
            .calling(function, arguments, self.frame, &self.libc)
            .write_general(tid)?;
        self.state = State::Calling;
        // A handler could leave by `longjmp`, or call `malloc` in the middle of ours.
        let faults: u64 = FAULTS.iter().map(|signal| 1 << (signal - 1)).sum();
        ptrace::set_signal_mask(tid, self.signal_mask | !faults)?;
        let mut result = None;
        loop {
            let entry = self.run_to_system_call()?;
            let has_returned = entry.is_at_sigreturn(self.frame);
            // The linker's lock is the first that these calls take. Its holder may be waiting for
            // a lock that this thread holds, and nothing has changed yet.
            let would_wait = result.is_none() && self.is_for_linkers_lock(&entry);
            if has_returned || would_wait {
                entry.park(tid, self.frame, &self.libc)?;
                self.run_to_system_call()?;
                self.state = State::Parked;
                return if has_returned { Ok(result) } else { Err(Failure::NotNow) };
            }
            result = Some(self.run_to_system_call()?.result());
        }
    }

    fn is_for_linkers_lock(&self, entry: &Context) -> bool {
        let (number, [address, operation]) = entry.system_call();
        let waits = number == libc::SYS_futex && operation & 0x7f == 0;
        waits && self.process.is_in_linker(address) && !self.may_hold_a_lock_before(address)
    }

    /// The linker's locks lie side by side in the order that it takes them, each with its owner.
    fn may_hold_a_lock_before(&self, address: u64) -> bool {
        const TWO_LOCKS: u64 = 96;
        let words = array::<u32>(&self.process.memory, address - TWO_LOCKS, TWO_LOCKS);
        let own_id = owner::ids(self.task()).and_then(|ids| Some(*ids.last()? as u32));
        words.zip(own_id).is_none_or(|(words, own_id)| words.contains(&own_id))
    }

    fn run_to_system_call(&self) -> Result<Context, Failure> {
        self.run_until(Resume::ToSystemCall, Event::SystemCall)?;
        Ok(Context::read_general(self.task().tid)?)
    }

    fn run_until(&self, how: Resume, wanted: Event) -> Result<(), Failure> {
        let (tid, mut signal) = (self.task().tid, 0);
        loop {
            ptrace::resume(tid, how, signal);
            signal = match stopped::next_event(tid)? {
                event if event == wanted => return Ok(()),
                // An interrupt is reported so while job control has stopped the process.
                Event::GroupStop if wanted == Event::Trap => return Ok(()),
                Event::Signal(signal) => signal,
                _ => 0,
            };
        }
    }

    /// `rt_sigreturn` would make the kernel forget how long an interrupted sleep had left. So the
    /// thread is stopped as it first was, where the kernel restarts a call. Until the last step,
    /// it would still find its way back alone.
    fn give_back(&self) -> Result<(), Failure> {
        let (tid, context) = (self.task().tid, &self.thread.context);
        ptrace::interrupt(tid)?;
        self.run_until(Resume::Continue, Event::Trap)?;
        self.process.memory.write_all_at(&self.errno, errno_address(&self.thread, &self.libc))?;
        context.write_vectors(tid)?;
        ptrace::set_signal_mask(tid, self.signal_mask)?;
        Ok(context.write_general(tid)?)
    }
}

impl Drop for Borrowed<'_> {
    fn drop(&mut self) {
        if self.state == State::Parked {
            // After a failure the thread is gone, or returns by its signal frame.
            let _ = self.give_back();
        }
    }
}

fn errno_address(thread: &Stopped, libc: &Libc) -> u64 {
    thread.context.thread_pointer().wrapping_add(libc.errno)
}
