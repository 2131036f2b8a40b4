//! Finds or makes a file that `LD_PRELOAD` can name.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{self, Path, PathBuf};
use std::{env, process};

use object::Object;
use proftally_preload::Library;
use rustix::fs::{MemfdFlags, StatVfsMountFlags, memfd_create, statvfs};
use rustix::process::geteuid;

use crate::Error;

/// Names a directory to take the libraries from.
const OVERRIDE: &str = "PROFTALLY_LIBRARY_DIR";

/// A library that stays loadable while this lives.
pub(super) struct Installed {
    path: PathBuf,
    _in_memory: Option<File>,
}

impl Installed {
    /// What `outlives_tool` must still be loadable when this process has ended.
    pub(super) fn find(library: &Library, outlives_tool: bool) -> Result<Self, Error> {
        if library.bytes.is_empty() {
            let reason = "this recorder needs glibc on x86-64 or aarch64";
            return Err(Error::Unavailable(reason.into()));
        }
        let path = match env::var_os(OVERRIDE).filter(|directory| !directory.is_empty()) {
            Some(directory) => Some(chosen(directory.as_ref(), library)?),
            None => packaged(library)
                .or_else(|| cached(library, &users_cache()?))
                .or_else(|| cached(library, &outlives_tool.then(temporary_cache)??)),
        };
        match path {
            Some(path) => Ok(Self { path, _in_memory: None }),
            None => in_memory(library).map_err(Error::during("hold the preload library")),
        }
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }
}

fn chosen(directory: &Path, library: &Library) -> Result<PathBuf, Error> {
    let path = directory.join(library.file_name);
    let refuse = |cause: &dyn std::fmt::Display| {
        Error::Unavailable(format!("cannot preload {} from {OVERRIDE}: {cause}", path.display()))
    };
    let absolute = File::open(&path).and_then(|_| path::absolute(&path));
    let absolute = absolute.map_err(|cause| refuse(&cause))?;
    if !can_preload(&absolute) {
        return Err(refuse(&"its path has a space, a colon or a $, or is mounted noexec"));
    }
    Ok(absolute)
}

/// `PREFIX/lib/proftally`, for a tool in `PREFIX/bin`.
fn packaged(library: &Library) -> Option<PathBuf> {
    let tool = env::current_exe().ok()?;
    let path = tool.parent()?.parent()?.join("lib/proftally").join(library.file_name);
    // Distributions strip it, which leaves the build id.
    let ours = build_id(library.bytes)?;
    (can_preload(&path) && build_id(&fs::read(&path).ok()?) == Some(ours)).then_some(path)
}

fn build_id(library: &[u8]) -> Option<&[u8]> {
    object::File::parse(library).ok()?.build_id().ok()?
}

fn users_cache() -> Option<PathBuf> {
    let base = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|base| base.is_absolute());
    let base = base.or_else(|| Some(env::home_dir()?.join(".cache")))?;
    // Under `sudo` the home may be someone else's.
    base.ancestors().find(|existing| existing.exists()).filter(|existing| is_private(existing))?;
    Some(base.join("proftally"))
}

/// For a service's account, which often has no home.
fn temporary_cache() -> Option<PathBuf> {
    let directory = env::temp_dir().join(format!("proftally-{}", geteuid().as_raw()));
    let _ = DirBuilder::new().mode(0o755).create(&directory);
    // Anyone can put a link there, and point it elsewhere later.
    fs::symlink_metadata(&directory).ok()?.is_dir().then_some(directory)
}

/// A real file also serves children that outlive the tool.
fn cached(library: &Library, directory: &Path) -> Option<PathBuf> {
    let directory = path::absolute(directory).ok()?;
    DirBuilder::new().recursive(true).mode(0o755).create(&directory).ok()?;
    if !is_private(&directory) || !can_preload(&directory) {
        return None;
    }
    let id: String = build_id(library.bytes)?.iter().map(|byte| format!("{byte:02x}")).collect();
    let path = directory.join(format!("{id}-{}", library.file_name));
    if !fs::read(&path).is_ok_and(|bytes| bytes == library.bytes) {
        let mut file = tempfile::NamedTempFile::new_in(&directory).ok()?;
        file.write_all(library.bytes).ok()?;
        file.as_file().set_permissions(Permissions::from_mode(0o644)).ok()?;
        file.persist(&path).ok()?;
    }
    Some(path)
}

fn in_memory(library: &Library) -> io::Result<Installed> {
    let mut file = File::from(memfd_create(library.file_name, MemfdFlags::CLOEXEC)?);
    file.write_all(library.bytes)?;
    let path = format!("/proc/{}/fd/{}", process::id(), file.as_raw_fd()).into();
    Ok(Installed { path, _in_memory: Some(file) })
}

/// The dynamic linker splits its list at spaces and colons, and expands `$`.
fn can_preload(path: &Path) -> bool {
    !path.as_os_str().as_bytes().iter().any(|byte| b" :$".contains(byte))
        && statvfs(path).is_ok_and(|mount| !mount.f_flag.contains(StatVfsMountFlags::NOEXEC))
}

/// Whether it is ours and nobody else can put code there.
fn is_private(directory: &Path) -> bool {
    let is_private =
        |facts: fs::Metadata| facts.uid() == geteuid().as_raw() && facts.mode() & 0o022 == 0;
    fs::metadata(directory).is_ok_and(is_private)
}
