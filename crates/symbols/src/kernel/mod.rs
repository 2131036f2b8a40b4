//! The kernel and its modules: which symbols are the recorded kernel's, and how far it has moved.

mod kallsyms;

use std::fs;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use object::Endianness;
use object::elf::{ELF_NOTE_GNU, FileHeader64, NT_GNU_BUILD_ID};
use object::read::elf::NoteIterator;

use self::kallsyms::{Kallsyms, PAGE};
use crate::demangle::function_of;
use crate::elf::same_build;
use crate::named::Naming;
use crate::search::{Finder, path_of};
use crate::{Error, Named, SourceFrame};

const RUNNING: &str = "/proc/kallsyms";
const ADVICE: &str = "pass --kallsyms with a copy of the recorded system's /proc/kallsyms";

/// What the user and the capture say about the recorded kernel.
#[derive(Debug, Default)]
pub(crate) struct Kernel {
    from_user: Option<Arc<Kallsyms>>,
    embedded: Option<Vec<u8>>,
    is_mapped: bool,
    anchor: Option<Anchor>,
    is_running: bool,
    chosen: OnceLock<Result<KernelSymbols, Refusal>>,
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
    warning: Option<String>,
}

#[derive(Debug)]
pub(crate) struct Refusal {
    why: String,
    /// The capture brought symbols, so their loss is a surprise.
    warn: bool,
}

impl Kernel {
    /// Also returns a warning about lines of the user's file.
    pub(crate) fn new(kallsyms: Option<&Path>) -> Result<(Self, Option<String>), Error> {
        let Some(path) = kallsyms else { return Ok((Self::default(), None)) };
        let table = read(path).map_err(|cause| Error::new(path, cause))?;
        let warning = table.complaint.as_ref().map(|text| format!("{}: {text}", path.display()));
        Ok((Self { from_user: Some(table.into()), ..Self::default() }, warning))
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
        if self.is_running || !build_id.is_empty() {
            return self.is_running || is_running_build(build_id);
        }
        self.symbols(finder, build_id).as_ref().is_ok_and(|symbols| symbols.is_running)
    }

    pub(crate) fn symbols(&self, finder: &Finder, id: &[u8]) -> &Result<KernelSymbols, Refusal> {
        self.chosen.get_or_init(|| self.choose(finder, id))
    }

    fn choose(&self, finder: &Finder, build_id: &[u8]) -> Result<KernelSymbols, Refusal> {
        if let Some(table) = &self.from_user {
            return Ok(self.placed(table.clone()));
        }
        let local = || self.on_this_machine(finder, build_id);
        let Some(text) = &self.embedded else {
            return local().map_err(|why| Refusal { why, warn: false });
        };
        match Kallsyms::parse(text) {
            Ok(table) => {
                let complaint = table.complaint.as_ref();
                let warning = complaint.map(|text| format!("the capture's kallsyms: {text}"));
                Ok(KernelSymbols { warning, ..self.placed(table.into()) })
            }
            Err(cause) => local().map_err(|_| Refusal {
                why: format!("the capture's kallsyms was refused: {cause}"),
                warn: true,
            }),
        }
    }

    fn on_this_machine(&self, finder: &Finder, build_id: &[u8]) -> Result<KernelSymbols, String> {
        let running = || {
            let table = read(Path::new(RUNNING)).map_err(|why| format!("{RUNNING}: {why}"))?;
            Ok(KernelSymbols { is_running: true, ..self.placed(table.into()) })
        };
        if self.is_running {
            return running();
        }
        let Some(anchor) = &self.anchor else {
            return Err(format!("the capture does not say where the kernel was loaded; {ADVICE}"));
        };
        if build_id.is_empty() {
            let symbols = running()?;
            return if anchor.fits_exactly(&symbols.table) {
                Ok(symbols)
            } else {
                Err(format!("the capture does not say which kernel it was made on; {ADVICE}"))
            };
        }
        let cached = finder.cached_kallsyms(build_id).and_then(|path| read(&path).ok());
        let cached = cached.map(|table| self.placed(table.into()));
        match cached {
            // It is quicker to read than the kernel's own, but its modules may be another boot's.
            Some(symbols) if symbols.shift == 0 => Ok(symbols),
            _ if is_running_build(build_id) => running().or_else(|why| cached.ok_or(why)),
            _ => cached.ok_or(format!("the running kernel is another build; {ADVICE}")),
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
    pub(crate) fn name_kernel(&self, addresses: &[u64]) -> Naming {
        // A capture without module maps counts modules as kernel, but they move on their own.
        self.name(addresses, self.shift, |module| module.is_empty() || self.shift == 0)
    }

    pub(crate) fn name_module(&self, path: &[u8], start: u64, addresses: &[u64]) -> Naming {
        let name = module_name(path);
        match self.table.start_of_module(&name) {
            Some(first) if first.wrapping_sub(start) < PAGE => {
                self.name(addresses, 0, |module| module == name)
            }
            Some(_) => Naming::unknown(format!("the module has since been loaded anew; {ADVICE}")),
            None => Naming::unknown(format!("kallsyms does not list this module; {ADVICE}")),
        }
    }

    fn name(&self, addresses: &[u64], shift: u64, accept: impl Fn(&str) -> bool) -> Naming {
        let name = |address: &u64| {
            let found = self.table.find(address.wrapping_add(shift))?;
            // An interrupt at a function's first byte looks like a call from its padding.
            let padded = ["__pfx_", "__cfi_"].iter().find_map(|pad| found.name.strip_prefix(pad));
            let name = padded.unwrap_or(found.name);
            let frame = SourceFrame::new(&function_of(name), name);
            accept(found.module).then(|| Named::function(frame, false))
        };
        Naming {
            names: addresses.iter().map(|address| name(address).unwrap_or_default()).collect(),
            why_unknown: "kallsyms has no function at these addresses".to_owned(),
            warnings: self.warning.iter().cloned().collect(),
        }
    }
}

impl Refusal {
    pub(crate) fn naming(&self) -> Naming {
        let warnings = self.warn.then(|| self.why.clone()).into_iter().collect();
        Naming { warnings, ..Naming::unknown(&self.why) }
    }
}

fn read(path: &Path) -> Result<Kallsyms, String> {
    Kallsyms::parse(&fs::read(path).map_err(|error| error.to_string())?)
}

/// `snd_hda` for `[snd_hda]` and for `/lib/modules/6.1/snd-hda.ko.xz`.
fn module_name(path: &[u8]) -> String {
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
