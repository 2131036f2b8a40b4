//! The kernel and its modules: which symbols are the recorded kernel's, and how far it has moved.

mod cache;
mod kallsyms;

use std::fs;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use object::Endianness;
use object::elf::{ELF_NOTE_GNU, FileHeader64, NT_GNU_BUILD_ID};
use object::read::elf::NoteIterator;

use self::cache::Cache;
use self::kallsyms::{Kallsyms, PAGE};
use crate::build_id::same_build;
use crate::demangle::function_of;
use crate::named::Naming;
use crate::search::{Finder, path_of};
use crate::{Error, Named, SourceFrame, Unnamed, Warning};

const RUNNING: &str = "/proc/kallsyms";

/// What the user and the capture say about the recorded kernel.
#[derive(Debug, Default)]
pub(crate) struct Kernel {
    from_user: Option<Arc<Kallsyms>>,
    warning_about_users_file: Option<Warning>,
    embedded: Option<Vec<u8>>,
    is_mapped: bool,
    anchor: Option<Anchor>,
    is_running: bool,
    chosen: OnceLock<Result<KernelSymbols, Unnamed>>,
}

/// Where one symbol was during the recording, which tells where they all were.
#[derive(Debug)]
struct Anchor {
    symbol: String,
    address: u64,
    end_of_map: u64,
}

#[derive(Debug)]
pub(crate) struct KernelSymbols {
    table: Arc<Kallsyms>,
    /// Added to a recorded address, with wrapping, this gives the table's.
    shift: u64,
    /// The table was read from the kernel that we run on.
    pub(crate) is_running: bool,
    warning: Option<Warning>,
}

impl Kernel {
    pub(crate) fn new(kallsyms: Option<&Path>) -> Result<Self, Error> {
        let Some(path) = kallsyms else { return Ok(Self::default()) };
        let table = read(path).map_err(|cause| Error::new(path, cause))?;
        let warning_about_users_file = bad_lines(&table, &path.to_string_lossy());
        Ok(Self { from_user: Some(table.into()), warning_about_users_file, ..Self::default() })
    }

    pub(crate) fn warning_about_users_file(&self) -> Option<Warning> {
        self.warning_about_users_file.clone()
    }

    pub(crate) fn embed(&mut self, text: &[u8]) {
        self.embedded = Some(text.to_owned());
        self.chosen.take();
    }

    /// Takes note of the kernel's map, which says that `symbol` was at `address`.
    pub(crate) fn set_map(&mut self, range: &Range<u64>, symbol: &[u8], address: u64) {
        let symbol = String::from_utf8_lossy(symbol).into_owned();
        let is_known = address != 0 && !symbol.is_empty();
        self.is_mapped |= !range.is_empty();
        self.anchor = is_known.then_some(Anchor { symbol, address, end_of_map: range.end });
        self.chosen.take();
    }

    pub(crate) fn assume_running(&mut self) {
        self.is_running = true;
        self.chosen.take();
    }

    /// Then the symbols alone tell what belongs to the kernel.
    pub(crate) fn has_symbols_but_no_map(&self) -> bool {
        !self.is_mapped && (self.from_user.is_some() || self.embedded.is_some() || self.is_running)
    }

    /// Whether the capture places its kernel, and that is not known to be the one we run on.
    pub(crate) fn seems_foreign(&self, finder: &Finder, build_id: &[u8]) -> bool {
        self.anchor.is_some() && !self.is_running(finder, build_id)
    }

    /// Whether the recorded kernel is known to be the build that we run on.
    pub(crate) fn is_running(&self, finder: &Finder, build_id: &[u8]) -> bool {
        if self.is_running {
            true
        } else if build_id.is_empty() {
            self.symbols(finder, build_id).is_ok_and(|symbols| symbols.is_running)
        } else {
            is_running_build(build_id)
        }
    }

    pub(crate) fn symbols(&self, finder: &Finder, id: &[u8]) -> Result<&KernelSymbols, &Unnamed> {
        self.chosen.get_or_init(|| self.choose(finder, id)).as_ref()
    }

    /// Names addresses of the kernel proper.
    pub(crate) fn name(&self, finder: &Finder, build_id: &[u8], addresses: &[u64]) -> Naming {
        let cache = self.cache(build_id);
        if let Some((cache, start)) = &cache
            && let Some(names) = cache.names(addresses.iter().map(|it| it.wrapping_sub(*start)))
        {
            let named =
                |name: &String| if name.is_empty() { Named::default() } else { function(name) };
            return Naming {
                names: names.iter().map(named).collect(),
                ..Unnamed::NotInKallsyms.into()
            };
        }
        match self.symbols(finder, build_id) {
            Ok(symbols) => {
                if let Some((cache, _)) = cache {
                    cache.keep(&symbols.table);
                }
                symbols.name_kernel(addresses)
            }
            Err(why) => why.clone().into(),
        }
    }

    /// The cache and the recorded address that it counts from, if the running build's symbols would be
    /// read, from `/proc/kallsyms` or from perf's copy of it.
    fn cache(&self, build_id: &[u8]) -> Option<(Cache, u64)> {
        let has_symbols =
            self.from_user.is_some() || self.embedded.is_some() || self.chosen.get().is_some();
        let anchor = self.anchor.as_ref().filter(|_| !has_symbols && is_running_build(build_id))?;
        Some((Cache::new(build_id, &anchor.symbol)?, anchor.address))
    }

