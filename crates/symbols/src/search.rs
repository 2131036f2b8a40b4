//! The places where a recorded system's files may be.

use std::env;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use crate::build_id::hex;
use crate::elf::ElfFile;
use crate::{Debuginfod, Error, Warning};

/// Where to look for binaries, debug files and kernel symbols, beyond the usual places.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Search {
    /// The recorded system's root directory, such as a container's.
    pub sysroot: Option<PathBuf>,
    /// Directories of debug files and unstripped binaries.
    pub debug_dirs: Vec<PathBuf>,
    /// A copy of the recorded system's `/proc/kallsyms`.
    pub kallsyms: Option<PathBuf>,
    /// The servers to ask for what is found nowhere else.
    pub debuginfod: Option<Arc<Debuginfod>>,
}

const SYSTEM_DEBUG_DIR: &str = "/usr/lib/debug";
/// The kernel's limit on the symbolic links in one path.
const MAX_LINKS: usize = 40;

/// Lists candidates, the best first. Whoever opens one checks that it is the right file.
#[derive(Clone, Debug)]
pub(crate) struct Finder {
    sysroot: Option<PathBuf>,
    debug_dirs: Vec<PathBuf>,
    perf_cache: Option<PathBuf>,
    /// The first one gets what is fetched.
    debuginfod_caches: Vec<PathBuf>,
    debuginfod: Option<Arc<Debuginfod>>,
}

impl Finder {
    pub(crate) fn new(search: &Search) -> Result<Self, Error> {
        for directory in search.sysroot.iter().chain(&search.debug_dirs) {
            directory.read_dir().map_err(|error| Error::new(directory, error))?;
        }
        let variable = |name| env::var_os(name).filter(|v| !v.is_empty()).map(PathBuf::from);
        let in_home = |name| Some(variable("HOME")?.join(name));
        let user_cache = variable("XDG_CACHE_HOME").or_else(|| in_home(".cache"));
        let debuginfod_caches = [
            variable("DEBUGINFOD_CACHE_PATH"),
            in_home(".debuginfod_client_cache").filter(|older| older.is_dir()),
            user_cache.map(|cache| cache.join("debuginfod_client")),
        ];
        Ok(Self {
            sysroot: search.sysroot.clone(),
            debug_dirs: search.debug_dirs.clone(),
            perf_cache: variable("PERF_BUILDID_DIR").or_else(|| in_home(".debug")),
            debuginfod_caches: debuginfod_caches.into_iter().flatten().collect(),
            debuginfod: search.debuginfod.clone(),
        })
    }

    /// The `executable` or the `debuginfo` with this build id, from a server, if any may be asked.
    pub(crate) fn fetch(&self, build_id: &[u8], kind: &str) -> Option<ElfFile> {
        let servers = self.debuginfod.as_ref().filter(|_| !build_id.is_empty())?;
        servers.fetch(self.debuginfod_caches.first()?, build_id, kind)
    }

    pub(crate) fn may_fetch(&self) -> bool {
        self.debuginfod.is_some()
    }

    /// What went wrong with fetching since the last call.
    pub(crate) fn take_warnings(&self) -> Vec<Warning> {
        let Some(servers) = &self.debuginfod else { return Vec::new() };
        let mut warnings = servers.take_warnings();
        if self.debuginfod_caches.is_empty() {
            let cause = "neither HOME nor DEBUGINFOD_CACHE_PATH is set".to_owned();
            warnings.push(Warning::NotFetched { what: "debug files".to_owned(), cause });
        }
        warnings
    }

    /// The same search on a system with this root.
    pub(crate) fn inside(&self, root: PathBuf) -> Self {
        Self { sysroot: Some(root), ..self.clone() }
    }

    pub(crate) fn has_sysroot(&self) -> bool {
        self.sysroot.is_some()
    }

    /// Where a path of the recorded system is on this one.
    pub(crate) fn recorded(&self, path: &Path) -> PathBuf {
        self.sysroot.as_ref().map_or_else(|| path.to_owned(), |root| resolve_inside(root, path))
    }

    /// The recorded path, then the same path and the same name in each debug directory.
    pub(crate) fn by_path(&self, path: &Path) -> Vec<PathBuf> {
        let mut found = vec![self.recorded(path)];
        for directory in &self.debug_dirs {
            found.push(directory.join(relative(path)));
            found.extend(path.file_name().map(|name| directory.join(name)));
        }
        found
    }

