//! Generated code, named by the `/tmp/perf-PID.map` that its runtime wrote.

use std::fs;
use std::ops::Range;
use std::path::PathBuf;

use crate::named::Naming;
use crate::search::Finder;
use crate::text::{self, hexadecimal, split_field, unquoted};
use crate::{Named, SourceFrame, Unnamed, Warning, demangle};

/// Names the ascending `addresses` of a process, if it `is_last` of those that had its `pid`.
pub(super) fn name(finder: &Finder, pid: i32, is_last: bool, addresses: &[u64]) -> Naming {
    let recorded = PathBuf::from(format!("/tmp/perf-{pid}.map"));
    let Some(path) = finder.by_path(&recorded).into_iter().find(|path| path.is_file()) else {
        return Unnamed::NoJitMap { path: recorded }.into();
    };
    if !is_last {
        return Unnamed::JitMapOfLaterProcess { path }.into();
    }
    let bytes = match fs::read(&path) {
        Ok(bytes) => bytes,
        Err(error) => return Unnamed::UnreadableJitMap { path, cause: error.to_string() }.into(),
    };
    let (names, complaint) = look_up(&text::decode(&bytes), addresses);
    let source = path.display().to_string();
    let warning = complaint.map(|complaint| Warning::BadLines { source, complaint });
    Naming { names, why_unnamed: Unnamed::NotInJitMap { path }, warnings: Vec::from_iter(warning) }
}

/// The map has no times. Where a runtime used an address again, the last name stands, with aliases.
fn look_up(map: &str, addresses: &[u64]) -> (Vec<Named>, Option<String>) {
    let mut found = vec![(None, false); addresses.len()];
    let complaint = text::for_each_row(map, parse_line, |row| {
        let Some((range, name)) = row else { return };
        let position = |bound| addresses.partition_point(|&address| address < bound);
        for (known, reused) in &mut found[position(range.start)..position(range.end)] {
            *reused |= known.replace(name).is_some_and(|earlier| earlier != name);
        }
    });
    let named = |(name, reused): (Option<&str>, bool)| {
        name.map(|name| Named::function(SourceFrame::new(&demangle(name), name), reused))
    };
    (found.into_iter().map(|entry| named(entry).unwrap_or_default()).collect(), complaint)
}

/// `START SIZE NAME`, where the name may hold anything.
fn parse_line(line: &str) -> Option<(Range<u64>, &str)> {
    let (start, rest) = split_field(line);
    let (size, name) = split_field(rest);
    let start = hexadecimal(start)?;
    let end = start.checked_add(hexadecimal(size)?)?;
    (!name.is_empty()).then(|| (start..end, unquoted(name)))
}
