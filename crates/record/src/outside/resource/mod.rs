//! What a blocked system call waits for.
//!
//! What can change when the thread wakes, such as the file behind a descriptor, is
//! [found](Resources::find) anew while it sleeps. [Naming](Resources::name) it can take longer.

mod descriptors;
mod sockets;
mod unix;

use std::collections::BTreeSet;

use proftally_capture::TaskId;

use super::kernel;
use super::procfs::{self, Call};
use crate::futex::{Futexes, Wait};
use descriptors::{Epolls, Open};
use sockets::Sockets;

/// A list of what one call waits for has at most this many names.
const LISTED_NAMES: usize = 3;
const PATH_BYTES: usize = libc::PATH_MAX as usize;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Resource {
    /// Nothing but time, or nothing that we can name.
    #[default]
    None,
    Named {
        name: Vec<u8>,
        /// A later look at the same sleep may find a better name, as when a child has yet to `exec`.
        is_provisional: bool,
    },
    Futex(Wait),
}

impl Resource {
    pub(crate) fn is_provisional(&self) -> bool {
        matches!(self, Self::Named { is_provisional: true, .. })
    }

    /// Whether it says no more than the kind of thing that is waited for.
    pub(crate) fn is_vague(&self) -> bool {
        match self {
            Self::None => true,
            Self::Named { name, is_provisional } => *is_provisional && !name.contains(&b' '),
            Self::Futex(_) => false,
        }
    }
}

/// A resource before it has a name.
pub(super) enum Subject {
    Known(Resource),
    Files(Vec<Open>),
    FileLock(Open),
    /// One child, or any.
    Child(Option<i32>),
}

pub(super) struct Resources {
    are_names_wanted: bool,
    sockets: Sockets,
    epolls: Epolls,
    pub(super) futexes: Futexes,
}

impl Resources {
    pub(super) fn new(are_names_wanted: bool) -> Self {
        let (sockets, epolls, futexes) = Default::default();
        Self { are_names_wanted, sockets, epolls, futexes }
    }

    /// `name` is the call's, and `is_narrow` says that the program is a 32-bit one.
    pub(super) fn find(
        &mut self,
        task: TaskId,
        call: &Call,
        name: Option<&str>,
        is_narrow: bool,
    ) -> Subject {
        let [first, second, third, fourth, ..] = call.arguments;
        let name = name.unwrap_or_default();
        let name = name.strip_suffix("_time64").unwrap_or(name);
        let files = |fds: &[i32]| {
            Subject::Files(fds.iter().filter_map(|&fd| Open::read(task, fd)).collect())
        };
        match name {
            "futex" => Subject::Known(
                self.futexes
                    .identify(task, call, is_narrow)
                    .map_or(Resource::None, Resource::Futex),
            ),
            _ if !self.are_names_wanted => Subject::Known(Resource::None),

            "read" | "readv" | "pread64" | "preadv" | "preadv2" | "write" | "writev"
            | "pwrite64" | "pwritev" | "pwritev2" | "fsync" | "fdatasync" | "syncfs"
            | "sync_file_range" | "sync_file_range2" | "fallocate" | "ftruncate"
            | "ftruncate64" | "fstat" | "fstat64" | "fstatfs" | "fchmod" | "fchown" | "lseek"
            | "getdents" | "getdents64" | "readahead" | "fadvise64" | "ioctl" | "accept"
            | "accept4" | "connect" | "recv" | "recvfrom" | "recvmsg" | "recvmmsg" | "send"
            | "sendto" | "sendmsg" | "sendmmsg" | "vmsplice" | "mq_timedsend"
            | "mq_timedreceive" | "io_uring_enter" => files(&[first as i32]),
            "sendfile" | "sendfile64" | "tee" => files(&[first as i32, second as i32]),
            "splice" | "copy_file_range" => files(&[first as i32, third as i32]),
            "flock" | "fcntl" | "fcntl64" => {
                Open::read(task, first as i32).map_or(files(&[]), Subject::FileLock)
            }

            "poll" | "ppoll" => files(&descriptors::polled(task, first, second)),
            "select" | "_newselect" | "pselect6" => {
                files(&descriptors::selected(task, first, [second, third, fourth], is_narrow))
            }
            "epoll_wait" | "epoll_pwait" | "epoll_pwait2" => {
                files(&self.epolls.watched(task, first as i32))
            }

            "open" | "creat" | "stat" | "lstat" | "access" | "statfs" | "truncate" | "unlink"
            | "rename" | "mkdir" | "rmdir" | "readlink" => path(task, libc::AT_FDCWD, first),
            "openat" | "openat2" | "newfstatat" | "fstatat" | "statx" | "faccessat"
            | "faccessat2" | "unlinkat" | "renameat" | "renameat2" | "mkdirat" | "readlinkat"
            | "linkat" => path(task, first as i32, second),

            "wait4" | "waitpid" => Subject::Child(Some(first as i32).filter(|&pid| pid > 0)),
            "waitid" if first == u64::from(libc::P_PID) => Subject::Child(Some(second as i32)),
            "waitid" => Subject::Child(None),
            // These block until the newest child has called `exec`.
            "vfork" | "clone" | "clone3" => match procfs::children(task).pop() {
                Some(child) => Subject::Child(Some(child)),
                None => Subject::Known(Resource::None),
            },
            _ => Subject::Known(Resource::None),
        }
    }

