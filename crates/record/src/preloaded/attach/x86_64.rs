//! A thread's state on x86-64, and the signal frame that restores it.

use std::arch::x86_64::__cpuid_count;
use std::ffi::c_long;
use std::io;

use object::pod::bytes_of_slice;
use proftally_symbols::{Arch, Registers};

use super::process::{Libc, Process};
use crate::outside::procfs::Call;
use crate::preloaded::image::array;
use crate::ptrace::{self, NT_PRSTATUS};

/// `mov $15, %rax; syscall`.
pub(super) const SIGRETURN_CODE: &[u8] = b"\x48\xc7\xc0\x0f\0\0\0\x0f\x05";
/// The waiting calls that newer architectures lack.
pub(super) const OLDER_WAITS: &[c_long] =
    &[libc::SYS_epoll_wait, libc::SYS_pause, libc::SYS_poll, libc::SYS_select];

const NT_PRFPREG: usize = 2;
const NT_X86_XSTATE: usize = 0x202;
const SYSCALL_BYTES: u64 = 2;

// Places in `user_regs_struct`.
const RBP: usize = 4;
const RBX: usize = 5;
const R10: usize = 7;
const R9: usize = 8;
const R8: usize = 9;
const RAX: usize = 10;
const RCX: usize = 11;
const RDX: usize = 12;
const RSI: usize = 13;
const RDI: usize = 14;
const ORIG_RAX: usize = 15;
const RIP: usize = 16;
const CS: usize = 17;
const FLAGS: usize = 18;
const RSP: usize = 19;
const SS: usize = 20;
const FS_BASE: usize = 21;
const R8_TO_R15: [usize; 8] = [R8, R9, R10, 6, 3, 2, 1, 0];

/// The kernel's results for an interrupted call that it may start again.
const ERESTARTSYS: i64 = -512;
const ERESTARTNOHAND: i64 = -514;
const ERESTART_RESTARTBLOCK: i64 = -516;

/// Whether the call, once interrupted, goes on with the time that it had left.
pub(super) fn resumes_exactly(call: &Call) -> bool {
    match call.number.map_or(-1, c_long::from) {
        libc::SYS_epoll_wait | libc::SYS_epoll_pwait => (call.arguments[3] as i32) < 0,
        libc::SYS_epoll_pwait2 | libc::SYS_semtimedop => call.arguments[3] == 0,
        libc::SYS_rt_sigtimedwait => call.arguments[2] == 0,
        number => number != libc::SYS_io_uring_enter,
    }
}

/// The registers tell all that it takes to start a call again.
pub(super) fn must_be_seen_to_restart(_: &Call) -> bool {
    false
}

#[derive(Clone)]
pub(super) struct Context {
    general: [u64; 27],
    /// As `xsave` or `fxsave` stores them.
    vectors: Vec<u8>,
}

impl Context {
    pub(super) fn read_general(tid: i32) -> io::Result<Self> {
        let mut general = [0; 27];
        ptrace::get_registers(tid, NT_PRSTATUS, &mut general)?;
        Ok(Self { general, vectors: Vec::new() })
    }

    pub(super) fn read(tid: i32) -> io::Result<Self> {
        let mut vectors = vec![0; 64 << 10];
        let size = ptrace::get_registers(tid, NT_X86_XSTATE, &mut vectors)
            .or_else(|_| ptrace::get_registers(tid, NT_PRFPREG, &mut vectors))?;
        vectors.truncate(size);
        Ok(Self { vectors, ..Self::read_general(tid)? })
    }

    pub(super) fn write_general(&self, tid: i32) -> io::Result<()> {
        ptrace::set_registers(tid, NT_PRSTATUS, &self.general)
    }

    pub(super) fn write_vectors(&self, tid: i32) -> io::Result<()> {
        let set = if self.vectors.len() > LEGACY_BYTES { NT_X86_XSTATE } else { NT_PRFPREG };
        ptrace::set_registers(tid, set, &self.vectors)
    }

    pub(super) fn instruction_pointer(&self) -> u64 {
        self.general[RIP]
    }

    pub(super) fn stack_pointer(&self) -> u64 {
        self.general[RSP]
    }

    pub(super) fn thread_pointer(&self) -> u64 {
        self.general[FS_BASE]
    }

    pub(super) fn for_unwinding(&self) -> Registers {
        let places = [RAX, RBX, RCX, RDX, RSI, RDI, RBP, RSP, RIP].into_iter().chain(R8_TO_R15);
        let values: Vec<u64> = places.map(|place| self.general[place]).collect();
        Registers::from_perf(Arch::X86_64, 0xff_01ff, &values)
    }

    /// At a system call's entry, its number and its first two arguments.
    pub(super) fn system_call(&self) -> (c_long, [u64; 2]) {
        (self.general[ORIG_RAX] as c_long, [self.general[RDI], self.general[RSI]])
    }

    /// At a system call's exit.
    pub(super) fn result(&self) -> i64 {
        self.general[RAX] as i64
    }

    pub(super) fn is_in(&self, call: &Call) -> bool {
        (self.general[RIP], self.general[RSP]) == (call.instruction_pointer, call.stack_pointer)
    }

    /// Whether it has just returned from a call that moved some bytes, but perhaps not all.
    pub(super) fn may_have_cut_a_transfer(&self) -> bool {
        match self.system_call().0 {
            libc::SYS_write | libc::SYS_sendto => {
                (1..self.general[RDX]).contains(&self.general[RAX])
            }
            libc::SYS_writev | libc::SYS_sendmsg => self.result() > libc::PIPE_BUF as i64,
            _ => false,
        }
    }

