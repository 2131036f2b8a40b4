//! A thread's state on aarch64, and the signal frame that restores it.
//!
//! By the time of a stop, the kernel has already set a restartable call back to its `svc`.

use std::ffi::c_long;
use std::io;

use object::pod::bytes_of_slice;
use proftally_symbols::{Arch, Registers};

use super::process::{Libc, Process};
use crate::outside::procfs::Call;
use crate::preloaded::image::array;
use crate::ptrace::{self, NT_ARM_SYSTEM_CALL, NT_PRSTATUS};

/// `mov x8, #139; svc #0`.
pub(super) const SIGRETURN_CODE: &[u8] = b"\x68\x11\x80\xd2\x01\0\0\xd4";
/// The waiting calls that newer architectures lack.
pub(super) const OLDER_WAITS: &[c_long] = &[];

const NT_PRFPREG: usize = 2;
const NT_ARM_TLS: usize = 0x401;
const NT_ARM_SVE: usize = 0x405;
const SVC_BYTES: u64 = 4;

// Places in `user_pt_regs`, after x0 to x29.
const LINK: usize = 30;
const SP: usize = 31;
const PC: usize = 32;
const PSTATE: usize = 33;
const NUMBER: usize = 8;

/// Whether the call, once interrupted, goes on with the time that it had left.
pub(super) fn resumes_exactly(call: &Call) -> bool {
    let [_, flags, third, fourth, ..] = call.arguments;
    match call.number.map_or(-1, c_long::from) {
        libc::SYS_epoll_pwait => (fourth as i32) < 0,
        libc::SYS_epoll_pwait2 | libc::SYS_semtimedop => fourth == 0,
        libc::SYS_rt_sigtimedwait => third == 0,
        libc::SYS_futex => fourth == 0 || flags & 0x7f != 0,
        libc::SYS_clock_nanosleep => flags != 0 || third == fourth,
        libc::SYS_nanosleep | libc::SYS_restart_syscall | libc::SYS_io_uring_enter => false,
        _ => true,
    }
}

/// Whether a stop makes the call fail with `EINTR`, which overwrites its first argument.
pub(super) fn must_be_seen_to_restart(call: &Call) -> bool {
    const CALLS: [c_long; 5] = [
        libc::SYS_epoll_pwait,
        libc::SYS_epoll_pwait2,
        libc::SYS_rt_sigtimedwait,
        libc::SYS_semop,
        libc::SYS_semtimedop,
    ];
    call.number.is_some_and(|number| CALLS.contains(&number.into()))
}

#[derive(Clone)]
pub(super) struct Context {
    general: [u64; 34],
    thread_pointer: u64,
    /// A `user_fpsimd_state`.
    vectors: Vec<u64>,
    /// The scalable vectors with their header, or nothing if they are not in use.
    scalable: Vec<u32>,
}

impl Context {
    pub(super) fn read_general(tid: i32) -> io::Result<Self> {
        let mut general = [0; 34];
        ptrace::get_registers(tid, NT_PRSTATUS, &mut general)?;
        Ok(Self { general, thread_pointer: 0, vectors: Vec::new(), scalable: Vec::new() })
    }

    pub(super) fn read(tid: i32) -> io::Result<Self> {
        let (mut thread_pointer, mut vectors, mut scalable) = ([0], vec![0; 66], vec![0u32; 4096]);
        ptrace::get_registers(tid, NT_ARM_TLS, &mut thread_pointer)?;
        ptrace::get_registers(tid, NT_PRFPREG, &mut vectors)?;
        let is_in_use =
            ptrace::get_registers(tid, NT_ARM_SVE, &mut scalable).is_ok() && scalable[3] & 1 == 1;
        scalable.truncate(if is_in_use { scalable[0] as usize / 4 } else { 0 });
        Ok(Self {
            thread_pointer: thread_pointer[0],
            vectors,
            scalable,
            ..Self::read_general(tid)?
        })
    }

    pub(super) fn write_general(&self, tid: i32) -> io::Result<()> {
        ptrace::set_registers(tid, NT_PRSTATUS, &self.general)
    }

    pub(super) fn write_vectors(&self, tid: i32) -> io::Result<()> {
        if self.scalable.is_empty() {
            ptrace::set_registers(tid, NT_PRFPREG, &self.vectors)
        } else {
            ptrace::set_registers(tid, NT_ARM_SVE, &self.scalable)
        }
    }

    pub(super) fn instruction_pointer(&self) -> u64 {
        self.general[PC]
    }

    pub(super) fn stack_pointer(&self) -> u64 {
        self.general[SP]
    }

    pub(super) fn thread_pointer(&self) -> u64 {
        self.thread_pointer
    }

    pub(super) fn for_unwinding(&self) -> Registers {
        Registers::from_perf(Arch::Aarch64, (1 << PSTATE) - 1, &self.general)
    }

