//! gperftools' binary CPU profile, with 64-bit little-endian words.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use object::{Object, ObjectSegment, ReadCache};
use proftally_capture::{Kind, Unit};

use super::canonical::{Layout, MAPPING_SIZE, mapping_start};
use super::{has_true_counts, is_measured, printable};
use crate::{Entry, Selection};

/// Stands for an address that is not known. Perl's pprof stops reading at address 0.
const NO_ADDRESS: u64 = 1;

/// Writes the counts of one series as a legacy profile, which has addresses but no names.
///
/// It fails with [`io::ErrorKind::InvalidInput`], before writing, if the capture gave names in
/// place of file offsets.
pub fn legacy(selection: &Selection<'_>, out: &mut dyn Write) -> io::Result<()> {
    let entries = || selection.entries().filter(|&entry| is_measured(entry));
    let layout = Layout::new(selection.profile, entries().map(|entry| entry.row));
    let has_offsets = layout.places.iter().any(|it| it.mapping.is_some() && it.address != 0);
    if !has_offsets && layout.places.iter().any(|it| it.mapping.is_some() || !it.frames.is_empty())
    {
        let cause = "the legacy format holds only addresses, and this capture has names without \
                     file offsets";
        return Err(io::Error::new(io::ErrorKind::InvalidInput, cause));
    }
    // Where a capture lacks counts, each microsecond or event is one.
    let is_counted = has_true_counts(selection);
    let unit = if is_time(selection) { 1000 } else { 1 };
    let count =
        |entry: Entry<'_>| if is_counted { entry.count() } else { entry.weight().div_ceil(unit) };
    let period = if is_counted { period(selection) } else { 1 };
    let mut records = BTreeMap::<Vec<u64>, u64>::new();
    for entry in entries() {
        // Readers take 1 from each address but the first, to get from a return to its call.
        let places = layout.stack(entry.row.key.stack).map(|it| &layout.places[it as usize]);
        let addresses = places.enumerate().map(|(depth, place)| {
            place.address.max(NO_ADDRESS).saturating_add(u64::from(depth > 0))
        });
        let mut stack: Vec<u64> = addresses.collect();
        if stack.is_empty() {
            stack.push(NO_ADDRESS);
        }
        *records.entry(stack).or_default() += count(entry);
    }

    let mut put = |words: &[u64]| words.iter().try_for_each(|it| out.write_all(&it.to_le_bytes()));
    put(&[0, 3, 0, period, 0])?;
    for (stack, &count) in &records {
        put(&[count, stack.len() as u64])?;
        put(stack)?;
    }
    for _ in 0..padding(&records) {
        put(&[0, 1, records.keys().next().map_or(NO_ADDRESS, |stack| stack[0])])?;
    }
    put(&[0, 1, 0])?;
    for (position, (mapping, from)) in layout.mappings.iter().zip(map_starts(&layout)).enumerate() {
        let (start, end) = (mapping_start(position) + from, mapping_start(position) + MAPPING_SIZE);
        let (offset, path) = (mapping.file_offset + from, printable(&mapping.image.path));
        writeln!(out, "{start:08x}-{end:08x} r-xp {offset:08x} 00:00 0 {path}")?;
    }
    Ok(())
}

/// Where in its mapping each image's map starts. `go tool pprof` names a file's addresses only if
/// that is the start of its code segment.
fn map_starts(layout: &Layout<'_>) -> Vec<u64> {
    let mut starts: Vec<u64> =
        layout.mappings.iter().map(|it| code_offset(&it.image.path).unwrap_or(0)).collect();
    for place in &layout.places {
        if let Some(position) = place.mapping {
            starts[position] = starts[position].min(place.address % MAPPING_SIZE);
        }
    }
    starts
}

fn code_offset(path: &str) -> Option<u64> {
    if !Path::new(path).is_file() {
        return None;
    }
    let file = ReadCache::new(File::open(path).ok()?);
    let elf = object::File::parse(&file).ok()?;
    let code = elf.segments().find(|segment| segment.permissions().executable())?;
    code.file_range().0.checked_sub(code.address().checked_rem(code.align())?)
}

/// Microseconds for each count. Go's pprof rejects 0, so what is not time gets 1.
fn period(selection: &Selection<'_>) -> u64 {
    match selection.weight().checked_div(selection.count()).or(selection.series().period) {
        Some(nanoseconds) if is_time(selection) => (nanoseconds.saturating_add(500) / 1000).max(1),
        _ => 1,
    }
}

fn is_time(selection: &Selection<'_>) -> bool {
    let series = selection.series();
    series.kind == Kind::Samples && series.unit == Unit::Nanoseconds
}

/// Both pprofs delete a caller that is second in 31 of 32 records, as a signal handler's frame.
/// This many empty records without a caller keep a real one safe.
fn padding(records: &BTreeMap<Vec<u64>, u64>) -> usize {
    let mut callers = BTreeMap::<u64, usize>::new();
    for &caller in records.keys().filter_map(|stack| stack.get(1)) {
        *callers.entry(caller).or_default() += 1;
    }
    let commonest = callers.into_values().max().unwrap_or(0);
    let is_eaten = |&total: &usize| commonest > 0 && commonest >= total - total / 32;
    (records.len()..).take_while(is_eaten).count()
}
