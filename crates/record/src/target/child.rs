//! A command of ours. `std::process` cannot pause between `fork` and `exec`, where events attach.

use std::ffi::{CString, OsString, c_char};
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::net::UnixStream;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{env, mem, ptr};

use rustix::process::{
    PTracer, Pid, Signal, WaitId, WaitIdOptions, WaitOptions, getppid, kill_process, set_ptracer,
    setsid, waitid, waitpid,
};

use super::signals::{Blocked, Caught, Signals, restore_for_exec};
use super::witness::Witness;
use super::{Usage, peak_rss};
use crate::{Error, Run};

/// Rust opens `/dev/null` in place of a closed standard stream before `main`, so this comes earlier.
static WAS_CLOSED: [AtomicBool; 3] = [const { AtomicBool::new(false) }; 3];
#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_CLOSED_STREAMS: extern "C" fn() = {
    extern "C" fn note() {
        for (stream, was_closed) in (0..).zip(&WAS_CLOSED) {
            // SAFETY: it only asks about the descriptor.
            was_closed.store(unsafe { libc::fcntl(stream, libc::F_GETFD) } == -1, Relaxed);
        }
    }
    note
};

pub(super) struct Child {
    pid: Pid,
    program: String,
    /// The child sends a byte when it is ready, and goes on when it gets one. It then answers with
    /// `exec`'s errno, or closes its end.
    gate: UnixStream,
    witness: Option<Witness>,
    reaped: bool,
    /// Its resident size before the `exec`.
    size_as_copy: u64,
    keeps_running: bool,
    is_released: bool,
}

impl Child {
    pub(super) fn fork(
        run: &Run,
        environment: &[(OsString, OsString)],
        signals: Option<&Signals>,
    ) -> Result<Self, Error> {
        let program = run.command.first().ok_or(Error::Unavailable("no command to run".into()))?;
        let arguments = Strings::new(run.command.iter().cloned())?;
        let variables = env::vars_os()
            .filter(|(name, _)| environment.iter().all(|(added, _)| added != name))
            .chain(environment.iter().cloned())
            .map(|(name, value)| OsString::from_iter([name, "=".into(), value]));
        let variables = Strings::new(variables)?;
        peak_rss::shrink();
        let witness = signals.filter(|_| !run.keep_running).and_then(|_| Witness::start());
        let (gate, childs_gate) = UnixStream::pair().map_err(Error::during("start the command"))?;

        // Our handlers must not run in the child.
        let blocked = Blocked::all();
        // SAFETY: the child makes only async-signal-safe calls, and never returns from `execute`.
        let pid = unsafe { libc::fork() };
        if pid == 0 {
            drop(gate);
            restore_for_exec(signals);
            execute(&childs_gate, blocked, &arguments, &variables, run);
        }
        let pid = Pid::from_raw(pid.max(0)).ok_or_else(io::Error::last_os_error);
        let pid = pid.map_err(Error::during("start the command"))?;
        drop(childs_gate);
        let _ = (&gate).read_exact(&mut [0]);
        Ok(Self {
            pid,
            program: program.display().to_string(),
            gate,
            witness,
            reaped: false,
            size_as_copy: 0,
            keeps_running: run.keep_running,
            is_released: false,
        })
    }

    pub(super) fn pid(&self) -> Pid {
        self.pid
    }

    /// Returns once the program runs. A child that was killed meanwhile is left to [`Self::reap`].
    pub(super) fn release(&mut self) -> Result<(), Error> {
        let (mut size, mut errno) = ([0; 8], [0; 4]);
        let is_ready = self.gate.write_all(&[1]).and_then(|()| self.gate.read_exact(&mut size));
        self.size_as_copy = u64::from_ne_bytes(size) << 10;
        if is_ready.and_then(|()| self.gate.read_exact(&mut errno)).is_err() {
            self.is_released = true;
            return Ok(());
        }
        let cause = io::Error::from_raw_os_error(i32::from_ne_bytes(errno));
        Err(Error::Start { program: self.program.clone(), cause })
    }

    /// Sends the command a signal that we caught, unless it got that one too.
    pub(super) fn pass_on(&mut self, caught: Caught) {
        let seen = self.witness.take().and_then(|witness| witness.saw(caught.signal));
        self.witness = Witness::start();
        // SAFETY: they only ask. Unlike rustix's, they bear the 0 of a group in an outer namespace.
        let shares_group = unsafe { libc::getpgid(self.pid.as_raw_pid()) == libc::getpgrp() };
        if !(seen.unwrap_or(caught.from_terminal) && shares_group) {
            self.signal(caught.signal);
        }
    }

