//! The ptrace requests of counting and attaching. All but seizing and [`interrupt`] take a thread that
//! is stopped, and fail if it was killed meanwhile. A stop is reported a moment before the thread
//! leaves its CPU, and each request waits for that.

use std::ffi::{c_int, c_long};
use std::{io, mem};

use object::pod::Pod;
use proftally_capture::TaskId;

/// Whether [`Registers`] knows this architecture.
pub(crate) const IS_SUPPORTED: bool = cfg!(any(target_arch = "x86_64", target_arch = "aarch64"));
const IS_X86: bool = cfg!(target_arch = "x86_64");

pub(crate) const NT_PRSTATUS: usize = 1;
pub(crate) const NT_ARM_SYSTEM_CALL: usize = 0x404;
const PTRACE_GETSIGMASK: c_long = 0x420a;
const PTRACE_SETSIGMASK: c_long = 0x420b;
/// The kernel's result for a system call that starts again unless a signal handler runs.
const ERESTARTNOHAND: i64 = 514;

/// Why a tracee wants attention.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Event {
    /// It is a zombie until [`consume`].
    Ended,
    /// It is about to get this signal.
    Signal(c_int),
    /// Job control has stopped its process.
    GroupStop,
    /// It is new, was interrupted, or got `SIGCONT`.
    Trap,
    /// It has made a thread or a process.
    Clone,
    Exec,
    Exit,
    /// It enters or leaves a system call.
    SystemCall,
}

/// A tracee that wants attention, if there is one. It is reported again until it is resumed.
pub(crate) fn peek() -> Option<(i32, Event)> {
    let (tid, code, status) = wait(libc::P_ALL, 0, libc::WNOWAIT)?;
    Some((tid, event(code, status)))
}

/// Waits until a thread that the calling thread traces wants attention. It fails if there is no
/// such thread, or at a signal.
pub(crate) fn await_own() -> io::Result<(i32, Event)> {
    let flags = libc::WEXITED | libc::WNOWAIT | libc::__WALL | libc::__WNOTHREAD;
    // SAFETY: all zeros is a valid `siginfo_t`, which a successful `waitid` fills in for a child.
    unsafe {
        let mut info: libc::siginfo_t = mem::zeroed();
        check(libc::waitid(libc::P_ALL, 0, &raw mut info, flags).into())?;
        Ok((info.si_pid(), event(info.si_code, info.si_status())))
    }
}

/// Like [`peek`] for one tracee.
pub(crate) fn peek_at(tid: i32) -> Option<Event> {
    wait(libc::P_PID, tid, libc::WNOWAIT).map(|(_, code, status)| event(code, status))
}

fn event(code: c_int, status: c_int) -> Event {
    if code != libc::CLD_TRAPPED {
        return Event::Ended;
    }
    match (status >> 8, status & 0xff) {
        (0, signal) if signal == libc::SIGTRAP | 0x80 => Event::SystemCall,
        (0, signal) => Event::Signal(signal),
        (libc::PTRACE_EVENT_EXEC, _) => Event::Exec,
        (libc::PTRACE_EVENT_EXIT, _) => Event::Exit,
        (libc::PTRACE_EVENT_STOP, libc::SIGTRAP) => Event::Trap,
        (libc::PTRACE_EVENT_STOP, _) => Event::GroupStop,
        _ => Event::Clone,
    }
}

/// Keeps [`peek`] from reporting the event again. A zombie goes on to its parent.
pub(crate) fn consume(tid: i32) {
    wait(libc::P_PID, tid, 0);
}

fn wait(kind: libc::idtype_t, id: i32, flags: c_int) -> Option<(i32, c_int, c_int)> {
    let flags = flags | libc::WEXITED | libc::WNOHANG | libc::__WALL;
    // SAFETY: all zeros is a valid `siginfo_t`, which `waitid` leaves so or fills in for a child.
    unsafe {
        let mut info: libc::siginfo_t = mem::zeroed();
        libc::waitid(kind, id as libc::id_t, &raw mut info, flags);
        (info.si_pid() != 0).then(|| (info.si_pid(), info.si_code, info.si_status()))
    }
}

/// Traces a thread and those that it starts, without stopping it.
pub(crate) fn seize(task: TaskId, follows_children: bool) -> io::Result<()> {
    request(libc::PTRACE_SEIZE as c_long, task.tid, options(task, follows_children))
}

/// Traces one thread, without stopping it. If the tracer dies, no stop of it becomes a `SIGTRAP`.
pub(crate) fn seize_alone(tid: i32) -> io::Result<()> {
    request(libc::PTRACE_SEIZE as c_long, tid, libc::PTRACE_O_TRACESYSGOOD)
}