    pub(super) fn name(&mut self, task: TaskId, subject: Subject) -> Resource {
        match subject {
            Subject::Known(resource) => resource,
            Subject::Files(files) => self.name_files(task, files),
            Subject::FileLock(Open::Path(path)) => {
                Resource::Named { name: [b"lock on ", &path[..]].concat(), is_provisional: false }
            }
            Subject::FileLock(other) => self.name_files(task, vec![other]),
            Subject::Child(pid) => name_children(task, pid),
        }
    }

    fn name_files(&mut self, task: TaskId, mut files: Vec<Open>) -> Resource {
        // An event loop's own descriptors say nothing beside a socket or a file.
        if files.iter().any(|file| !matches!(file, Open::Anonymous(_))) {
            files.retain(|file| !matches!(file, Open::Anonymous(_)));
        }
        let mut is_provisional = false;
        let mut names = BTreeSet::new();
        for file in files {
            names.insert(match file {
                Open::Path(name) | Open::Anonymous(name) => name,
                Open::Pipe => b"pipe".to_vec(),
                Open::Socket { fd, inode } => {
                    let (name, is_final) = self.sockets.name(task, fd, inode);
                    is_provisional |= !is_final;
                    name
                }
            });
        }
        if names.is_empty() {
            return Resource::None;
        }
        Resource::Named { name: list(names), is_provisional }
    }
}

/// The path at `address`, which is relative to the directory of descriptor `directory`.
fn path(task: TaskId, directory: i32, address: u64) -> Subject {
    let mut buffer = [0; PATH_BYTES];
    let bytes = kernel::read_memory(task, address, &mut buffer);
    let Some(path) = memchr::memchr(0, bytes).map(|end| &bytes[..end]) else {
        return Subject::Known(Resource::None);
    };
    let base = if path.starts_with(b"/") { None } else { Open::read(task, directory) };
    Subject::Files(vec![match base {
        Some(base) if path.is_empty() => base,
        Some(Open::Path(base)) => {
            let base = base.strip_suffix(b"/").unwrap_or(&base);
            Open::Path([base, b"/", path.strip_prefix(b"./").unwrap_or(path)].concat())
        }
        _ => Open::Path(path.to_vec()),
    }])
}

/// Children go by their programs' names, so that the waits for many runs of one program add up.
fn name_children(task: TaskId, only: Option<i32>) -> Resource {
    let mut children = procfs::children(task);
    if children.is_empty() {
        children = procfs::children(TaskId { tid: task.pid, ..task });
    }
    if let Some(pid) = only {
        // Within a pid namespace the program has other numbers for its children than we have.
        if children.contains(&pid) || procfs::parent(pid) == Some(task.pid) {
            children = vec![pid];
        }
    }
    let names = children.iter().filter_map(|&pid| procfs::name(TaskId { pid, tid: pid }));
    let name = [&b"child "[..], &list(names.collect())].concat().trim_ascii_end().to_vec();
    Resource::Named { name, is_provisional: true }
}

fn list(names: BTreeSet<Vec<u8>>) -> Vec<u8> {
    let has_more = names.len() > LISTED_NAMES;
    let mut text = Vec::from_iter(names.into_iter().take(LISTED_NAMES)).join(&b", "[..]);
    if has_more {
        text.extend(b" and more");
    }
    text
}
