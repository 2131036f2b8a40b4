//! Reads parts of an ELF file long after it was found, without keeping it mapped.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

/// Where a file's bytes can be read again.
#[derive(Clone)]
pub(crate) enum Contents {
    Path(PathBuf),
    /// It stays the same file if its path is given to another.
    Open(Arc<File>),
    Memory(Arc<dyn AsRef<[u8]> + Send + Sync>),
}

impl Contents {
    pub(crate) fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        match self {
            Self::Path(path) => File::open(path)?.read_exact_at(buffer, offset),
            Self::Open(file) => file.read_exact_at(buffer, offset),
            Self::Memory(bytes) => {
                let rest = usize::try_from(offset).ok().and_then(|at| (**bytes).as_ref().get(at..));
                io::Read::read_exact(&mut rest.unwrap_or_default(), buffer)
            }
        }
    }
}
