//! Backtraces by frequency, in the layout of Thrift's `profile_print_info`.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use proftally_capture::{Kind, Series};

use super::canonical::{Layout, MAPPING_SIZE, Place};
use super::printable;
use crate::{Profile, UNKNOWN};

/// These come first, in this order.
const THRIFT_CATEGORIES: [&str; 2] = ["T_GENERIC_PROTOCOL", "T_VIRTUAL_CALL"];
/// Thrift numbers frames as they were before it dropped its own two.
const THRIFT_FIRST_FRAME: usize = 2;

/// Writes each series' backtraces, the most frequent first: `top` of each, or all.
pub fn text(profile: &Profile, top: Option<usize>, out: &mut dyn Write) -> io::Result<()> {
    let layout = Layout::new(profile, profile.rows.iter());
    let lines: Vec<Vec<String>> = layout.places.iter().map(|it| describe(it, &layout)).collect();
    let thrift_rank = |series: &Series| THRIFT_CATEGORIES.iter().position(|it| *it == series.name);
    let mut all: Vec<_> = profile.series.iter().enumerate().collect();
    all.sort_by_key(|&(_, it)| (thrift_rank(it).unwrap_or(usize::MAX), it.kind, &it.name));
    for (index, series) in all {
        let mut totals = BTreeMap::<_, (u64, u64)>::new();
        for entry in profile.select(index).entries().filter(|entry| entry.count() > 0) {
            let names = ["name", "second_name"].map(|key| {
                entry
                    .text(key)
                    .map(|it| &**it)
                    .filter(|it| series.kind == Kind::Calls && !it.is_empty())
            });
            let stack: Vec<u32> = layout.stack(entry.row.key.stack).collect();
            let total = totals.entry((names, stack)).or_default();
            *total = (total.0 + entry.count(), total.1 + entry.weight());
        }
        let mut backtraces: Vec<_> = totals.into_iter().collect();
        backtraces.sort_by_key(|&(_, total)| Reverse(total));
        let (shown, hidden) = backtraces.split_at(backtraces.len().min(top.unwrap_or(usize::MAX)));
        let first_frame = if thrift_rank(series).is_some() { THRIFT_FIRST_FRAME } else { 0 };
        for ((names, stack), total) in shown {
            writeln!(out, "{}:", printable(&title(series, *names, *total)))?;
            for (number, line) in
                (first_frame..).zip(stack.iter().flat_map(|&it| &lines[it as usize]))
            {
                writeln!(out, "  #{number:<2} {line}")?;
            }
            writeln!(out)?;
        }
        if !hidden.is_empty() {
            writeln!(
                out,
                "{}: {} more backtraces left out\n",
                printable(&series.name),
                hidden.len()
            )?;
        }
    }
    Ok(())
}

fn title(series: &Series, names: [Option<&str>; 2], (count, weight): (u64, u64)) -> String {
    let about = if series.estimated { "about " } else { "" };
    let what = match (series.kind, names) {
        (Kind::Calls, [Some(first), Some(second)]) => format!("calls to {first} with a {second}"),
        (Kind::Calls, [Some(name), None] | [None, Some(name)]) => format!("calls on {name}"),
        (Kind::Calls, _) => "calls".into(),
        (Kind::Allocations, _) if series.live_only => format!("blocks in use of {weight} bytes"),
        (Kind::Allocations, _) => format!("calls for {weight} bytes"),
        (Kind::Waits, _) => format!("calls for {weight} ns"),
        _ => "samples".into(),
    };
    format!("{}: {about}{count} {what}", series.name)
}

/// A line for each function at a place, as `IMAGE(FUNCTION) [OFFSET] at FILE:LINE`.
fn describe(place: &Place<'_>, layout: &Layout<'_>) -> Vec<String> {
    let mapping = place.mapping.map(|position| &layout.mappings[position]);
    let image = mapping.map_or("", |mapping| &mapping.image.path);
    let address = match mapping {
        _ if place.address == 0 => String::new(),
        Some(mapping) => format!(" [{:#x}]", mapping.file_offset + place.address % MAPPING_SIZE),
        None => format!(" [{:#x}]", place.address),
    };
    let line = |function: &str, rest: &str| {
        printable(&format!("{image}({function}){address}{rest}")).into_owned()
    };
    if place.frames.is_empty() {
        return vec![line(UNKNOWN, "")];
    }
    let frames = (1..).zip(place.frames).map(|(nth, frame)| {
        let source = match (&frame.file, frame.line) {
            (Some(file), Some(line)) => format!(" at {file}:{line}"),
            (Some(file), None) => format!(" at {file}"),
            (None, _) => String::new(),
        };
        let inlined = if nth < place.frames.len() { " (inlined)" } else { "" };
        line(&frame.function, &(source + inlined))
    });
    frames.collect()
}
