//! Finds the very file that was mapped, and its debug file.

use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use object::{Object, ObjectSection};

use super::file::{ElfFile, OpenError};
use super::segments::Segments;
use super::vdso::own_vdso;
use crate::build_id::{hex, same_build};
use crate::search::{Finder, path_of};
use crate::{Detail, Unnamed, Warning};

/// MiniDebugInfo holds only symbols: some megabytes for the largest programs.
const MAX_MINI_DEBUG_INFO: u64 = 1 << 30;

/// An image's files.
pub(crate) struct Binary {
    /// The path that the recorded system knew it by.
    pub(crate) recorded_path: PathBuf,
    /// The binary, or its debug file if nothing else is left of it.
    pub(crate) main: ElfFile,
    pub(crate) debug: Option<ElfFile>,
    /// What is wrong with the first file that is where the debug file would be.
    pub(crate) debug_file_fault: Option<Unnamed>,
    pub(crate) segments: Segments,
    pub(crate) warnings: Vec<Warning>,
}

impl Binary {
    /// The file that was mapped from `path`, or why there are no names.
    pub(crate) fn find(
        finder: &Finder,
        path: &[u8],
        build_id: &[u8],
        inode: u64,
    ) -> Result<Self, Unnamed> {
        if path.starts_with(b"[") {
            return Err(Unnamed::NoFile);
        }
        let undeleted = path.strip_suffix(b" (deleted)");
        let path = path_of(undeleted.unwrap_or(path));
        let mut candidates = finder.by_path(path);
        if !build_id.is_empty() {
            // With an id to check, this system's file will do for the sysroot's.
            if finder.has_sysroot() {
                candidates.push(path.to_owned());
            }
            candidates.extend(by_build_id(finder, build_id));
        } else if !finder.has_sysroot() && is_replaced(path, inode, undeleted.is_some()) {
            candidates.remove(0);
            let main = first_match(&candidates, build_id).map_err(|_| Unnamed::Replaced)?;
            return Ok(Self::new(finder, path, main));
        }
        match first_match(&candidates, build_id).or_else(|why| fetch(finder, build_id).ok_or(why)) {
            Ok(main) => Ok(Self::new(finder, path, main)),
            Err(_) if path.as_os_str().is_empty() => Err(Unnamed::NoPath),
            Err(why) => Err(why),
        }
    }

    /// The vDSO, which is in perf's cache or in our own memory.
    pub(crate) fn vdso(
        finder: &Finder,
        build_id: &[u8],
        is_ours: impl FnOnce() -> bool,
    ) -> Result<Self, Unnamed> {
        let ours = own_vdso().filter(|ours| match build_id {
            [] => is_ours(),
            _ => same_build(build_id, &ours.build_id),
        });
        let main = ours.or_else(|| first_match(&by_build_id(finder, build_id), build_id).ok());
        Ok(Self::new(finder, Path::new("[vdso]"), main.ok_or(Unnamed::NoVdso)?))
    }

    pub(crate) fn new(finder: &Finder, recorded_path: &Path, main: ElfFile) -> Self {
        let segments = main.parse().map(|file| Segments::of(&file)).unwrap_or_default();
        let recorded_path = recorded_path.to_owned();
        let mut binary = Self {
            recorded_path,
            main,
            debug: None,
            debug_file_fault: None,
            segments,
            warnings: Vec::new(),
        };
        binary.debug = binary.find_debug_file(finder);
        binary
    }

    /// Asks the servers for the debug file, if the files at hand lack what `detail` needs.
    pub(crate) fn fetch_debug_file(&mut self, finder: &Finder, detail: Detail) {
        let suffices = |file: &ElfFile| {
            file.parse().is_some_and(|file| match detail {
                Detail::Functions => file.symbol_table().is_some(),
                Detail::Lines => has_dwarf(&file),
            })
        };
        let build_id = &self.main.build_id;
        if !finder.may_fetch() || build_id.is_empty() || self.files().any(suffices) {
            return;
        }
        if let Some(debug) = finder.fetch(build_id, "debuginfo") {
            self.debug = Some(debug);
        } else if !self.is_rust() {
            self.debug_file_fault.get_or_insert(Unnamed::NotOnServers { build_id: hex(build_id) });
        }
    }

    /// The debug file first.
    pub(crate) fn files(&self) -> impl Iterator<Item = &ElfFile> {
        self.debug.iter().chain([&self.main])
    }

    /// The symbols that Fedora and others keep, compressed, in a stripped file.
    pub(crate) fn mini_debug_info(&self) -> Result<Option<ElfFile>, Warning> {
        let section = self.main.section(".gnu_debugdata").filter(|_| self.debug.is_none());
        let Some(section) = section else { return Ok(None) };
        let damaged = || Warning::DamagedMiniDebugInfo { path: self.main.path.clone() };
        let mut bytes = Vec::new();
        let mut reader = lzma_rust2::XzReader::new(section.bytes(), true).take(MAX_MINI_DEBUG_INFO);
        reader.read_to_end(&mut bytes).map_err(|_| damaged())?;
        ElfFile::new(&self.main.path, Arc::new(bytes)).map(Some).map_err(|_| damaged())
    }