    fn choose(&self, finder: &Finder, build_id: &[u8]) -> Result<KernelSymbols, Unnamed> {
        if let Some(table) = &self.from_user {
            return Ok(self.placed(table.clone()));
        }
        let local = || self.on_this_machine(finder, build_id);
        let Some(text) = &self.embedded else { return local() };
        match Kallsyms::parse(text) {
            Ok(table) => {
                let warning = bad_lines(&table, "the capture's kallsyms");
                Ok(KernelSymbols { warning, ..self.placed(table.into()) })
            }
            Err(cause) => local().map_err(|_| Unnamed::EmbeddedKallsyms { cause }),
        }
    }

    fn on_this_machine(&self, finder: &Finder, build_id: &[u8]) -> Result<KernelSymbols, Unnamed> {
        let running = || {
            let table =
                read(Path::new(RUNNING)).map_err(|cause| Unnamed::RunningKallsyms { cause })?;
            Ok(KernelSymbols { is_running: true, ..self.placed(table.into()) })
        };
        if self.is_running {
            return running();
        }
        let Some(anchor) = &self.anchor else {
            return Err(Unnamed::KernelNotPlaced);
        };
        if build_id.is_empty() {
            let symbols = running()?;
            return if anchor.fits_exactly(&symbols.table) {
                Ok(symbols)
            } else {
                Err(Unnamed::KernelNotIdentified)
            };
        }
        let cached = finder.cached_kallsyms(build_id).and_then(|path| read(&path).ok());
        let cached = cached.map(|table| self.placed(table.into()));
        match cached {
            // It is quicker to read than the kernel's own, but its modules may be another boot's.
            Some(symbols) if symbols.shift == 0 => Ok(symbols),
            _ if is_running_build(build_id) => running().or_else(|why| cached.ok_or(why)),
            _ => cached.ok_or(Unnamed::OtherKernel),
        }
    }

    fn placed(&self, table: Arc<Kallsyms>) -> KernelSymbols {
        let shift = |at: &Anchor| Some(table.address_of(&at.symbol)?.wrapping_sub(at.address));
        let shift = self.anchor.as_ref().and_then(shift).unwrap_or(0);
        KernelSymbols { table, shift, is_running: false, warning: None }
    }
}

impl Anchor {
    /// Without a build id, the same start and the same length stand for the same kernel.
    fn fits_exactly(&self, table: &Kallsyms) -> bool {
        let ends_map = |end| table.address_of(end) == Some(self.end_of_map);
        table.address_of(&self.symbol) == Some(self.address)
            && ["_etext", "_edata"].into_iter().any(ends_map)
    }
}

impl KernelSymbols {
    fn name_kernel(&self, addresses: &[u64]) -> Naming {
        // A capture without module maps counts modules as kernel, but they move on their own.
        self.name(addresses, self.shift, |module| module.is_empty() || self.shift == 0)
    }

    pub(crate) fn name_module(&self, path: &[u8], start: u64, addresses: &[u64]) -> Naming {
        let name = module_name(path);
        match self.table.start_of_module(&name) {
            Some(first) if first.wrapping_sub(start) < PAGE => {
                self.name(addresses, 0, |module| module == name)
            }
            Some(_) => Unnamed::ModuleMoved.into(),
            None => Unnamed::ModuleNotListed.into(),
        }
    }

    fn name(&self, addresses: &[u64], shift: u64, accept: impl Fn(&str) -> bool) -> Naming {
        let name = |address: &u64| {
            let found = self.table.find(address.wrapping_add(shift))?;
            accept(found.module).then(|| function(found.name))
        };
        Naming {
            names: addresses.iter().map(|address| name(address).unwrap_or_default()).collect(),
            why_unnamed: Unnamed::NotInKallsyms,
            warnings: self.warning.iter().cloned().collect(),
        }
    }
}

fn function(symbol: &str) -> Named {
    // An interrupt at a function's first byte looks like a call from its padding.
    let padded = ["__pfx_", "__cfi_"].iter().find_map(|pad| symbol.strip_prefix(pad));
    let name = padded.unwrap_or(symbol);
    Named::function(SourceFrame::new(&function_of(name), name), false)
}

fn bad_lines(table: &Kallsyms, source: &str) -> Option<Warning> {
    Some(Warning::BadLines { source: source.to_owned(), complaint: table.complaint.clone()? })
}

fn read(path: &Path) -> Result<Kallsyms, String> {
    Kallsyms::parse(&fs::read(path).map_err(|error| error.to_string())?)
}

/// `snd_hda` for `[snd_hda]` and for `/lib/modules/6.1/snd-hda.ko.xz`.
pub(crate) fn module_name(path: &[u8]) -> String {
    let file = path_of(path).file_name().unwrap_or_default().to_string_lossy();
    let stem = file.split_once(".ko").map_or(&*file, |(stem, _)| stem);
    stem.trim_matches(['[', ']']).replace('-', "_")
}

fn is_running_build(build_id: &[u8]) -> bool {
    let endian = Endianness::default();
    let bytes = fs::read("/sys/kernel/notes").unwrap_or_default();
    // Notes look the same in 32-bit and 64-bit files.
    let Ok(notes) = NoteIterator::<FileHeader64<Endianness>>::new(endian, 4, &bytes) else {
        return false;
    };
    notes.map_while(Result::ok).any(|note| {
        note.name() == ELF_NOTE_GNU
            && note.n_type(endian) == NT_GNU_BUILD_ID
            && same_build(build_id, note.desc())
    })
}
