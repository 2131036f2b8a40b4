//! Generated code, named by the `/tmp/perf-PID.map` that its runtime wrote.

use std::fs;
use std::ops::Range;
use std::path::PathBuf;

use crate::named::Naming;
use crate::search::Finder;
use crate::text::{self, hexadecimal, split_field, unquoted};
use crate::{Named, SourceFrame, demangle};

const HOW_TO_GET_A_MAP: &str = "run node with --perf-basic-prof, Java with \
    -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit, Python with -X perf, \
    or .NET with DOTNET_PerfMapEnabled=1";

/// Names the ascending `addresses` of process `pid`.
pub(crate) fn name(finder: &Finder, pid: i32, addresses: &[u64]) -> Naming {
    let recorded = PathBuf::from(format!("/tmp/perf-{pid}.map"));
    let Some(path) = finder.by_path(&recorded).into_iter().find(|path| path.is_file()) else {
        let path = recorded.display();
        return Naming::unknown(format!(
            "the code was generated at run time and there is no {path}; {HOW_TO_GET_A_MAP}"
        ));
    };
    let shown = path.display();
    let bytes = match fs::read(&path) {
        Ok(bytes) => bytes,
        Err(error) => return Naming::unknown(format!("{shown} cannot be read: {error}")),
    };
    let (names, complaint) = look_up(&text::decode(&bytes), addresses);
    Naming {
        names,
        why_unknown: format!("{shown} does not list these addresses"),
        warnings: complaint.iter().map(|complaint| format!("{shown}: {complaint}")).collect(),
    }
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
