//! Finds the very file that was mapped, and its debug file.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use object::{Object, ObjectSection};

use super::file::{ElfFile, OpenError, same_build};
use super::segments::Segments;
use crate::named::Naming;
use crate::search::{Finder, hex, path_of};
use crate::text::hexadecimal;

const WHERE_TO_POINT: &str = "pass --sysroot or --debug-dir with the recorded file in it";
/// MiniDebugInfo holds only symbols: some megabytes for the largest programs.
const MAX_MINI_DEBUG_INFO: u64 = 1 << 30;

/// An image's files.
pub(crate) struct Binary {
    /// The path that the recorded system knew it by.
    pub(crate) recorded_path: PathBuf,
    /// The binary, or its debug file if nothing else is left of it.
    pub(crate) main: ElfFile,
    pub(crate) debug: Option<ElfFile>,
    /// A file that is where the debug file would be, but belongs to another build.
    pub(crate) wrong_debug_file: Option<PathBuf>,
    pub(crate) segments: Segments,
    pub(crate) warnings: Vec<String>,
}

impl Binary {
    /// The file that was mapped from `path`, or why there are no names.
    pub(crate) fn find(
        finder: &Finder,
        path: &[u8],
        build_id: &[u8],
        inode: u64,
    ) -> Result<Self, Naming> {
        if path.starts_with(b"[") {
            return Err(Naming::unknown("no file holds this code"));
        }
        let undeleted = path.strip_suffix(b" (deleted)");
        let path = path_of(undeleted.unwrap_or(path));
        let mut candidates = finder.by_path(path);
        if !build_id.is_empty() {
            // With an id to check, this system's file will do for the sysroot's.
            candidates.extend(finder.has_sysroot().then(|| path.to_owned()));
            candidates.extend(by_build_id(finder, build_id));
        } else if !finder.has_sysroot() && is_replaced(path, inode, undeleted.is_some()) {
            candidates.remove(0);
            let why = format!(
                "the capture has no build id for it, and the file now at that path is another one; \
                 {WHERE_TO_POINT}, or `--sysroot /` if this one is an exact copy"
            );
            let main = first_match(&candidates, build_id).map_err(|_| Naming::unknown(why))?;
            return Ok(Self::new(finder, path, main));
        }
        let main = first_match(&candidates, build_id).map_err(|fault| fault.naming(build_id))?;
        Ok(Self::new(finder, path, main))
    }

    /// The vDSO, which is in perf's cache or in our own memory.
    pub(crate) fn vdso(
        finder: &Finder,
        build_id: &[u8],
        is_ours: impl FnOnce() -> bool,
    ) -> Result<Self, Naming> {
        let ours = own_vdso().filter(|ours| match build_id {
            [] => is_ours(),
            _ => same_build(build_id, &ours.build_id),
        });
        let main = ours.or_else(|| first_match(&by_build_id(finder, build_id), build_id).ok());
        let why = "it is not known to be the running kernel's, and perf's cache has no copy";
        Ok(Self::new(finder, Path::new("[vdso]"), main.ok_or(Naming::unknown(why))?))
    }

    fn new(finder: &Finder, recorded_path: &Path, main: ElfFile) -> Self {
        let segments = main.parse().map(|file| Segments::of(&file)).unwrap_or_default();
        let recorded_path = recorded_path.to_owned();
        let mut binary = Self {
            recorded_path,
            main,
            debug: None,
            wrong_debug_file: None,
            segments,
            warnings: Vec::new(),
        };
        binary.debug = binary.find_debug_file(finder);
        binary
    }

    /// The debug file first.
    pub(crate) fn files(&self) -> impl Iterator<Item = &ElfFile> {
        self.debug.iter().chain([&self.main])
    }

    /// The symbols that Fedora and others keep, compressed, in a stripped file.
    pub(crate) fn mini_debug_info(&self) -> Result<Option<ElfFile>, String> {
        let section = self.main.section(".gnu_debugdata").filter(|_| self.debug.is_none());
        let Some(section) = section else { return Ok(None) };
        let damaged = || format!("{}: its MiniDebugInfo is damaged", self.main.path.display());
        let mut bytes = Vec::new();
        let mut reader = lzma_rust2::XzReader::new(section.bytes(), true).take(MAX_MINI_DEBUG_INFO);
        reader.read_to_end(&mut bytes).map_err(|_| damaged())?;
        ElfFile::new(&self.main.path, Arc::new(bytes)).map(Some).map_err(|_| damaged())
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
                Ok(_) => _ = self.wrong_debug_file.get_or_insert(path),
                Err(error @ OpenError::Damaged(_)) => {
                    damage.get_or_insert(format!("{} {error}", path.display()));
                }
                Err(_) => {}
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
    // An id that was padded to 20 bytes had 16 (MD5, a UUID) or 8 (lld's fast hash).
    let unpadded = [16, 8].into_iter().filter_map(|length| build_id.get(..length));
    let ids = unpadded.filter(|id| id.len() < build_id.len() && same_build(build_id, id));
    let ids = [build_id].into_iter().chain(ids);
    ids.flat_map(|id| [finder.binaries(id), finder.debug_files(id)]).flatten().collect()
}

/// What was wrong with the first candidate that exists.
enum Fault {
    Open(PathBuf, OpenError),
    OtherBuild(ElfFile),
}

fn first_match(candidates: &[PathBuf], build_id: &[u8]) -> Result<ElfFile, Fault> {
    let mut first_fault = None;
    for path in candidates {
        let fault = match ElfFile::open(path) {
            Ok(file) if build_id.is_empty() || same_build(build_id, &file.build_id) => {
                return Ok(file);
            }
            Ok(file) => Fault::OtherBuild(file),
            Err(OpenError::Absent) => continue,
            Err(error) => Fault::Open(path.clone(), error),
        };
        first_fault.get_or_insert(fault);
    }
    let path = candidates.first().cloned().unwrap_or_default();
    Err(first_fault.unwrap_or(Fault::Open(path, OpenError::Absent)))
}

impl Fault {
    fn naming(self, build_id: &[u8]) -> Naming {
        match self {
            Self::Open(path, error) => {
                let fact = format!("{} {error}", path.display());
                let naming = Naming::unknown(format!("{fact}; {WHERE_TO_POINT}"));
                let is_damaged = matches!(error, OpenError::Damaged(_));
                Naming { warnings: is_damaged.then_some(fact).into_iter().collect(), ..naming }
            }
            Self::OtherBuild(file) => {
                let actual = if file.build_id.is_empty() { "none" } else { &hex(&file.build_id) };
                let warning = format!(
                    "{} is not the file that was recorded and gives no names: its build id is \
                     {actual}, the capture's is {}",
                    file.path.display(),
                    hex(build_id)
                );
                let why = format!("the file has changed since the recording; {WHERE_TO_POINT}");
                Naming { warnings: vec![warning], ..Naming::unknown(why) }
            }
        }
    }
}

fn own_vdso() -> Option<ElfFile> {
    let maps = fs::read("/proc/self/maps").ok()?;
    let maps = String::from_utf8_lossy(&maps);
    let line = maps.lines().find(|line| line.ends_with(" [vdso]"))?;
    let (start, end) = line.split(' ').next()?.split_once('-')?;
    let (start, end) = (hexadecimal(start)?, hexadecimal(end)?);
    let mut bytes = vec![0; (end - start) as usize];
    File::open("/proc/self/mem").ok()?.read_exact_at(&mut bytes, start).ok()?;
    ElfFile::new(Path::new("[vdso]"), Arc::new(bytes)).ok()
}
