//! gperftools' binary CPU profile, with 64-bit little-endian words.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;

use object::{Object, ObjectSection, ReadCache};
use proftally_capture::{Kind, Unit};

use super::canonical::{Layout, MAPPING_SIZE, Place, mapping_start};
use super::printable;
use crate::Selection;

/// Stands for an address that is not known. Perl's pprof stops reading at address 0.
const NO_ADDRESS: u64 = 1;
const PAGE: u64 = 4096;

/// Writes the counts of one series as a legacy profile, which has addresses but no names.
///
/// It fails with [`io::ErrorKind::InvalidInput`], before writing, if the capture gave names in
/// place of file offsets.
pub fn legacy(selection: &Selection<'_>, out: &mut dyn Write) -> io::Result<()> {
    let entries = || selection.entries().filter(|entry| entry.count() > 0);
    let layout = Layout::new(selection.profile, entries().map(|entry| entry.row));
    let has_offsets = layout.places.iter().any(|it| it.mapping.is_some() && it.address != 0);
    if !has_offsets && layout.places.iter().any(|it| it.mapping.is_some() || !it.frames.is_empty())
    {
        let cause = "the legacy format holds only addresses, and this capture has names without \
                     file offsets; use --format pprof";
        return Err(io::Error::new(io::ErrorKind::InvalidInput, cause));
    }
    let maps = maps(&layout);
    let addresses: Vec<u64> = layout.places.iter().map(|place| address(place, &maps)).collect();
    let mut records = BTreeMap::<Vec<u64>, u64>::new();
    for entry in entries() {
        // Readers take 1 from each address but the first, to get from a return to its call.
        let stack = layout.stack(entry.row.key.stack).enumerate();
        let stack =
            stack.map(|(depth, it)| addresses[it as usize].saturating_add((depth > 0).into()));
        let mut stack: Vec<u64> = stack.collect();
        stack.extend(stack.is_empty().then_some(NO_ADDRESS));
        *records.entry(stack).or_default() += entry.count();
    }

    let mut put = |words: &[u64]| words.iter().try_for_each(|it| out.write_all(&it.to_le_bytes()));
    put(&[0, 3, 0, period(selection), 0])?;
    for (stack, &count) in &records {
        put(&[count, stack.len() as u64])?;
        put(stack)?;
    }
    for _ in 0..padding(&records) {
        put(&[0, 1, records.keys().next().map_or(NO_ADDRESS, |stack| stack[0])])?;
    }
    put(&[0, 1, 0])?;
    for (Map { base, used }, mapping) in maps.iter().zip(&layout.mappings) {
        let (start, end) = (base + used.start, base + used.end);
        let (offset, path) = (mapping.file_offset + used.start, printable(&mapping.image.path));
        writeln!(out, "{start:08x}-{end:08x} r-xp {offset:08x} 00:00 0 {path}")?;
    }
    Ok(())
}

/// Where a mapping lies in the file's one address space.
struct Map {
    base: u64,
    /// The pages from the first address in use to the last, counted from `base`.
    used: Range<u64>,
}

/// The main program goes where it was linked, since `go tool pprof` can name it only there.
fn maps(layout: &Layout<'_>) -> Vec<Map> {
    let whole = |position| Map { base: mapping_start(position), used: 0..MAPPING_SIZE };
    let mut maps: Vec<Map> = (0..layout.mappings.len()).map(whole).collect();
    let in_main = layout.places.iter().filter(|it| it.mapping == Some(0) && it.address != 0);
    let mut pages = in_main.map(|place| place.address % MAPPING_SIZE / PAGE * PAGE);
    if let Some(first) = pages.next()
        && let used = (first..pages.next_back().unwrap_or(first) + PAGE)
        && let Some(base) = link_base(&layout.mappings[0].image.path)
        && base.saturating_add(used.end) <= MAPPING_SIZE
    {
        maps[0] = Map { base, used };
    }
    maps
}

/// What an ELF file adds to the offsets of its code to make addresses.
fn link_base(path: &str) -> Option<u64> {
    let file = ReadCache::new(Path::new(path).is_file().then(|| File::open(path).ok())??);
    let elf = object::File::parse(&file).ok()?;
    let code = elf.section_by_name(".text")?;
    code.address().checked_sub(code.file_range()?.0)
}

fn address(place: &Place<'_>, maps: &[Map]) -> u64 {
    let is_taken = |map: &Map| map.used.contains(&place.address.wrapping_sub(map.base));
    match place.mapping {
        _ if place.address == 0 => NO_ADDRESS,
        Some(position) => maps[position].base + place.address % MAPPING_SIZE,
        None if maps.iter().any(is_taken) => NO_ADDRESS,
        None => place.address,
    }
}

/// Microseconds for each count. Go's pprof rejects 0, so what is not time gets 1.
fn period(selection: &Selection<'_>) -> u64 {
    let series = selection.series();
    let is_time = series.kind == Kind::Samples && series.unit == Unit::Nanoseconds;
    let mean = selection.weight().checked_div(selection.count()).or(series.period);
    mean.filter(|_| is_time)
        .map_or(1, |nanoseconds| (nanoseconds.saturating_add(500) / 1000).max(1))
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