    pub(crate) fn is_rust(&self) -> bool {
        let Some(comment) = self.main.section(".comment") else { return false };
        comment.bytes().split(|&byte| byte == 0).any(|tool| tool.starts_with(b"rustc "))
    }

    fn find_debug_file(&mut self, finder: &Finder) -> Option<ElfFile> {
        let file = self.main.parse()?;
        let has_symbols = file.symbol_table().is_some();
        if has_symbols && has_dwarf(&file) {
            return None;
        }
        let id = &self.main.build_id;
        let link = file.gnu_debuglink().ok().flatten();
        let belongs = |debug: &ElfFile| match link {
            _ if !id.is_empty() && !debug.build_id.is_empty() => *id == debug.build_id,
            Some((_, checksum)) => crc32fast::hash(debug.bytes()) == checksum,
            None => false,
        };
        let adds = |debug: object::File<'_>| {
            has_dwarf(&debug) || !has_symbols && debug.symbol_table().is_some()
        };
        let mut damage = None;
        for path in self.debug_candidates(finder, link.map(|(name, _)| path_of(name))) {
            match ElfFile::open(&path) {
                Ok(debug) if !debug.parse().is_some_and(adds) => {}
                Ok(debug) if belongs(&debug) => return Some(debug),
                Ok(_) => {
                    self.debug_file_fault.get_or_insert(Unnamed::WrongDebugFile { path });
                }
                Err(OpenError::Unreadable(error)) => {
                    let fault = Unnamed::UnreadableDebugFile { path, cause: error.to_string() };
                    damage = damage.or(fault.warning());
                    self.debug_file_fault.get_or_insert(fault);
                }
                Err(error) => damage = damage.or(error.reason(&path).warning()),
            }
        }
        self.warnings.extend(damage);
        None
    }

    fn debug_candidates(&self, finder: &Finder, link: Option<&Path>) -> Vec<PathBuf> {
        let mut candidates = finder.debug_files(&self.main.build_id);
        if let Some(name) = link {
            candidates.extend(finder.companions(&self.recorded_path, name));
            candidates.push(self.main.path.with_file_name(name));
        }
        candidates.extend(finder.companions(&self.recorded_path, &self.name_with(".debug")));
        // An unstripped copy will do as well.
        candidates.extend(finder.by_path(&self.recorded_path));
        candidates.extend(finder.binaries(&self.main.build_id));
        candidates.retain(|path| *path != self.main.path);
        candidates
    }

    /// The recorded file's name with something added.
    pub(crate) fn name_with(&self, suffix: &str) -> PathBuf {
        let mut name = self.recorded_path.file_name().unwrap_or_default().to_owned();
        name.push(suffix);
        name.into()
    }
}

pub(crate) fn has_dwarf(file: &object::File<'_>) -> bool {
    let names = [".debug_info", ".zdebug_info"];
    names.iter().filter_map(|name| file.section_by_name(name)).any(|s| s.file_range().is_some())
}

/// Whether the file at `path` is not the recorded one, as far as inode numbers tell.
fn is_replaced(path: &Path, inode: u64, was_deleted: bool) -> bool {
    // Overlay file systems put a layer's number in the upper bits.
    path.metadata()
        .is_ok_and(|file| if inode == 0 { was_deleted } else { file.ino() as u32 != inode as u32 })
}

fn by_build_id(finder: &Finder, build_id: &[u8]) -> Vec<PathBuf> {
    let paths = |id| [finder.binaries(id), finder.debug_files(id)];
    spellings(build_id).flat_map(paths).flatten().collect()
}

/// The binary from a server, or else its debug file.
fn fetch(finder: &Finder, build_id: &[u8]) -> Option<ElfFile> {
    let of_kind = |kind| spellings(build_id).find_map(|id| finder.fetch(id, kind));
    of_kind("executable").or_else(|| of_kind("debuginfo"))
}

/// An id that was padded to 20 bytes had 16 (MD5, a UUID) or 8 (lld's fast hash).
fn spellings(build_id: &[u8]) -> impl Iterator<Item = &[u8]> {
    let unpadded = [16, 8].into_iter().filter_map(|length| build_id.get(..length));
    let ids = unpadded.filter(|id| id.len() < build_id.len() && same_build(build_id, id));
    [build_id].into_iter().chain(ids)
}

/// The first candidate with the build id, or what was wrong with the first that exists.
fn first_match(candidates: &[PathBuf], build_id: &[u8]) -> Result<ElfFile, Unnamed> {
    let mut first_fault = None;
    for path in candidates {
        let fault = match ElfFile::open(path) {
            Ok(file) if build_id.is_empty() || same_build(build_id, &file.build_id) => {
                return Ok(file);
            }
            Ok(file) => Unnamed::OtherBuild {
                path: file.path,
                actual_id: hex(&file.build_id),
                recorded_id: hex(build_id),
            },
            Err(OpenError::Absent) => continue,
            Err(error) => error.reason(path),
        };
        first_fault.get_or_insert(fault);
    }
    let path = candidates.first().cloned().unwrap_or_default();
    Err(first_fault.unwrap_or_else(|| OpenError::Absent.reason(&path)))
}
