//! The lines in a jitdump's `JIT_CODE_DEBUG_INFO` record.
//!
//! node 20 writes other memory in place of a script's path. That has the path's length, is the same
//! for each line of the script, and may hold zeros.

use std::sync::Arc;

use foldhash::HashSet;
use gimli::Reader as _;

use super::jitdump::Fields;
use super::loads::Line;

/// It stands for the path of the entry before.
const SAME_FILE: &[u8] = b"\xff";
/// Writers shift addresses by the size of an ELF header, so they can lie beyond the code.
const MAX_SHIFT: u64 = 0x100;

/// Each path, kept once.
#[derive(Default)]
pub(super) struct Files(HashSet<Arc<str>>);

/// `None` unless the record is sound, and describes the code that has `size` bytes at `start`.
pub(super) fn parse(
    mut record: Fields<'_>,
    start: u64,
    size: u64,
    files: &mut Files,
) -> Option<Vec<Line>> {
    if record.read_u64().ok()? != start {
        return None;
    }
    let count = record.read_u64().ok()?;
    let is_in_code = |address: u64| address.wrapping_sub(start) <= size.saturating_add(MAX_SHIFT);
    let mut lines = Vec::new();
    let (mut first_path, mut path) = (None, &[][..]);
    for index in 1..=count {
        let address = record.read_u64().ok().filter(|&address| is_in_code(address))?;
        let (number, _column) = (record.read_u32().ok()?, record.read_u32().ok()?);
        let rest = record.slice();
        let length = if index < count {
            let starts_entry = |at| record.range_from(at..).read_u64().is_ok_and(is_in_code);
            (0..rest.len()).find(|&at| rest[at] == 0 && starts_entry(at + 1))?
        } else if !path.is_empty() && rest.starts_with(path) && rest.get(path.len()) == Some(&0) {
            path.len()
        } else {
            // Zeros pad the record.
            rest.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)
        };
        record.skip(length + 1).ok()?;
        if &rest[..length] != SAME_FILE {
            path = &rest[..length];
        }
        // A line without a file is taken to be in the function's own, which the first one is.
        let is_in_own_file = *first_path.get_or_insert(path) == path;
        let file = files.intern(path);
        let number = if file.is_some() || is_in_own_file { number } else { 0 };
        lines.push(Line { offset: address.wrapping_sub(start), file, number });
    }
    lines.sort_by_key(|line| line.offset);
    Some(lines)
}

impl Files {
    /// `None` for what is not a path.
    fn intern(&mut self, path: &[u8]) -> Option<Arc<str>> {
        let path = str::from_utf8(path).ok()?;
        if let Some(known) = self.0.get(path) {
            return Some(Arc::clone(known));
        }
        if path.is_empty() || path.contains(char::is_control) {
            return None;
        }
        let path = Arc::<str>::from(path);
        self.0.insert(Arc::clone(&path));
        Some(path)
    }
}