/// Traces a thread and the threads that it starts until each exits, without stopping it.
pub(crate) fn seize_threads(tid: i32) -> io::Result<()> {
    let options = libc::PTRACE_O_TRACECLONE | libc::PTRACE_O_TRACEEXEC | libc::PTRACE_O_TRACEEXIT;
    request(libc::PTRACE_SEIZE as c_long, tid, options)
}

/// Gives a thread its own options in place of those that it inherited.
pub(crate) fn set_options(task: TaskId, follows_children: bool) {
    let _ = request(libc::PTRACE_SETOPTIONS as c_long, task.tid, options(task, follows_children));
}

fn options(task: TaskId, follows_children: bool) -> c_int {
    let mut options =
        libc::PTRACE_O_TRACECLONE | libc::PTRACE_O_TRACEEXEC | libc::PTRACE_O_TRACESYSGOOD;
    if follows_children {
        options |= libc::PTRACE_O_TRACEFORK | libc::PTRACE_O_TRACEVFORK;
    }
    // A first thread's end is reported late or, after another thread's `exec`, never. The others
    // are spared this stop, which would double the cost of a short thread.
    if task.tid == task.pid {
        options |= libc::PTRACE_O_TRACEEXIT;
    }
    options
}

pub(crate) fn interrupt(tid: i32) -> io::Result<()> {
    request(libc::PTRACE_INTERRUPT as c_long, tid, 0)
}

/// How a stopped thread goes on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Resume {
    Continue,
    ToSystemCall,
    /// It stays in its group stop until `SIGCONT`.
    Listen,
    Detach,
}

/// `signal` is delivered unless it is 0. A thread that was killed meanwhile is reported again anyway.
pub(crate) fn resume(tid: i32, how: Resume, signal: c_int) {
    let kind = match how {
        Resume::Continue => libc::PTRACE_CONT,
        Resume::ToSystemCall => libc::PTRACE_SYSCALL,
        Resume::Listen => libc::PTRACE_LISTEN,
        Resume::Detach => libc::PTRACE_DETACH,
    };
    let _ = request(kind as c_long, tid, signal);
}

/// The new tid at [`Event::Clone`], the thread's former tid at [`Event::Exec`], and its wait status
/// at [`Event::Exit`].
pub(crate) fn event_message(tid: i32) -> io::Result<i32> {
    read_word(libc::PTRACE_GETEVENTMSG as c_long, tid, 0).map(|tid| tid as i32)
}

pub(crate) fn read_memory(tid: i32, address: u64) -> io::Result<u64> {
    read_word(libc::PTRACE_PEEKDATA as c_long, tid, address as usize)
}

/// The blocked signals. In a call that sets its own, such as `ppoll`, they are those from before.
pub(crate) fn signal_mask(tid: i32) -> io::Result<u64> {
    read_word(PTRACE_GETSIGMASK, tid, size_of::<u64>())
}

pub(crate) fn set_signal_mask(tid: i32, mask: u64) -> io::Result<()> {
    let (tid, size) = (tid as c_long, size_of::<u64>());
    // SAFETY: the kernel reads one word.
    check(unsafe { libc::syscall(libc::SYS_ptrace, PTRACE_SETSIGMASK, tid, size, &raw const mask) })
}

/// Reads as much of a register set as `words` holds, and returns its size in bytes.
pub(crate) fn get_registers<T: Pod>(tid: i32, set: usize, words: &mut [T]) -> io::Result<usize> {
    transfer(libc::PTRACE_GETREGSET as c_long, tid, set, words)
}

pub(crate) fn set_registers<T: Pod>(tid: i32, set: usize, words: &[T]) -> io::Result<()> {
    transfer(libc::PTRACE_SETREGSET as c_long, tid, set, &mut words.to_vec()).map(drop)
}

fn request(kind: c_long, tid: i32, data: c_int) -> io::Result<()> {
    // SAFETY: these requests take no pointer.
    check(unsafe { libc::syscall(libc::SYS_ptrace, kind, tid as c_long, 0_usize, data as c_long) })
}

fn read_word(kind: c_long, tid: i32, address: usize) -> io::Result<u64> {
    let mut word = 0_u64;
    // SAFETY: these requests write one word, and `address` is the tracee's.
    check(unsafe { libc::syscall(libc::SYS_ptrace, kind, tid as c_long, address, &raw mut word) })?;
    Ok(word)
}

fn transfer<T: Pod>(kind: c_long, tid: i32, set: usize, words: &mut [T]) -> io::Result<usize> {
    let mut buffer =
        libc::iovec { iov_base: words.as_mut_ptr().cast(), iov_len: size_of_val(words) };
    // SAFETY: the kernel reads or writes at most `iov_len` bytes of integers.
    check(unsafe { libc::syscall(libc::SYS_ptrace, kind, tid as c_long, set, &raw mut buffer) })?;
    Ok(buffer.iov_len)
}

fn check(result: c_long) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// A stopped thread's general registers, in the order of `user_regs_struct`.
pub(crate) struct Registers {
    tid: i32,
    words: [u64; Self::COUNT],
}

