//! The user's directory for what is costly to read and the same in every run.

use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{self, Write as _};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::{env, process};

/// `None` where the user has no private directory for it, as under `sudo` in another's home.
pub(crate) fn directory() -> Option<PathBuf> {
    let base = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|it| it.is_absolute());
    let directory = base.or_else(|| Some(env::home_dir()?.join(".cache")))?.join("proftally");
    let existing = directory.ancestors().find_map(|path| path.metadata().ok())?;
    let is_private =
        existing.uid() == rustix::process::geteuid().as_raw() && existing.mode() & 0o022 == 0;
    is_private.then_some(directory)
}

/// Replaces the file in one step. If that fails, later runs are only slower.
pub(crate) fn keep(path: &Path, parts: &[&[u8]]) {
    let mut draft = path.as_os_str().to_owned();
    draft.push(format!(".{}", process::id()));
    let Ok(mut file) = create(Path::new(&draft)) else { return };
    let written = parts.iter().try_for_each(|part| file.write_all(part));
    if written.and_then(|()| fs::rename(&draft, path)).is_err() {
        let _ = fs::remove_file(draft);
    }
}

fn create(path: &Path) -> io::Result<fs::File> {
    // Other users' programs load the preload libraries from the same directory.
    DirBuilder::new().recursive(true).mode(0o755).create(path.parent().unwrap_or(path))?;
    OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)
}