    /// Copies of the binary with this build id.
    pub(crate) fn binaries(&self, build_id: &[u8]) -> Vec<PathBuf> {
        let mut found = self.in_caches(build_id, &["elf", "vdso"], "executable");
        if let Some(entry) = build_id_entry(build_id, "") {
            // An old perf's cache entry is the file itself.
            found.extend(self.perf_cache.iter().map(|cache| cache.join(&entry)));
            found.extend(self.in_debug_dirs(&entry));
        }
        found
    }

    /// Debug files for the binary with this build id.
    pub(crate) fn debug_files(&self, build_id: &[u8]) -> Vec<PathBuf> {
        let entry = build_id_entry(build_id, ".debug");
        let mut found = entry.map(|entry| self.in_debug_dirs(&entry)).unwrap_or_default();
        found.extend(self.in_caches(build_id, &["debug"], "debuginfo"));
        found
    }

    /// Where GDB would look for the file `name` that belongs to the recorded `binary`.
    pub(crate) fn companions(&self, binary: &Path, name: &Path) -> Vec<PathBuf> {
        let directory = binary.parent().unwrap_or(binary);
        let mut found = self.by_path(&directory.join(name));
        found.push(self.recorded(&directory.join(".debug").join(name)));
        found.extend(self.in_debug_dirs(&relative(directory).join(name)));
        found
    }

    /// The copy that `perf record` keeps of this kernel's symbols.
    pub(crate) fn cached_kallsyms(&self, build_id: &[u8]) -> Option<PathBuf> {
        let entry = build_id_entry(build_id, "")?;
        Some(self.perf_cache.as_ref()?.join(entry).join("kallsyms"))
    }

    /// `path` in the user's debug directories, the recorded system's, and this system's.
    pub(crate) fn in_debug_dirs(&self, path: &Path) -> Vec<PathBuf> {
        let system = Path::new(SYSTEM_DEBUG_DIR).join(path);
        let mut found: Vec<_> = self.debug_dirs.iter().map(|dir| dir.join(path)).collect();
        found.extend([self.recorded(&system), system]);
        found.dedup();
        found
    }

    /// A path under `/usr/lib/debug`, in each directory that stands for that one.
    pub(crate) fn moved_with_debug_dir(&self, path: &Path) -> Vec<PathBuf> {
        path.strip_prefix(SYSTEM_DEBUG_DIR).map(|rest| self.in_debug_dirs(rest)).unwrap_or_default()
    }

    fn in_caches(&self, id: &[u8], perf_names: &[&str], debuginfod_name: &str) -> Vec<PathBuf> {
        let Some(entry) = build_id_entry(id, "") else { return Vec::new() };
        let mut found = Vec::new();
        // A debug directory may be a perf cache, unpacked from `perf archive`.
        for cache in self.debug_dirs.iter().chain(&self.perf_cache) {
            found.extend(perf_names.iter().map(|name| cache.join(&entry).join(name)));
        }
        let caches = self.debuginfod_caches.iter();
        found.extend(caches.map(|cache| cache.join(hex(id)).join(debuginfod_name)));
        found
    }
}

fn build_id_entry(build_id: &[u8], extension: &str) -> Option<PathBuf> {
    let (first, rest) = build_id.split_first()?;
    Some(format!(".build-id/{first:02x}/{}{extension}", hex(rest)).into())
}

/// Follows `path` as a process whose root is `root` would: links and `..` never lead out.
fn resolve_inside(root: &Path, path: &Path) -> PathBuf {
    let mut resolved = PathBuf::new();
    let mut pending = path.to_owned();
    let mut links = 0;
    loop {
        let mut components = pending.components();
        let Some(component) = components.next() else { return root.join(resolved) };
        let mut rest = components.as_path().to_owned();
        match component {
            Component::RootDir => resolved.clear(),
            Component::ParentDir => drop(resolved.pop()),
            Component::Normal(name) => match fs::read_link(root.join(&resolved).join(name)) {
                // A directory, which nobody takes for the file.
                Ok(_) if links == MAX_LINKS => return root.to_owned(),
                Ok(target) => (rest, links) = (target.join(rest), links + 1),
                Err(_) => resolved.push(name),
            },
            Component::CurDir | Component::Prefix(_) => {}
        }
        pending = rest;
    }
}

fn relative(path: &Path) -> &Path {
    path.strip_prefix("/").unwrap_or(path)
}

pub(crate) fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}
