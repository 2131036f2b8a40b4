//! Finds the files of running processes through `/proc`, and keeps them open.
//!
//! Names are looked up long after a map appears. By then its process may have ended, its container
//! may be gone, and a deploy may have put another file at its path.

mod from_memory;
mod roots;

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use proftally_capture::proc_maps;
use rustix::process::{Resource, getrlimit};

pub(crate) use self::roots::{Home, jit_map_of};
use self::roots::{Root, Roots};
use crate::build_id::{hex, same_build};
use crate::elf::{Binary, ElfFile, open_regular};
use crate::search::{Finder, path_of};
use crate::{ImageId, Map, Unnamed};

const DELETED: &[u8] = b" (deleted)";
const MAX_DESCRIPTORS: u64 = 2048;
/// The recorders need descriptors more: they keep these, and three quarters of the rest.
const RESERVED_DESCRIPTORS: u64 = 64;

#[derive(Default)]
pub(crate) struct Live {
    roots: Roots,
    /// `None` for a file that is left to be found at its path.
    files: HashMap<ImageId, Option<Held>>,
    descriptors: u64,
    /// Of processes with a root or a pid of their own, by their pid in the events.
    homes: HashMap<i32, Home>,
    jit_maps: HashMap<ImageId, JitMap>,
}

struct Held {
    source: Source,
    /// Its debug files may be there too.
    root: Option<Arc<Root>>,
}

enum Source {
    File(Arc<File>),
    /// What the process had loaded of it.
    Memory(ElfFile),
}

/// Where a process in a container writes the names of its generated code.
pub(crate) struct JitMap {
    pub(crate) home: Home,
    /// The map, if it was there early. Removing a container deletes its files.
    pub(crate) file: Option<File>,
}

impl Live {
    /// Takes hold of the file of `map`, which the process `pid` has or had.
    pub(crate) fn hold(&mut self, finder: &Finder, image: ImageId, pid: i32, map: &Map<'_>) {
        let can_be_checked = map.inode != 0 || !map.build_id.is_empty();
        if !can_be_checked || !map.path.starts_with(b"/") || self.files.contains_key(&image) {
            return;
        }
        let path = undeleted(map.path);
        let open = |path: PathBuf| open_if_mapped(&path, map);
        let mut root = self.roots.of(finder, pid, spare_descriptors(self.descriptors));
        let at_own_path = open(path.to_owned());
        let is_at_own_path = at_own_path.is_some();
        let mut file = at_own_path
            .or_else(|| open(finder.inside(format!("/proc/{pid}/root").into()).recorded(path)))
            .or_else(|| open(format!("/proc/{pid}/exe").into()));
        if file.is_none() {
            // A process that has ended may have lived in the container of another.
            for other in self.roots.all() {
                if let Some(found) = open(other.finder.recorded(path)) {
                    (file, root) = (Some(found), Some(Arc::clone(other)));
                    break;
                }
            }
        }
        let Some(source) = file.map(Source::File).or_else(|| through_maps(pid, map)) else {
            return;
        };
        // Half of the descriptors are kept for files that have no other way to be found.
        let used = if is_at_own_path { self.descriptors * 2 } else { self.descriptors };
        let has_room = spare_descriptors(used);
        self.descriptors += u64::from(has_room);
        self.files.insert(image, has_room.then_some(Held { source, root }));
    }

    /// Notes the root of a process, for the files of those in it that end before we can look.
    pub(crate) fn note_root(&mut self, finder: &Finder, pid: i32) {
        self.roots.of(finder, pid, spare_descriptors(self.descriptors));
    }

    /// Notes where a process would write a JIT map, for when it turns out to have generated code.
    pub(crate) fn note_home(&mut self, finder: &Finder, pid: i32, outer_pid: i32) {
        match self.roots.home(finder, outer_pid, spare_descriptors(self.descriptors)) {
            Some(home) if home.root.is_some() || home.pid != outer_pid => {
                self.homes.insert(pid, home);
            }
            _ => drop(self.homes.remove(&pid)),
        }
    }

