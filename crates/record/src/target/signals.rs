//! Catches signals for the length of a recording, and remembers how they were before.

use std::ffi::{c_int, c_void};
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Condvar, Mutex, OnceLock, PoisonError};
use std::{mem, ptr};

use rustix::process::Signal;

const STOP_REQUESTS: [c_int; 4] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT];
/// These are only passed on.
const MESSAGES: [c_int; 2] = [libc::SIGUSR1, libc::SIGUSR2];

/// The handler writes to the second and we read the first. They are never closed, since a handler
/// may still be running on another thread when a recording ends.
static CHANNEL: OnceLock<(UnixStream, UnixStream)> = OnceLock::new();
static IN_USE: Mutex<bool> = Mutex::new(false);
static FREED: Condvar = Condvar::new();

/// Rust ignores `SIGPIPE` before `main`, so what we inherited has to be noted earlier still.
static SIGPIPE_WAS_IGNORED: AtomicBool = AtomicBool::new(false);
#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_SIGPIPE: extern "C" fn() = {
    extern "C" fn note() {
        let ignored = exchange(libc::SIGPIPE, None).sa_sigaction == libc::SIG_IGN;
        SIGPIPE_WAS_IGNORED.store(ignored, Ordering::Relaxed);
    }
    note
};

/// Our handlers, until this is dropped. It is readable after a signal, `SIGCHLD` included.
pub(super) struct Signals {
    receiver: &'static UnixStream,
    previous: Vec<(c_int, libc::sigaction)>,
}

/// A signal for the command.
#[derive(Clone, Copy)]
pub(super) struct Caught {
    pub(super) signal: Signal,
    pub(super) from_terminal: bool,
    was_ignored: bool,
}

impl Caught {
    pub(super) fn is_message(self) -> bool {
        MESSAGES.contains(&self.signal.as_raw())
    }

    /// `nohup` shields us from a hangup, and a script's `&` from the keyboard but not from its `kill`.
    pub(super) fn asks_to_stop(self) -> bool {
        let is_shielded = self.was_ignored && (self.signal == Signal::HUP || self.from_terminal);
        STOP_REQUESTS.contains(&self.signal.as_raw()) && !is_shielded
    }
}

impl Signals {
    /// Waits for any other recording in this process to end.
    pub(super) fn catch() -> io::Result<Self> {
        let channel = UnixStream::pair()?;
        channel.0.set_nonblocking(true)?;
        channel.1.set_nonblocking(true)?;
        let (receiver, _) = CHANNEL.get_or_init(|| channel);

        let in_use = IN_USE.lock().unwrap_or_else(PoisonError::into_inner);
        *FREED.wait_while(in_use, |in_use| *in_use).unwrap_or_else(PoisonError::into_inner) = true;

        // Each stop of a traced thread would otherwise wake us.
        let flags = libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_NOCLDSTOP;
        let ours = action(on_signal as *const () as usize, flags);
        // Ignored ones too: the command inherits that, but may set a handler of its own.
        let previous = STOP_REQUESTS
            .into_iter()
            .chain(MESSAGES)
            .chain([libc::SIGCHLD])
            .map(|signal| (signal, exchange(signal, Some(&ours))))
            .collect();
        Ok(Self { receiver, previous })
    }

    pub(super) fn next(&mut self) -> Option<Caught> {
        loop {
            let mut message = [0; 2];
            self.receiver.read_exact(&mut message).ok()?;
            let signal = Signal::from_named_raw(message[0].into())?;
            if signal != Signal::CHILD {
                let was_ignored = self.previous.iter().any(|(caught, action)| {
                    *caught == signal.as_raw() && action.sa_sigaction == libc::SIG_IGN
                });
                return Some(Caught { signal, from_terminal: message[1] != 0, was_ignored });
            }
        }
    }

    fn restore(&self) {
        for (signal, action) in &self.previous {
            exchange(*signal, Some(action));
        }
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.receiver.as_fd()
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        self.restore();
        while self.next().is_some() {}
        *IN_USE.lock().unwrap_or_else(PoisonError::into_inner) = false;
        FREED.notify_one();
    }
}

/// Gives a forked child the dispositions that its program must start with, so that no handler of
/// this process runs in it. Async-signal-safe.
pub(super) fn restore_for_exec(signals: Option<&Signals>) {
    if let Some(signals) = signals {
        signals.restore();
    }
    for signal in 1..=libc::SIGRTMAX() {
        let is_ignored = match signal {
            libc::SIGPIPE => SIGPIPE_WAS_IGNORED.load(Ordering::Relaxed),
            _ => exchange(signal, None).sa_sigaction == libc::SIG_IGN,
        };
        let handler = if is_ignored { libc::SIG_IGN } else { libc::SIG_DFL };
        exchange(signal, Some(&action(handler, 0)));
    }
}

/// Keeps all signals from the calling thread until it is dropped.
pub(crate) struct Blocked(libc::sigset_t);

impl Blocked {
    pub(crate) fn all() -> Self {
        // SAFETY: a zeroed set is valid, and both pointers are to local sets.
        unsafe {
            let (mut all, mut previous) = mem::zeroed();
            libc::sigfillset(&raw mut all);
            libc::pthread_sigmask(libc::SIG_SETMASK, &raw const all, &raw mut previous);
            Self(previous)
        }
    }
}

impl Drop for Blocked {
    fn drop(&mut self) {
        // SAFETY: the set is the one that `pthread_sigmask` filled in.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &raw const self.0, ptr::null_mut()) };
    }
}

extern "C" fn on_signal(signal: c_int, info: *mut libc::siginfo_t, _context: *mut c_void) {
    let Some((_, sender)) = CHANNEL.get() else { return };
    // SAFETY: the kernel passes a valid `info`, errno is this thread's, the socket is never closed,
    // and `write` is async-signal-safe.
    unsafe {
        let errno = *libc::__errno_location();
        let message = [signal as u8, u8::from((*info).si_code == libc::SI_KERNEL)];
        libc::write(sender.as_raw_fd(), message.as_ptr().cast(), message.len());
        *libc::__errno_location() = errno;
    }
}

fn action(handler: libc::sighandler_t, flags: c_int) -> libc::sigaction {
    // SAFETY: all zeros is the default disposition with an empty mask.
    let mut action: libc::sigaction = unsafe { mem::zeroed() };
    action.sa_sigaction = handler;
    action.sa_flags = flags;
    action
}

/// Returns a signal's disposition, and replaces it with `new` if there is one.
fn exchange(signal: c_int, new: Option<&libc::sigaction>) -> libc::sigaction {
    let mut old = action(libc::SIG_DFL, 0);
    // SAFETY: `new` is a constant disposition, `on_signal`, or what was installed before.
    unsafe { libc::sigaction(signal, new.map_or(ptr::null(), ptr::from_ref), &raw mut old) };
    old
}
