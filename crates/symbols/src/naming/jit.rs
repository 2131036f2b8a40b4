//! Generated code, named by the `/tmp/perf-PID.map` that its runtime wrote.

use std::fs;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::path::PathBuf;

use crate::live::{JitMap, jit_map_of};
use crate::named::Naming;
use crate::search::Finder;
use crate::text::{self, hexadecimal, split_field, unquoted};
use crate::{Named, SourceFrame, Unnamed, Warning, demangle};

/// Names the ascending `addresses` of a process, if it `is_last` of those that had its `pid`.
pub(super) fn name(
    finder: &Finder,
    pid: i32,
    in_container: Option<&JitMap>,
    is_last: bool,
    addresses: &[u64],
) -> Naming {
    let Some((source, path)) = find(finder, pid, in_container) else {
        let path = jit_map_of(in_container.map_or(pid, |map| map.home.pid));
        return Unnamed::NoJitMap { path }.into();
    };
    if !is_last {
        return Unnamed::JitMapOfLaterProcess { path }.into();
    }
    let bytes = match fs::read(&source) {
        Ok(bytes) => bytes,
        Err(error) => return Unnamed::UnreadableJitMap { path, cause: error.to_string() }.into(),
    };
    let (names, complaint) = look_up(&text::decode(&bytes), addresses);
    let source = path.display().to_string();
    let warning = complaint.map(|complaint| Warning::BadLines { source, complaint });
    Naming { names, why_unnamed: Unnamed::NotInJitMap { path }, warnings: Vec::from_iter(warning) }
}

/// Where the map can be read, and what messages call it.
fn find(finder: &Finder, pid: i32, in_container: Option<&JitMap>) -> Option<(PathBuf, PathBuf)> {
    if let Some(JitMap { home, file }) = in_container {
        let held = file.iter().map(|file| format!("/proc/self/fd/{}", file.as_raw_fd()).into());
        if let Some(source) = [home.jit_map()].into_iter().chain(held).find(|it| it.is_file()) {
            return Some((source, jit_map_of(home.pid)));
        }
    }
    let path = finder.by_path(&jit_map_of(pid)).into_iter().find(|path| path.is_file())?;
    Some((path.clone(), path))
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
pub(crate) fn parse_line(line: &str) -> Option<(Range<u64>, &str)> {
    let (start, rest) = split_field(line);
    let (size, name) = split_field(rest);
    let start = hexadecimal(start)?;
    let end = start.checked_add(hexadecimal(size)?)?;
    (!name.is_empty()).then(|| (start..end, unquoted(name)))
}