    pub(super) fn signal(&self, signal: Signal) {
        if !self.reaped {
            // It fails only for a command that changed its user, which then ends in its own time.
            let _ = kill_process(self.pid, signal);
        }
    }

    /// How the command ended, if it has.
    pub(super) fn reap(&mut self) -> Option<Usage> {
        // `wait4` would also report the stops of a command that has made us its tracer.
        let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        if let Ok(state) = waitid(WaitId::Pid(self.pid), peek)
            && state.is_none_or(|state| state.trapped())
        {
            return None;
        }
        let mut status = 0;
        // SAFETY: all zeros is a valid `rusage`, and both pointers are to locals.
        let (reaped, usage) = unsafe {
            let mut usage: libc::rusage = mem::zeroed();
            let pid = self.pid.as_raw_pid();
            (libc::wait4(pid, &raw mut status, libc::WNOHANG, &raw mut usage), usage)
        };
        match reaped {
            0 => return None,
            _ => self.reaped = true,
        }
        // The only possible error is `ECHILD`: the status went to another part of this process.
        if reaped == -1 {
            return Some(Usage::default());
        }
        let status = match libc::WIFSIGNALED(status) {
            true => 128 + libc::WTERMSIG(status),
            false => libc::WEXITSTATUS(status),
        };
        let time = |t: libc::timeval| Duration::new(t.tv_sec as u64, t.tv_usec as u32 * 1000);
        let (user, system) = (time(usage.ru_utime), time(usage.ru_stime));
        let peak_rss = peak_rss::of_ended(&usage, self.size_as_copy);
        let peak_rss_bound = Some(peak_rss::at_most(&usage));
        Some(Usage { status: Some(status as u8), user, system, peak_rss, peak_rss_bound })
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let runs_on = self.keeps_running && self.is_released;
        if !self.reaped && !runs_on {
            self.signal(Signal::KILL);
            let _ = waitpid(Some(self.pid), WaitOptions::empty());
        }
    }
}

/// The forked child's whole life. Another thread may have held a lock, so nothing here allocates.
fn execute(
    mut gate: &UnixStream,
    blocked: Blocked,
    arguments: &Strings,
    variables: &Strings,
    run: &Run,
) -> ! {
    if run.keep_running {
        leave_terminal();
    }
    // Yama lets only an ancestor trace a process. This adds our helper process, until the `exec`.
    let _ = set_ptracer(getppid().map_or(PTracer::None, PTracer::ProcessID));
    if gate.write_all(&[1]).and_then(|()| gate.read_exact(&mut [0])).is_ok() {
        let _ = set_ptracer(PTracer::None);
        drop(blocked);
        let (arguments, variables) = (&arguments.pointers, &variables.pointers);
        // SAFETY: both arrays end in a null pointer, and their strings are alive.
        unsafe {
            if run.output_to_stderr {
                libc::dup2(libc::STDERR_FILENO, libc::STDOUT_FILENO);
            }
            for (stream, _) in (0..).zip(&WAS_CLOSED).filter(|(_, it)| it.load(Relaxed)) {
                libc::close(stream);
            }
            let (program, arguments, variables) =
                (arguments[0], arguments.as_ptr(), variables.as_ptr());
            peak_rss::tell_own(gate.as_raw_fd());
            libc::execvpe(program, arguments, variables);
        }
        let errno = io::Error::last_os_error().raw_os_error().unwrap_or(libc::ENOEXEC);
        let _ = gate.write_all(&errno.to_ne_bytes());
    }
    // SAFETY: `_exit` runs none of the parent's exit handlers.
    unsafe { libc::_exit(127) }
}

/// Keeps Ctrl-C and a hangup from the calling process, and it from reading what is meant for the
/// shell once we have gone.
fn leave_terminal() {
    let _ = setsid();
    // SAFETY: the path is a string, and the calls are async-signal-safe.
    unsafe {
        if libc::isatty(libc::STDIN_FILENO) == 1 {
            let nothing = libc::open(c"/dev/null".as_ptr(), libc::O_RDONLY | libc::O_CLOEXEC);
            libc::dup2(nothing, libc::STDIN_FILENO);
        }
    }
}

/// An array of C strings, as `exec` takes it.
struct Strings {
    pointers: Vec<*const c_char>,
    _owned: Vec<CString>,
}

impl Strings {
    fn new(items: impl Iterator<Item = OsString>) -> Result<Self, Error> {
        let owned: Result<Vec<_>, _> = items.map(|item| CString::new(item.into_vec())).collect();
        let owned = owned.map_err(Error::during("pass the command its arguments"))?;
        let pointers = owned.iter().map(|item| item.as_ptr()).chain([ptr::null()]).collect();
        Ok(Self { pointers, _owned: owned })
    }
}
