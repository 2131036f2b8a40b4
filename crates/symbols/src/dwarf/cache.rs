//! Keeps the inflated debug sections of the system's libc on disk, since nearly every report with
//! lines needs them.
//!
//! A file holds a section, and then the CRC-32 of its compressed and of its inflated bytes. A newer
//! libc takes the place of the older one.

use std::path::{Path, PathBuf};

use object::{CompressionFormat, ObjectSection};

use crate::elf::{Binary, ElfFile, Section};
use crate::user_cache;

/// A smaller section is inflated in under a millisecond.
const SMALLEST: u64 = 256 << 10;

/// The directory for the sections of this debug file, if they are kept.
pub(super) fn directory_for(binary: &Binary, file: &ElfFile) -> Option<PathBuf> {
    let name = binary.recorded_path.file_name()?.to_str()?;
    let is_libc = name.starts_with("libc.so") || name.starts_with("libc-2.");
    if is_libc && file.path.starts_with("/usr/lib/debug") { user_cache::directory() } else { None }
}

/// The contents of `section`, from the cache if they are there and sound.
pub(super) fn contents(
    directory: &Path,
    file: &ElfFile,
    name: &str,
    section: &object::Section<'_, '_>,
) -> object::Result<Section> {
    let compressed = section.compressed_data()?;
    if compressed.format == CompressionFormat::None || compressed.uncompressed_size < SMALLEST {
        return file.contents(section);
    }
    let path = directory.join(format!("libc-debug-{}", name.replace('/', "")));
    let checks = |inflated: &[u8]| [compressed.data, inflated].map(crc32fast::hash);
    let checks = |inflated: &[u8]| checks(inflated).map(u32::to_le_bytes).concat();
    if let Some(kept) = Section::of_whole_file(&path, section.address())
        && let Some((inflated, trailer)) = kept.bytes().split_last_chunk::<8>()
        && inflated.len() as u64 == compressed.uncompressed_size
        && checks(inflated) == trailer
    {
        let length = inflated.len();
        return Ok(kept.truncated(length));
    }
    let inflated = file.contents(section)?;
    user_cache::keep(&path, &[inflated.bytes(), &checks(inflated.bytes())]);
    Ok(inflated)
}
