//! The bytes of one ELF file.

use std::borrow::Cow;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use object::{Object, ObjectSection};

use super::contents::Contents;
use crate::Unnamed;

type Bytes = Arc<dyn AsRef<[u8]> + Send + Sync>;

/// A file whose headers have been found sound.
#[derive(Clone)]
pub(crate) struct ElfFile {
    pub(crate) path: PathBuf,
    /// Empty if it has none.
    pub(crate) build_id: Vec<u8>,
    pub(crate) contents: Contents,
    bytes: Bytes,
}

#[derive(Debug)]
pub(crate) enum OpenError {
    Absent,
    /// The path cannot be followed, or leads to no regular file.
    Unreachable(io::Error),
    /// The file is there, but cannot be opened or mapped.
    Unreadable(io::Error),
    NotElf,
    Damaged(object::Error),
}

/// A section's contents, which outlive the file's handle.
#[derive(Clone)]
pub(crate) struct Section {
    pub(crate) address: u64,
    bytes: Bytes,
    range: Range<usize>,
}

impl ElfFile {
    pub(crate) fn open(path: &Path) -> Result<Self, OpenError> {
        let file = Self::of_open(path, Arc::new(open_regular(path)?))?;
        Ok(Self { contents: Contents::Path(path.to_owned()), ..file })
    }

    /// `path` is only what messages call it.
    pub(crate) fn of_open(path: &Path, file: Arc<File>) -> Result<Self, OpenError> {
        let mapped = Self::new(path, Arc::new(map(&file).map_err(OpenError::Unreadable)?))?;
        Ok(Self { contents: Contents::Open(file), ..mapped })
    }

    pub(crate) fn new(path: &Path, bytes: Bytes) -> Result<Self, OpenError> {
        let data = (*bytes).as_ref();
        if !data.starts_with(&object::elf::ELFMAG) {
            return Err(OpenError::NotElf);
        }
        let file = object::File::parse(data).map_err(OpenError::Damaged)?;
        let build_id = file.build_id().ok().flatten().unwrap_or_default().to_owned();
        Ok(Self {
            path: path.to_owned(),
            build_id,
            contents: Contents::Memory(bytes.clone()),
            bytes,
        })
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        (*self.bytes).as_ref()
    }

    /// Reads the headers again, which is cheap. It fails only if the file has been overwritten.
    pub(crate) fn parse(&self) -> Option<object::File<'_>> {
        object::File::parse(self.bytes()).ok()
    }

    /// A section that is there and not empty, inflated if need be.
    pub(crate) fn section(&self, name: &str) -> Option<Section> {
        let file = self.parse()?;
        let section = self.contents(&file.section_by_name(name)?).ok()?;
        (!section.range.is_empty()).then_some(section)
    }

    pub(crate) fn contents(&self, section: &object::Section<'_, '_>) -> object::Result<Section> {
        let (bytes, range): (Bytes, _) = match section.uncompressed_data()? {
            Cow::Borrowed([]) => (self.bytes.clone(), 0..0),
            Cow::Borrowed(data) => {
                let start = section.compressed_file_range()?.offset as usize;
                (self.bytes.clone(), start..start + data.len())
            }
            Cow::Owned(data) => {
                let length = data.len();
                (Arc::new(data), 0..length)
            }
        };
        Ok(Section { address: section.address(), bytes, range })
    }
}

impl Section {
    pub(crate) fn of_whole_file(path: &Path, address: u64) -> Option<Self> {
        let bytes = map(&open_regular(path).ok()?).ok()?;
        Some(Self { address, range: 0..bytes.len(), bytes: Arc::new(bytes) })
    }

    pub(crate) fn truncated(self, length: usize) -> Self {
        Self { range: self.range.start..self.range.end.min(self.range.start + length), ..self }
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &(*self.bytes).as_ref()[self.range.clone()]
    }

    pub(crate) fn copied(self) -> Self {
        Self { bytes: Arc::new(self.bytes().to_vec()), range: 0..self.range.len(), ..self }
    }
}

pub(crate) fn open_regular(path: &Path) -> Result<File, OpenError> {
    let metadata = path.metadata().map_err(|error| match error.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => OpenError::Absent,
        _ => OpenError::Unreachable(error),
    })?;
    // Opening a FIFO or a device that a capture names could block, or do something.
    if !metadata.is_file() {
        return Err(OpenError::Unreachable(io::Error::other("not a regular file")));
    }
    File::open(path).map_err(OpenError::Unreadable)
}

#[allow(unsafe_code)]
fn map(file: &File) -> io::Result<memmap2::Mmap> {
    // SAFETY: the map is only read, and kept only while its image is being named. Linkers and
    // package managers replace a binary and leave the old file intact.
    unsafe { memmap2::Mmap::map(file) }
}

impl OpenError {
    pub(crate) fn reason(self, path: &Path) -> Unnamed {
        let path = path.to_owned();
        let cause = match self {
            Self::Absent => "was not found".to_owned(),
            Self::Unreachable(error) | Self::Unreadable(error) => {
                format!("cannot be read: {error}")
            }
            Self::NotElf => "is not an ELF file".to_owned(),
            Self::Damaged(error) => return Unnamed::Damaged { path, cause: error.to_string() },
        };
        Unnamed::CannotOpen { path, cause }
    }
}