    /// At a system call's entry, its number and its first two arguments.
    pub(super) fn system_call(&self) -> (c_long, [u64; 2]) {
        (self.general[NUMBER] as c_long, [self.general[0], self.general[1]])
    }

    /// At a system call's exit.
    pub(super) fn result(&self) -> i64 {
        self.general[0] as i64
    }

    pub(super) fn is_in(&self, call: &Call) -> bool {
        self.general[SP] == call.stack_pointer
            && [self.general[PC], self.general[PC] + SVC_BYTES].contains(&call.instruction_pointer)
    }

    /// Whether it may have just returned from a call that moved some bytes, but not all.
    pub(super) fn may_have_cut_a_transfer(&self) -> bool {
        match self.system_call().0 {
            libc::SYS_write | libc::SYS_sendto => (1..self.general[2]).contains(&self.general[0]),
            libc::SYS_writev | libc::SYS_sendmsg => self.result() > libc::PIPE_BUF as i64,
            _ => false,
        }
    }

    /// Has a call that would fail with `EINTR` start again. Its result has overwritten its first
    /// argument, so that must have been seen before. Returns whether there was one.
    pub(super) fn take_back_eintr(&mut self, seen: Option<&Call>) -> bool {
        // The thread may have made the call anew since, which its other arguments vouch for.
        let is_same = |call: &&Call| self.is_in(call) && self.general[1..3] == call.arguments[1..3];
        let Some(call) = seen.filter(is_same) else { return false };
        let fails = self.general[PC] == call.instruction_pointer
            && self.result() == -i64::from(libc::EINTR);
        if fails {
            self.general[0] = call.arguments[0];
            self.general[PC] -= SVC_BYTES;
        }
        fails
    }

    /// The registers with which `function` starts, to return to the signal frame at `frame`.
    pub(super) fn calling(
        &self,
        function: u64,
        arguments: &[u64],
        frame: u64,
        libc: &Libc,
    ) -> Self {
        const BRANCH_TYPE: u64 = 3 << 10;
        let mut general = self.general;
        general[..arguments.len()].copy_from_slice(arguments);
        (general[PC], general[SP], general[LINK]) = (function, frame, libc.sigreturn);
        general[PSTATE] &= !BRANCH_TYPE;
        Self { general, thread_pointer: 0, vectors: Vec::new(), scalable: Vec::new() }
    }

    pub(super) fn is_at_sigreturn(&self, frame: u64) -> bool {
        self.system_call().0 == libc::SYS_rt_sigreturn && self.general[SP] == frame
    }

    /// At a system call's entry, makes it a harmless one, which `rt_sigreturn` then follows.
    pub(super) fn park(mut self, tid: i32, frame: u64, libc: &Libc) -> io::Result<()> {
        (self.general[PC], self.general[SP]) = (libc.sigreturn, frame);
        self.write_general(tid)?;
        ptrace::set_registers(tid, NT_ARM_SYSTEM_CALL, &[libc::SYS_getpid as u32])
    }

    /// The address and the bytes of a `struct rt_sigframe` that ends before `end`.
    pub(super) fn signal_frame(
        &self,
        process: &Process,
        _: &Libc,
        end: u64,
        signal_mask: u64,
    ) -> (u64, Vec<u8>) {
        /// The kernel passes over flags that are invalid, so the alternate stack stays as it is.
        const KEEP_ALTERNATE_STACK: [u64; 3] = [0, 0x7f, 0];
        const FPSIMD_MAGIC_AND_SIZE: u64 = 0x210_4650_8001;
        const WORDS: usize = 586;
        // The `siginfo_t`, the flags and the link.
        let mut words = vec![0; 18];
        words.extend(KEEP_ALTERNATE_STACK);
        words.push(signal_mask);
        // The rest of libc's larger signal set, padding, and the fault's address.
        words.resize(39, 0);
        words.extend(self.restarted(process));
        words.extend([0, FPSIMD_MAGIC_AND_SIZE, self.vectors[64]]);
        words.extend(&self.vectors[..64]);
        words.resize(WORDS, 0);
        (end - 8 * WORDS as u64, bytes_of_slice(&words).to_vec())
    }

    /// After an earlier stop, only the `mov x8, #NUMBER` before a call tells which one it was.
    fn restarted(&self, process: &Process) -> [u64; 34] {
        const SVC: u32 = 0xd400_0001;
        let mut general = self.general;
        if self.system_call().0 == libc::SYS_restart_syscall
            && let Some(&[before, SVC]) =
                array::<u32>(&process.memory, general[PC] - SVC_BYTES, 8).as_deref()
            && before & 0x7fe0_001f == 0x5280_0008
        {
            general[NUMBER] = (before >> 5 & 0xffff).into();
        }
        general
    }
}
