//! What a process's descriptors stand for, and which of them `poll`, `select` and `epoll` watch.

use std::fs;
use std::os::unix::ffi::OsStringExt;

use foldhash::HashMap;
use proftally_capture::TaskId;

use crate::outside::{kernel, procfs};
use crate::target::now;

/// Of the descriptors that one call watches, so many are named.
const MOST_WATCHED: usize = 16;
/// Entries of `poll` can be unused, so more are read.
const POLL_ENTRIES: usize = 256;
/// How long the list of an epoll instance with more than [`MOST_WATCHED`] descriptors is kept.
const LARGE_LIST_LIFE_NS: u64 = 1_000_000_000;

#[derive(Debug, PartialEq, Eq)]
pub(in crate::outside) enum Open {
    Path(Vec<u8>),
    Pipe,
    Socket {
        fd: i32,
        inode: u64,
    },
    /// Such as `eventfd` or `timerfd`.
    Anonymous(Vec<u8>),
}

impl Open {
    /// `AT_FDCWD` stands for the working directory.
    pub(super) fn read(task: TaskId, fd: i32) -> Option<Self> {
        let name = if fd == libc::AT_FDCWD { "cwd".to_owned() } else { format!("fd/{fd}") };
        let link = fs::read_link(procfs::path(task, &name)).ok()?.into_os_string().into_vec();
        let bare = |text: &[u8]| -> Vec<u8> {
            text.iter().copied().filter(|byte| !b"[]".contains(byte)).collect()
        };
        Some(if link.starts_with(b"pipe:") {
            Self::Pipe
        } else if let Some(inode) = link.strip_prefix(b"socket:") {
            Self::Socket { fd, inode: str::from_utf8(&bare(inode)).ok()?.parse().ok()? }
        } else if let Some(kind) = link.strip_prefix(b"anon_inode:") {
            Self::Anonymous(bare(kind))
        } else {
            Self::Path(link)
        })
    }
}

/// The descriptors in an array of `struct pollfd`.
pub(super) fn polled(task: TaskId, address: u64, count: u64) -> Vec<i32> {
    const SIZE: usize = size_of::<libc::pollfd>();
    let mut buffer = [0; POLL_ENTRIES * SIZE];
    let length = (count as u32 as usize).min(POLL_ENTRIES) * SIZE;
    let (entries, _) =
        kernel::read_memory(task, address, &mut buffer[..length]).as_chunks::<SIZE>();
    let fds = entries.iter().map(|&[a, b, c, d, ..]| i32::from_ne_bytes([a, b, c, d]));
    fds.filter(|&fd| fd >= 0).take(MOST_WATCHED).collect()
}

/// The descriptors below `limit` in the `fd_set`s at these addresses.
pub(super) fn selected(task: TaskId, limit: u64, sets: [u64; 3], is_narrow: bool) -> Vec<i32> {
    let limit = (limit as u32 as usize).min(libc::FD_SETSIZE);
    let word_bytes = if is_narrow { 4 } else { size_of::<usize>() };
    let mut fds = Vec::new();
    for address in sets.into_iter().filter(|&address| address != 0) {
        let mut buffer = [0; libc::FD_SETSIZE / 8];
        let bytes = kernel::read_memory(task, address, &mut buffer);
        for fd in 0..limit {
            let index =
                if cfg!(target_endian = "big") { (fd / 8) ^ (word_bytes - 1) } else { fd / 8 };
            if bytes.get(index).is_some_and(|byte| byte >> (fd % 8) & 1 == 1) {
                fds.push(fd as i32);
            }
        }
    }
    fds.truncate(MOST_WATCHED);
    fds
}

/// Listing an epoll instance takes time for each of its descriptors, and keeps the program from
/// changing it meanwhile. So large lists are kept for a while, as numbers that are named anew.
#[derive(Default)]
pub(super) struct Epolls {
    large: HashMap<(i32, i32), Vec<i32>>,
    expiry: u64,
}

impl Epolls {
    /// The lowest descriptors that the instance watches.
    pub(super) fn watched(&mut self, task: TaskId, epoll: i32) -> Vec<i32> {
        let time = now();
        if time > self.expiry {
            self.large.clear();
            self.expiry = time + LARGE_LIST_LIFE_NS;
        }
        if let Some(fds) = self.large.get(&(task.pid, epoll)) {
            return fds.clone();
        }
        let text = fs::read_to_string(procfs::path(task, &format!("fdinfo/{epoll}")));
        let mut fds: Vec<i32> = Vec::new();
        for entry in text.unwrap_or_default().lines().filter_map(|line| line.strip_prefix("tfd:")) {
            fds.extend(entry.split_ascii_whitespace().next().and_then(|fd| fd.parse::<i32>().ok()));
        }
        fds.sort_unstable();
        if fds.len() > MOST_WATCHED {
            fds.truncate(MOST_WATCHED);
            self.large.insert((task.pid, epoll), fds.clone());
        }
        fds
    }
}
