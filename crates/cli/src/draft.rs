//! A file under construction. It has no name until it is whole, so nothing is left of it however
//! the tool ends.

use std::fs::{self, File, Permissions};
use std::io::{self, Seek};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use rustix::fs::{Access, AtFlags, CWD, Mode, OFlags};

use crate::every::Numbering;
use crate::output::{cannot_write, resolved, substitute};
use crate::signals;

/// Who may read a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Readers {
    /// Those who could read the file that it replaces, or else whom the umask allows.
    AsUsual,
    /// Its owner alone.
    Owner,
}

/// A file under construction.
#[derive(Debug)]
pub(crate) struct Draft {
    file: File,
    /// In a live run it may still hold `%p`.
    path: PathBuf,
    /// Fills in `%n` and `%t`.
    numbering: Option<Numbering>,
    readers: Readers,
}

impl Draft {
    /// Starts a file in the directory of `path`, if `path` can be replaced.
    pub(crate) fn new(path: &Path, readers: Readers) -> anyhow::Result<Self> {
        let file = open_unnamed(&resolved(path), readers).with_context(|| cannot_write(path))?;
        Ok(Self { file, path: path.to_owned(), numbering: None, readers })
    }

    /// Starts a file that is named after the period in which it is committed.
    pub(crate) fn numbered(
        pattern: &Path,
        numbering: &Numbering,
        readers: Readers,
    ) -> anyhow::Result<Self> {
        let draft = Self::new(Numbering::shared_part(pattern), readers)?;
        Ok(Self { path: pattern.to_owned(), numbering: Some(numbering.clone()), ..draft })
    }

    /// A handle to write through.
    pub(crate) fn file(&self) -> io::Result<File> {
        self.file.try_clone()
    }

    /// Puts the file in its place if `written` is a success. `pid` is the recorded process, for `%p`.
    pub(crate) fn commit(self, written: io::Result<()>, pid: Option<u32>) -> anyhow::Result<()> {
        let mut path = match pid {
            Some(pid) => substitute(&self.path, "%p", pid.to_string().as_bytes()),
            None => self.path.clone(),
        };
        if let Some(numbering) = &self.numbering {
            path = numbering.prepare(&path)?;
        }
        written.and_then(|()| self.put_at(&resolved(&path))).with_context(|| cannot_write(&path))
    }

    fn put_at(&self, path: &Path) -> io::Result<()> {
        if self.link_at(path).is_ok() {
            return Ok(());
        }
        // A link cannot replace a file, so the draft needs another name for a moment.
        signals::uninterrupted(|| {
            let mut builder = tempfile::Builder::new();
            builder.prefix(".proftally-").permissions(Permissions::from_mode(self.readers.mode()));
            let named = match builder.make_in(directory_of(path), |name| self.link_at(name)) {
                Ok(link) => link.into_temp_path(),
                // Without `O_TMPFILE`, as on NFS, a file that has no name cannot get one.
                Err(_) => {
                    let mut copy = builder.tempfile_in(directory_of(path))?;
                    let mut content = &self.file;
                    content.rewind()?;
                    io::copy(&mut content, copy.as_file_mut())?;
                    copy.into_temp_path()
                }
            };
            if self.readers == Readers::AsUsual
                && let Ok(old) = fs::metadata(path)
            {
                fs::set_permissions(&named, old.permissions())?;
            }
            Ok(named.persist(path)?)
        })
    }

    fn link_at(&self, path: &Path) -> io::Result<()> {
        let descriptor = format!("/proc/self/fd/{}", self.file.as_raw_fd());
        Ok(rustix::fs::linkat(CWD, descriptor, CWD, path, AtFlags::SYMLINK_FOLLOW)?)
    }
}

impl Readers {
    fn mode(self) -> u32 {
        match self {
            Self::AsUsual => 0o666,
            Self::Owner => 0o600,
        }
    }
}

fn open_unnamed(path: &Path, readers: Readers) -> io::Result<File> {
    if path.is_dir() {
        return Err(io::ErrorKind::IsADirectory.into());
    }
    if path.exists() {
        rustix::fs::access(path, Access::WRITE_OK)?;
    }
    let directory = directory_of(path);
    // This error names no temporary file, unlike `tempfile`'s.
    rustix::fs::access(directory, Access::WRITE_OK)?;
    let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
    match rustix::fs::open(directory, flags, Mode::from_raw_mode(readers.mode())) {
        Ok(file) => Ok(file.into()),
        Err(_) => tempfile::tempfile_in(directory),
    }
}

fn directory_of(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new("."))
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_draft_that_cannot_be_linked_is_copied() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("report");
        // This is what a file system without `O_TMPFILE` gives.
        let mut file = tempfile::NamedTempFile::new_in(&directory).unwrap().into_file();
        file.write_all(b"new").unwrap();
        let draft = Draft { file, path: path.clone(), numbering: None, readers: Readers::Owner };
        assert!(draft.link_at(&path).is_err());
        draft.commit(Ok(()), None).unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"new");
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
        assert_eq!(fs::read_dir(&directory).unwrap().count(), 1);
    }
}
