//! The helper process. It is a fork of ours, and ends when its socket is closed.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::mem;
use std::net::Shutdown;
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::os::unix::net::UnixStream;

use rustix::io::retry_on_intr;
use rustix::process::{Pid, Resource, Rlimit, WaitOptions, getrlimit, setrlimit, waitpid};

use super::messages::Request;
use crate::target;

pub(super) struct Helper {
    pid: Pid,
    socket: UnixStream,
}

impl Helper {
    /// Runs `serve` in a new process, under the rules of [`target::fork`].
    pub(super) fn fork(serve: impl FnOnce(UnixStream)) -> io::Result<Self> {
        let (socket, helpers_socket) = UnixStream::pair()?;
        let pid = target::fork(|| {
            isolate(helpers_socket.as_raw_fd());
            serve(helpers_socket);
        })?;
        Ok(Self { pid, socket })
    }

    /// Returns the messages of the reply.
    pub(super) fn ask(&mut self, request: Request) -> io::Result<Vec<u8>> {
        let ended = |_| io::Error::other("it has ended");
        self.socket.write_all(&request.encode()).map_err(ended)?;
        let mut length = [0; size_of::<usize>()];
        self.socket.read_exact(&mut length).map_err(ended)?;
        let mut reply = vec![0; usize::from_ne_bytes(length)];
        self.socket.read_exact(&mut reply).map_err(ended)?;
        Ok(reply)
    }
}

impl Drop for Helper {
    /// When the helper exits, the kernel detaches the threads that it traced, without a stop.
    fn drop(&mut self) {
        let _ = self.socket.shutdown(Shutdown::Both);
        let _ = retry_on_intr(|| waitpid(Some(self.pid), WaitOptions::empty()));
    }
}

fn isolate(socket: RawFd) {
    // Each thread needs a descriptor for each event.
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
    let entries = fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let open: Vec<RawFd> = entries.filter_map(|fd| fd.file_name().to_str()?.parse().ok()).collect();
    for fd in open {
        if fd != socket && fd != libc::STDERR_FILENO {
            // SAFETY: its owner is in a frame of the parent, to which this process never returns.
            unsafe { libc::close(fd) };
        }
    }
    // SAFETY: the name ends in a NUL, and the default action needs no handler. While `SIGCHLD` is
    // ignored, the kernel sends none for a tracee's stop.
    unsafe {
        libc::prctl(libc::PR_SET_NAME, c"proftally-count".as_ptr());
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
    }
}

/// A file that is readable when a tracee has stopped or ended. `SIGCHLD` must be blocked.
pub(super) fn child_signals() -> io::Result<File> {
    // SAFETY: a zeroed set is empty, and a new descriptor has no other owner.
    unsafe {
        let mut set = mem::zeroed();
        libc::sigaddset(&raw mut set, libc::SIGCHLD);
        match libc::signalfd(-1, &raw const set, libc::SFD_NONBLOCK) {
            -1 => Err(io::Error::last_os_error()),
            fd => Ok(File::from_raw_fd(fd)),
        }
    }
}
