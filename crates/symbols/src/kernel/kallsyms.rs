//! The text of `/proc/kallsyms`.

use std::ops::Range;

use crate::text::{self, hexadecimal, split_field};

pub(super) const PAGE: u64 = 4096;

/// A kernel's symbols. They have no sizes: each ends where the next starts.
#[derive(Debug)]
pub(super) struct Kallsyms {
    /// By address, and in the file's order at one address.
    symbols: Vec<Symbol>,
    strings: String,
    /// About lines that were left out.
    pub(super) complaint: Option<String>,
}

#[derive(Debug)]
struct Symbol {
    address: u64,
    name: Range<u32>,
    /// Empty for the kernel proper.
    module: Range<u32>,
    /// False for data, and where the symbol that would end this one is lost.
    names_code: bool,
}

/// A function that holds an address.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Function<'a> {
    pub(super) name: &'a str,
    pub(super) module: &'a str,
}

impl Kallsyms {
    pub(super) fn parse(bytes: &[u8]) -> Result<Self, String> {
        let text = text::decode(bytes);
        if u32::try_from(text.len()).is_err() {
            return Err("it is larger than 4 GiB".to_owned());
        }
        let mut table = Self { symbols: Vec::new(), strings: String::new(), complaint: None };
        table.complaint = text::for_each_row(&text, parse_line, |row| match row {
            Some(row) => table.push(row),
            None => table.distrust_last(),
        });
        if table.symbols.is_empty() {
            return Err("it has no line of the form `ADDRESS TYPE NAME`".to_owned());
        }
        if table.symbols.iter().all(|symbol| symbol.address == 0) {
            return Err("every address in it is 0, as the kernel shows them to ordinary users; \
                read /proc/kallsyms as root, or set the sysctls kernel.kptr_restrict=0 and \
                kernel.perf_event_paranoid=1"
                .to_owned());
        }
        let has = |name| table.address_of(name).is_some();
        if has("_stext") && !has("_etext") {
            table.complaint.get_or_insert("it ends before the kernel's code does".to_owned());
            table.distrust_last();
        }
        table.symbols.retain(|symbol| symbol.address != 0);
        table.symbols.sort_by_key(|symbol| symbol.address);
        Ok(table)
    }

    pub(super) fn find(&self, address: u64) -> Option<Function<'_>> {
        let next = self.symbols.partition_point(|symbol| symbol.address <= address);
        let last = self.symbols[..next].last()?;
        let followed = |next: &Symbol| self.text(&next.module) == self.text(&last.module);
        if !self.symbols.get(next).is_some_and(followed) && address - last.address >= PAGE {
            return None;
        }
        // Like perf, take the last of several names: markers such as `_stext` come first.
        let name = self.text(&last.name);
        let ends_code = ["_etext", "_einittext"].contains(&name);
        (last.names_code && !ends_code).then(|| Function { name, module: self.text(&last.module) })
    }

    pub(super) fn address_of(&self, name: &str) -> Option<u64> {
        let is_it = |symbol: &&Symbol| self.text(&symbol.name).eq_ignore_ascii_case(name);
        self.symbols.iter().find(is_it).map(|symbol| symbol.address)
    }

    /// The distinct addresses of the symbols, in ascending order.
    pub(super) fn addresses(&self) -> impl Iterator<Item = u64> {
        self.symbols.chunk_by(|a, b| a.address == b.address).map(|same| same[0].address)
    }

    /// The address of a module's first function.
    pub(super) fn start_of_module(&self, module: &str) -> Option<u64> {
        let mut code = self.symbols.iter().filter(|symbol| symbol.names_code);
        code.find(|symbol| self.text(&symbol.module) == module).map(|symbol| symbol.address)
    }

    fn push(&mut self, (address, kind, function): (u64, u8, Function<'_>)) {
        let [name, module] = [function.name, function.module].map(|text| {
            let start = self.strings.len() as u32;
            self.strings.push_str(text);
            start..self.strings.len() as u32
        });
        // An absolute symbol is a number, not a place.
        if kind != b'a' {
            self.symbols.push(Symbol { address, name, module, names_code: b"tw".contains(&kind) });
        }
    }

    fn distrust_last(&mut self) {
        if let Some(last) = self.symbols.last_mut() {
            last.names_code = false;
        }
    }

    fn text(&self, range: &Range<u32>) -> &str {
        &self.strings[range.start as usize..range.end as usize]
    }
}

/// `ADDRESS TYPE NAME`, then `[MODULE]` if it is in one.
fn parse_line(line: &str) -> Option<(u64, u8, Function<'_>)> {
    let (address, rest) = split_field(line);
    let (kind, rest) = split_field(rest);
    let (name, rest) = split_field(rest);
    let module = match split_field(rest).0 {
        "" => "",
        bracketed => bracketed.strip_prefix('[')?.strip_suffix(']')?,
    };
    let &[kind] = kind.as_bytes() else { return None };
    let row = (hexadecimal(address)?, kind.to_ascii_lowercase(), Function { name, module });
    (!name.is_empty()).then_some(row)
}
