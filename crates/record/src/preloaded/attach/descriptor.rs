//! Gives a borrowed thread's process a descriptor for one of our files.

use std::fs::{self, File};
use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::MetadataExt;
use std::process;

use object::pod::bytes_of_slice;
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use super::Failure;
use super::borrowed::Borrowed;
use crate::outside::procfs;

/// Does `work` while the process has `file` open under the number that `work` is given.
pub(super) fn lend<T>(
    thread: &mut Borrowed<'_>,
    file: &File,
    work: impl FnOnce(&mut Borrowed<'_>, u64) -> Result<T, Failure>,
) -> Result<T, Failure> {
    let number = match send_through_socket(thread, file) {
        Err(refusal @ Failure::Refused(_)) => open_through_proc(thread, file)?.ok_or(refusal)?,
        sent => sent?,
    };
    let result = work(thread, number);
    close(thread, number)?;
    result
}

fn close(thread: &mut Borrowed<'_>, number: u64) -> Result<(), Failure> {
    thread.system_call(libc::SYS_close, &[number]).map(drop)
}

/// For kernels before 5.6. The process must be our user's and see our `/proc`, and if we die
/// meanwhile, the failure changes its `errno`.
fn open_through_proc(thread: &mut Borrowed<'_>, file: &File) -> Result<Option<u64>, Failure> {
    let path = format!("/proc/{}/fd/{}", process::id(), file.as_raw_fd());
    let identity = |facts: fs::Metadata| (facts.dev(), facts.ino());
    let as_it_sees = fs::metadata(procfs::path(thread.task(), "root") + &path).map(identity);
    if as_it_sees.ok() != Some(identity(file.metadata()?)) {
        return Ok(None);
    }
    let path = thread.place((path + "\0").as_bytes())?;
    let arguments = [libc::AT_FDCWD as u64, path, (libc::O_RDWR | libc::O_CLOEXEC) as u64];
    Ok(thread.system_call(libc::SYS_openat, &arguments)?.ok())
}

/// The process makes a pair of sockets, of which we copy one end.
fn send_through_socket(thread: &mut Borrowed<'_>, file: &File) -> Result<u64, Failure> {
    let refuse = |cause: io::Error| Failure::Refused(format!("it cannot be given a file: {cause}"));
    let (pair, kind) = (thread.place(&[0; 8])?, libc::SOCK_DGRAM | libc::SOCK_CLOEXEC);
    let arguments = [libc::AF_UNIX as u64, kind as u64, 0, pair];
    thread.system_call(libc::SYS_socketpair, &arguments)?.map_err(refuse)?;
    let pair = thread.process.word(pair)?;
    let (ours, theirs) = (pair >> 32, pair & u64::from(u32::MAX));
    let received = match send(thread.process.pid, ours, file) {
        Ok(()) => receive(thread, theirs),
        Err(cause) => Ok(Err(cause)),
    };
    close(thread, ours)?;
    close(thread, theirs)?;
    received?.map_err(refuse)
}

fn send(pid: i32, socket: u64, file: &File) -> io::Result<()> {
    let process =
        pidfd_open(Pid::from_raw(pid).ok_or(io::ErrorKind::NotFound)?, PidfdFlags::empty())?;
    let socket = pidfd_getfd(process, socket as i32, PidfdGetfdFlags::empty())?;
    let (mut room, files) = ([MaybeUninit::uninit(); 64], [file.as_fd()]);
    let mut control = SendAncillaryBuffer::new(&mut room);
    control.push(SendAncillaryMessage::ScmRights(&files));
    sendmsg(socket, &[IoSlice::new(&[])], &mut control, SendFlags::DONTWAIT)?;
    Ok(())
}

fn receive(thread: &mut Borrowed<'_>, socket: u64) -> Result<io::Result<u64>, Failure> {
    // A `struct msghdr` without data, and after it a `struct cmsghdr` with one descriptor.
    const CONTROL: u64 = 56;
    const CONTROL_DATA: u64 = CONTROL + 16;
    let message = thread.place(&[])?;
    let words = [0, 0, 0, 0, message + CONTROL, 24, 0, 0, 0, u64::MAX];
    thread.place(bytes_of_slice(&words))?;
    let flags = (libc::MSG_CMSG_CLOEXEC | libc::MSG_DONTWAIT) as u64;
    let result = thread.system_call(libc::SYS_recvmsg, &[socket, message, flags])?;
    let number = u64::try_from(thread.process.word(message + CONTROL_DATA)? as i32);
    Ok(result.and_then(|_| number.map_err(|_| io::Error::from_raw_os_error(libc::EMFILE))))
}