impl Registers {
    const COUNT: usize = if IS_X86 { 27 } else { 34 };
    const ARGUMENTS: [usize; 3] = if IS_X86 { [14, 13, 12] } else { [0, 1, 2] };
    const INSTRUCTION_POINTER: usize = if IS_X86 { 16 } else { 32 };
    const STACK_POINTER: usize = if IS_X86 { 19 } else { 31 };
    const SYSTEM_CALL_BYTES: u64 = if IS_X86 { 2 } else { 4 };
    const X86_R10: usize = 7;
    const X86_RAX: usize = 10;
    const X86_ORIG_RAX: usize = 15;

    /// Fails for a 32-bit program.
    pub(crate) fn read(tid: i32) -> io::Result<Self> {
        let mut words = [0; Self::COUNT];
        let size = get_registers(tid, NT_PRSTATUS, &mut words)?;
        if size != size_of_val(&words) {
            return Err(io::ErrorKind::Unsupported.into());
        }
        Ok(Self { tid, words })
    }

    pub(crate) fn stack_pointer(&self) -> u64 {
        self.words[Self::STACK_POINTER]
    }

    pub(crate) fn instruction_pointer(&self) -> u64 {
        self.words[Self::INSTRUCTION_POINTER]
    }

    /// A bit for each general register as `asm/perf_regs.h` numbers them, and their values.
    pub(crate) fn as_in_perf(&self) -> (u64, Vec<u64>) {
        const X86_ORDER: [usize; 17] = [10, 5, 11, 12, 13, 14, 4, 19, 16, 9, 8, 7, 6, 3, 2, 1, 0];
        if IS_X86 {
            (0xff_01ff, X86_ORDER.iter().map(|&index| self.words[index]).collect())
        } else {
            ((1 << 33) - 1, self.words[..=Self::INSTRUCTION_POINTER].to_vec())
        }
    }

    /// At the entry of a system call, makes it another one.
    pub(crate) fn replace_system_call(
        mut self,
        number: c_long,
        arguments: [u64; 3],
    ) -> io::Result<()> {
        for (index, argument) in Self::ARGUMENTS.into_iter().zip(arguments) {
            self.words[index] = argument;
        }
        if IS_X86 {
            self.words[Self::X86_ORIG_RAX] = number as u64;
        } else {
            set_registers(self.tid, NT_ARM_SYSTEM_CALL, &[number as u32])?;
        }
        self.write()
    }

    /// At the exit of a system call, has the thread enter one again.
    pub(crate) fn step_back(mut self) -> io::Result<()> {
        self.words[Self::INSTRUCTION_POINTER] -= Self::SYSTEM_CALL_BYTES;
        self.write()
    }

    /// At a signal, whether a system call is about to fail with `EINTR`. On aarch64 its first
    /// argument is overwritten by then, so that it could not start again.
    pub(crate) fn has_interrupted_system_call(&self) -> bool {
        let (number, result) = (self.words[Self::X86_ORIG_RAX], self.words[Self::X86_RAX]);
        // `close` has released its descriptor even so.
        let can_repeat = number as i64 >= 0 && number != libc::SYS_close as u64;
        IS_X86 && can_repeat && result as i64 == -i64::from(libc::EINTR)
    }

    /// At a signal, whether a `write`, a `send` or a `recv` with `MSG_WAITALL` has moved only some
    /// of its bytes. Only x86-64 still tells which system call the thread was in.
    pub(crate) fn has_partial_transfer(&self) -> bool {
        let has_flag = |flag: c_int| self.words[Self::X86_R10] as c_int & flag != 0;
        let waits_for_all = match self.words[Self::X86_ORIG_RAX] as c_long {
            libc::SYS_write => true,
            libc::SYS_sendto => !has_flag(libc::MSG_DONTWAIT),
            libc::SYS_recvfrom => has_flag(libc::MSG_WAITALL),
            _ => false,
        };
        let length = self.words[Self::ARGUMENTS[2]];
        IS_X86 && waits_for_all && (1..length).contains(&self.words[Self::X86_RAX])
    }

    /// Whether the interrupted system call is an `epoll_wait` without a timeout.
    pub(crate) fn waits_forever(&self) -> bool {
        const EPOLL_WAIT: u64 = 232;
        const EPOLL_PWAIT: u64 = 281;
        matches!(self.words[Self::X86_ORIG_RAX], EPOLL_WAIT | EPOLL_PWAIT)
            && (self.words[Self::X86_R10] as i32) < 0
    }

    pub(crate) fn repeat_interrupted_system_call(mut self) -> io::Result<()> {
        self.words[Self::X86_RAX] = -ERESTARTNOHAND as u64;
        self.write()
    }

    fn write(self) -> io::Result<()> {
        set_registers(self.tid, NT_PRSTATUS, &self.words)
    }
}
