//! Keeps the running kernel's function names on disk, since `/proc/kallsyms` takes 50 ms to read.
//!
//! A line is `OFFSET NAME`, in ascending order, and the name is empty for what is no function.
//! Offsets count from the start of the kernel's code, so they hold for every boot of one build and
//! do not tell where it was loaded. Modules come and go, and are not kept.

use std::fmt::Write as _;
use std::fs;
use std::path::PathBuf;

use super::kallsyms::Kallsyms;
use crate::build_id::hex;
use crate::user_cache;

/// The names of one build.
pub(super) struct Cache {
    path: PathBuf,
    /// The symbol that offsets count from.
    origin: &'static str,
}

impl Cache {
    pub(super) fn new(build_id: &[u8], origin: &str) -> Option<Self> {
        let origin = ["_text", "_stext"].into_iter().find(|&known| known == origin)?;
        let path = user_cache::directory()?.join(format!("{}-kernel{origin}", hex(build_id)));
        Some(Self { path, origin })
    }

    /// The function at each offset. `None` unless the cache covers them all.
    pub(super) fn names(&self, offsets: impl Iterator<Item = u64>) -> Option<Vec<String>> {
        let text = fs::read(&self.path).ok()?;
        offsets.map(|offset| Some(name_at(&text, offset)?.to_owned())).collect()
    }

    /// Writes it, unless it is there.
    pub(super) fn keep(&self, table: &Kallsyms) {
        let (Some(start), Some(end)) = (table.address_of(self.origin), table.address_of("_etext"))
        else {
            return;
        };
        if self.path.exists() || table.complaint.is_some() {
            return;
        }
        let mut text = String::new();
        for address in table.addresses().filter(|address| (start..=end).contains(address)) {
            let name = table.find(address).map_or("", |function| function.name);
            let _ = writeln!(text, "{:x} {name}", address - start);
        }
        user_cache::keep(&self.path, &[text.as_bytes()]);
    }
}

/// The name on the last line at or below `offset`, by bisection. A later line must end it.
fn name_at(mut text: &[u8], offset: u64) -> Option<&str> {
    let (mut name, mut is_ended) = (None, false);
    while !text.is_empty() {
        let before_middle = text[..text.len() / 2].iter().rposition(|&byte| byte == b'\n');
        let start = before_middle.map_or(0, |newline| newline + 1);
        let end = start + text[start..].iter().position(|&byte| byte == b'\n')?;
        let (digits, line_name) = str::from_utf8(&text[start..end]).ok()?.split_once(' ')?;
        if u64::from_str_radix(digits, 16).ok()? <= offset {
            (name, text) = (Some(line_name), &text[end + 1..]);
        } else {
            (is_ended, text) = (true, &text[..start]);
        }
    }
    name.filter(|_| is_ended)
}
