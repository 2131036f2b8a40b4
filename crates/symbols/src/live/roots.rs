//! The root directories and pids that processes have in their containers.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use crate::search::Finder;

/// Each keeps a container's mounts alive.
const MAX_ROOTS: usize = 64;

/// A root directory other than ours.
pub(crate) struct Root {
    identity: Identity,
    /// It looks inside this root.
    pub(crate) finder: Finder,
    _directory: File,
    /// Without it, what is mounted below the root would go with the last process.
    _mount_namespace: File,
}

/// The root directory's device and inode, and the inode of the mount namespace.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Identity([u64; 3]);

/// A process as it sees itself.
#[derive(Clone)]
pub(crate) struct Home {
    /// `None` if it is ours.
    pub(crate) root: Option<Arc<Root>>,
    pub(crate) pid: i32,
}

#[derive(Default)]
pub(super) struct Roots {
    /// `None` if `/proc` is missing, or numbers processes as another pid namespace does.
    ours: OnceLock<Option<Identity>>,
    others: Vec<Arc<Root>>,
}

impl Roots {
    pub(super) fn all(&self) -> &[Arc<Root>] {
        &self.others
    }

    /// `None` if the process has our root, or has ended, or there is no room for another.
    pub(super) fn of(&mut self, finder: &Finder, pid: i32, has_room: bool) -> Option<Arc<Root>> {
        let process = PathBuf::from(format!("/proc/{pid}"));
        let ours = self.ours()?;
        let identity = Identity::of(&process).filter(|&identity| identity != ours)?;
        if let Some(known) = self.others.iter().find(|root| root.identity == identity) {
            return Some(Arc::clone(known));
        }
        if !has_room || self.others.len() == MAX_ROOTS {
            return None;
        }
        let mut options = File::options();
        let directory = options.read(true).custom_flags(libc::O_PATH).open(process.join("root"));
        let directory = directory.ok()?;
        let root = Arc::new(Root {
            identity,
            finder: finder.inside(format!("/proc/self/fd/{}", directory.as_raw_fd()).into()),
            _directory: directory,
            _mount_namespace: File::open(process.join("ns/mnt")).ok()?,
        });
        self.others.push(Arc::clone(&root));
        Some(root)
    }

    /// `None` if the process has ended, or its root cannot be held.
    pub(super) fn home(&mut self, finder: &Finder, pid: i32, has_room: bool) -> Option<Home> {
        let process = PathBuf::from(format!("/proc/{pid}"));
        let root = self.of(finder, pid, has_room);
        if root.is_none() && Identity::of(&process)? != self.ours()? {
            return None;
        }
        let status = fs::read(process.join("status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        let pids = status.lines().find_map(|line| line.strip_prefix("NSpid:"));
        let innermost = pids.and_then(|pids| pids.split_whitespace().last()?.parse().ok());
        Some(Home { root, pid: innermost.unwrap_or(pid) })
    }

    fn ours(&self) -> Option<Identity> {
        *self.ours.get_or_init(|| {
            let process = Path::new("/proc/self");
            let is_ours =
                fs::read_link(process).ok()? == Path::new(&std::process::id().to_string());
            Identity::of(process).filter(|_| is_ours)
        })
    }
}

impl Identity {
    fn of(process: &Path) -> Option<Self> {
        let root = process.join("root").metadata().ok()?;
        Some(Self([root.dev(), root.ino(), process.join("ns/mnt").metadata().ok()?.ino()]))
    }
}

impl Home {
    /// Where its JIT map can be opened from here.
    pub(crate) fn jit_map(&self) -> PathBuf {
        let path = jit_map_of(self.pid);
        self.root.as_ref().map_or(path.clone(), |root| root.finder.recorded(&path))
    }

    /// Processes with equal keys write the same JIT map.
    pub(crate) fn key(&self) -> (Option<Identity>, i32) {
        (self.root.as_ref().map(|root| root.identity), self.pid)
    }
}

pub(crate) fn jit_map_of(pid: i32) -> PathBuf {
    format!("/tmp/perf-{pid}.map").into()
}