    /// `image` is the code that the process `pid` generates.
    pub(crate) fn note_generated_code(&mut self, finder: &Finder, image: ImageId, pid: i32) {
        let has_room = spare_descriptors(self.descriptors * 2);
        let home = self.homes.get(&pid).cloned().or_else(|| self.roots.home(finder, pid, has_room));
        let Some(home) = home.filter(|home| home.root.is_some() || home.pid != pid) else { return };
        let file = has_room.then(|| open_regular(&home.jit_map()).ok()).flatten();
        self.descriptors += u64::from(file.is_some());
        self.jit_maps.insert(image, JitMap { home, file });
    }

    pub(crate) fn jit_map(&self, image: ImageId) -> Option<&JitMap> {
        self.jit_maps.get(&image)
    }

    /// What finds the debug files of an image in a container.
    pub(crate) fn finder(&self, image: ImageId) -> Option<&Finder> {
        Some(&self.files.get(&image)?.as_ref()?.root.as_ref()?.finder)
    }

    /// `None` if the file is not held, or has been overwritten with another build.
    pub(crate) fn open(
        &self,
        finder: &Finder,
        image: ImageId,
        path: &[u8],
        build_id: &[u8],
    ) -> Option<Binary> {
        let path = undeleted(path);
        match &self.files.get(&image)?.as_ref()?.source {
            Source::File(file) => {
                let main = ElfFile::of_open(path, Arc::clone(file)).ok()?;
                let is_recorded = build_id.is_empty() || same_build(build_id, &main.build_id);
                is_recorded.then(|| Binary::new(finder, path, main))
            }
            Source::Memory(copy) => {
                let mut binary = Binary::new(finder, path, copy.clone());
                binary.debug_file_fault =
                    Some(Unnamed::OnlyInMemory { build_id: hex(&copy.build_id) });
                Some(binary)
            }
        }
    }
}

fn spare_descriptors(used: u64) -> bool {
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    used < (limit.saturating_sub(RESERVED_DESCRIPTORS) / 4).min(MAX_DESCRIPTORS)
}

fn undeleted(path: &[u8]) -> &Path {
    path_of(path.strip_suffix(DELETED).unwrap_or(path))
}

/// Opens `path` if it is the file of `map`.
fn open_if_mapped(path: &Path, map: &Map<'_>) -> Option<Arc<File>> {
    let file = Arc::new(open_regular(path).ok()?);
    let is_mapped = if map.build_id.is_empty() {
        is_same_inode(file.metadata().ok()?.ino(), map.inode)
    } else {
        same_build(map.build_id, &ElfFile::of_open(path, Arc::clone(&file)).ok()?.build_id)
    };
    is_mapped.then_some(file)
}

/// Overlay file systems put a layer's number in the upper bits.
fn is_same_inode(one: u64, other: u64) -> bool {
    one as u32 == other as u32
}

/// A file that has no path any more: from `map_files`, which takes privilege, or else from memory.
fn through_maps(pid: i32, map: &Map<'_>) -> Option<Source> {
    let listing = fs::read(format!("/proc/{pid}/maps")).ok()?;
    let mapped = proc_maps::regions(&listing).find(|it| it.range.contains(&map.range.start))?;
    if map.build_id.is_empty() && !is_same_inode(mapped.inode, map.inode) {
        return None;
    }
    let link = format!("/proc/{pid}/map_files/{:x}-{:x}", mapped.range.start, mapped.range.end);
    if let Some(file) = open_if_mapped(Path::new(&link), map) {
        return Some(Source::File(file));
    }
    let first = proc_maps::regions(&listing)
        .take_while(|region| region.range.start <= mapped.range.start)
        .filter(|region| {
            (region.offset, region.inode, region.path) == (0, mapped.inode, mapped.path)
        })
        .last()?;
    let memory = File::open(format!("/proc/{pid}/mem")).ok()?;
    let bytes = from_memory::rebuild(&memory, first.range.start)?;
    let copy = ElfFile::new(path_of(mapped.path), Arc::new(bytes)).ok()?;
    let is_mapped = map.build_id.is_empty() || same_build(map.build_id, &copy.build_id);
    is_mapped.then_some(Source::Memory(copy))
}
