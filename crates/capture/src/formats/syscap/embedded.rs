//! The names that a capture carries: JIT maps, sysprof's own symbol table and kallsyms.

use std::io::Read;

use flate2::bufread::MultiGzDecoder;

use crate::fields::{Endian, Fields, until_nul};
use crate::{Sink, Symbols};

const SYMBOLS: &str = "__symbols__";
const KALLSYMS: &str = "/proc/kallsyms";
/// Many times a kernel's symbols, or those of a whole desktop.
const MAX_FILE: u64 = 128 << 20;

#[derive(Default)]
pub(super) struct Embedded<'a> {
    jit_names: Vec<(u64, &'a [u8])>,
    symbols: File<'a>,
    kallsyms: File<'a>,
}

/// The first copy of an embedded file.
#[derive(Default)]
struct File<'a> {
    chunks: Vec<&'a [u8]>,
    is_gzipped: bool,
    is_whole: bool,
}

impl<'a> Embedded<'a> {
    /// `None` if the frame is malformed.
    pub(super) fn note_jit_map(&mut self, mut body: Fields<'a>) -> Option<()> {
        for _ in 0..body.u32()? {
            self.jit_names.push((body.u64()?, body.c_string()?));
        }
        Some(())
    }

    /// `None` if the frame is malformed.
    pub(super) fn note_chunk(&mut self, mut body: Fields<'a>) -> Option<()> {
        let endian = body.endian();
        // The flag is the first of a bit field, which a big-endian compiler fills from the top.
        let is_last = body.u16()? & if endian == Endian::Big { 0x8000 } else { 1 } != 0;
        let (length, path) = (body.u16()?, until_nul(body.bytes(256)?));
        let chunk = body.bytes(length.into())?;
        let plain_path = path.strip_suffix(b".gz");
        let file = match str::from_utf8(plain_path.unwrap_or(path)) {
            Ok(SYMBOLS) => &mut self.symbols,
            Ok(KALLSYMS) => &mut self.kallsyms,
            _ => return Some(()),
        };
        if !file.is_whole && (file.chunks.is_empty() || file.is_gzipped == plain_path.is_some()) {
            file.chunks.push(chunk);
            (file.is_gzipped, file.is_whole) = (plain_path.is_some(), is_last);
        }
        Some(())
    }

    /// Returns a warning for each file that is of no use.
    pub(super) fn send(&self, endian: Endian, sink: &mut dyn Sink) -> Vec<String> {
        for &(address, name) in &self.jit_names {
            sink.symbols(&Symbols::Range {
                pid: None,
                range: address..address.saturating_add(1),
                name,
            });
        }
        let kallsyms = self.kallsyms.content().map(|text| {
            if !text.is_empty() {
                sink.symbols(&Symbols::Kallsyms(&text));
            }
        });
        // sysprof began to compress its table in the version that made the ends exclusive.
        let end_is_inclusive = !self.symbols.is_gzipped;
        let symbols = self.symbols.content();
        let symbols =
            symbols.and_then(|table| send_table(endian.fields(&table), end_is_inclusive, sink));
        let failed = [(KALLSYMS, kallsyms), (SYMBOLS, symbols)]
            .into_iter()
            .filter(|(_, sent)| sent.is_none());
        failed
            .map(|(path, _)| {
                format!(
                    "the capture's {path} is cut, damaged or too large, so names may be missing"
                )
            })
            .collect()
    }
}

impl File<'_> {
    /// Empty if the capture does not have the file.
    fn content(&self) -> Option<Vec<u8>> {
        let length: usize = self.chunks.iter().map(|chunk| chunk.len()).sum();
        if length as u64 > MAX_FILE || length > 0 && !self.is_whole {
            return None;
        }
        let joined = self.chunks.concat();
        if !self.is_gzipped {
            return Some(joined);
        }
        let mut content = Vec::new();
        let length =
            MultiGzDecoder::new(&joined[..]).take(MAX_FILE).read_to_end(&mut content).ok()?;
        ((length as u64) < MAX_FILE).then_some(content)
    }
}

/// The table ends with an entry of zeros, and its names follow it.
fn send_table(table: Fields<'_>, end_is_inclusive: bool, sink: &mut dyn Sink) -> Option<()> {
    const MAX_NAME: usize = 64 << 10;
    let mut entries = table;
    while !entries.rest().is_empty() {
        let (start, end, pid, name) =
            (entries.u64()?, entries.u64()?, entries.i32()?, entries.u32()?);
        let _tag_and_padding = entries.u64()?;
        if (start, end, pid, name) == (0, 0, 0, 0) {
            break;
        }
        let name = if name == 0 { &[] } else { table.at(name as usize).c_string()? };
        let range = start..end.saturating_add(end_is_inclusive.into());
        // sysprof makes up a name for an address in a file without symbols.
        if !name.is_empty() && !name.starts_with(b"In File ") && !range.is_empty() {
            sink.symbols(&Symbols::Range {
                pid: Some(pid),
                range,
                name: &name[..name.len().min(MAX_NAME)],
            });
        }
    }
    Some(())
}