    /// Has a call that would fail with `EINTR` start again, unless a signal handler runs first.
    /// Returns whether there was one.
    pub(super) fn take_back_eintr(&mut self, _: Option<&Call>) -> bool {
        let (number, _) = self.system_call();
        // `close` has released its descriptor even so.
        let fails =
            number >= 0 && number != libc::SYS_close && self.result() == -i64::from(libc::EINTR);
        if fails {
            self.general[RAX] = ERESTARTNOHAND as u64;
        }
        fails
    }

    /// The registers with which `function` starts, to return to the signal frame at `frame`.
    pub(super) fn calling(&self, function: u64, arguments: &[u64], frame: u64, _: &Libc) -> Self {
        const DIRECTION_FLAG: u64 = 1 << 10;
        let mut general = self.general;
        for (place, &argument) in [RDI, RSI, RDX, RCX, R8, R9].into_iter().zip(arguments) {
            general[place] = argument;
        }
        (general[RIP], general[RSP]) = (function, frame);
        (general[RAX], general[ORIG_RAX]) = (0, u64::MAX);
        general[FLAGS] &= !DIRECTION_FLAG;
        Self { general, vectors: Vec::new() }
    }

    pub(super) fn is_at_sigreturn(&self, frame: u64) -> bool {
        self.system_call().0 == libc::SYS_rt_sigreturn && self.general[RSP] == frame + 8
    }

    /// At a system call's entry, makes it a harmless one, which `rt_sigreturn` then follows.
    pub(super) fn park(mut self, tid: i32, frame: u64, libc: &Libc) -> io::Result<()> {
        (self.general[RIP], self.general[RSP]) = (libc.sigreturn, frame + 8);
        self.general[ORIG_RAX] = libc::SYS_getpid as u64;
        self.write_general(tid)
    }

    /// The address and the bytes of a `struct rt_sigframe` that ends before `end`.
    pub(super) fn signal_frame(
        &self,
        process: &Process,
        libc: &Libc,
        end: u64,
        signal_mask: u64,
    ) -> (u64, Vec<u8>) {
        const UC_FP_XSTATE_AND_SS: u64 = 7;
        /// The kernel passes over flags that are invalid, so the alternate stack stays as it is.
        const KEEP_ALTERNATE_STACK: [u64; 3] = [0, 0x7f, 0];
        const WORDS: u64 = 57;
        let vectors = self.vectors_for_frame();
        let vectors_at = (end - vectors.len() as u64) & !63;
        let general = self.restarted(process);
        let mut words = vec![libc.sigreturn, UC_FP_XSTATE_AND_SS, 0];
        words.extend(KEEP_ALTERNATE_STACK);
        let others = [RDI, RSI, RBP, RBX, RDX, RAX, RCX, RSP, RIP, FLAGS];
        words.extend(R8_TO_R15.into_iter().chain(others).map(|place| general[place]));
        words.extend([general[CS] | general[SS] << 48, 0, 0, 0, 0, vectors_at]);
        words.extend([0; 8]);
        words.push(signal_mask);
        // An odd count leaves the stack aligned as a call does.
        words.resize(WORDS as usize, 0);
        (vectors_at - 8 * WORDS, [bytes_of_slice(&words), &vectors].concat())
    }

    /// `rt_sigreturn` restarts no call, so the frame has the thread make it again.
    fn restarted(&self, process: &Process) -> [u64; 27] {
        let (mut general, (mut number, _)) = (self.general, self.system_call());
        if number < 0 || !(ERESTART_RESTARTBLOCK..=ERESTARTSYS).contains(&self.result()) {
            return general;
        }
        general[RIP] -= SYSCALL_BYTES;
        // After an earlier stop, only the `mov $NUMBER, %eax` before it tells which call it was.
        if number == libc::SYS_restart_syscall
            && let Some(&[0xb8, low, 0, 0, 0]) =
                array::<u8>(&process.memory, general[RIP] - 5, 5).as_deref()
        {
            number = low.into();
        }
        general[RAX] = number as u64;
        general
    }

    /// The kernel takes no more than this thread may use, and wants that length marked.
    fn vectors_for_frame(&self) -> Vec<u8> {
        const FIRST_MARK: u32 = 0x4650_5853;
        const SECOND_MARK: u32 = 0x4650_5845;
        const MARK_OFFSET: usize = 464;
        let mut vectors = self.vectors.clone();
        vectors[MARK_OFFSET..LEGACY_BYTES].fill(0);
        let Some(&in_use) = vectors[LEGACY_BYTES..].first_chunk() else { return vectors };
        let features = u64::from_ne_bytes(in_use) | 3;
        let ends = (2..64).filter(|feature| features >> feature & 1 == 1).map(feature_end);
        let size = ends.max().unwrap_or(LEGACY_BYTES as u32 + 64);
        let mark = [FIRST_MARK, size + 4, features as u32, (features >> 32) as u32, size];
        vectors[MARK_OFFSET..][..size_of_val(&mark)].copy_from_slice(bytes_of_slice(&mark));
        vectors.truncate(size as usize);
        vectors.extend(SECOND_MARK.to_ne_bytes());
        vectors
    }
}

/// What `fxsave` stores.
const LEGACY_BYTES: usize = 512;

/// Where a feature's registers end in what `xsave` stores.
#[allow(unsafe_code, unused_unsafe, reason = "`cpuid` is unsafe in older compilers")]
fn feature_end(feature: u32) -> u32 {
    // SAFETY: every x86-64 processor has the instruction.
    let leaf = unsafe { __cpuid_count(0xd, feature) };
    leaf.ebx + leaf.eax
}
