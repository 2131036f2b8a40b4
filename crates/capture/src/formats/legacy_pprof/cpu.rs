//! gperftools' binary CPU profile: words in the profiled program's size and byte order.

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::stacks::Addresses;
use super::{Stacks, java, maps};
use crate::formats::{MAX_DEPTH, outcome};
use crate::input::Input;
use crate::{Damage, Error, Kind, Measure, Needs, Outcome, Owner, Series, SeriesId, Sink, Unit};

/// The header's words: 0, 3, the version (0, or 1 for Java), the period in microseconds, 0.
const HEADER_WORDS: usize = 5;

/// The same stack can fill many records, and the maps that it needs come last.
type Counts = IndexMap<Vec<u64>, u64, RandomState>;

pub(in crate::formats) fn recognizes(head: &[u8]) -> bool {
    header(head).is_some()
}

pub(in crate::formats) fn read(
    input: &mut Input<'_>,
    needs: &Needs,
    sink: &mut dyn Sink,
) -> Result<Outcome, Error> {
    read_with(None, input, needs, sink)
}

/// Reads a profile whose addresses may have `names`.
pub(super) fn read_with(
    names: Option<Stacks>,
    input: &mut Input<'_>,
    needs: &Needs,
    sink: &mut dyn Sink,
) -> Result<Outcome, Error> {
    let Header { layout, is_java, mut period_us } =
        header(input.peek(HEADER_WORDS * 8)?).ok_or(Error::UnknownFormat)?;
    input.advance(HEADER_WORDS * layout.width);
    // `google-pprof --raw` writes a local profile anew: with 1 in place of the period, with return
    // addresses moved into their calls, and without trailer or maps.
    let is_rewritten = names.is_some() && period_us == 1;
    if is_rewritten {
        period_us = 0;
    }
    let mut stacks = names.unwrap_or_default();
    stacks.addresses =
        if is_rewritten || is_java { Addresses::Exact } else { Addresses::InstructionFirst };
    // Thrift counts calls in this format, and writes period 0 to say that they are not time.
    let mut series = match period_us {
        0 => Series::new("samples", Kind::Samples, Unit::Count),
        _ => Series::new("cpu", Kind::Samples, Unit::Nanoseconds),
    };
    series.period = (period_us > 0).then(|| period_us.saturating_mul(1000));
    series.has_stacks = true;
    sink.series(SeriesId(0), &series);

    let mut outcome = outcome("gperftools CPU profile", Kind::Samples);
    let mut counts = Counts::default();
    outcome.damage = match read_records(input, layout, stacks.addresses, &mut counts)? {
        Some(_) if is_rewritten && input.peek(1)?.is_empty() => None,
        Some(damage) => Some(damage),
        None if is_java => {
            while let Some(line) = input.line()? {
                java::add_name(line, &mut stacks);
            }
            None
        }
        None => maps::read(input, sink)?,
    };
    for (addresses, count) in counts {
        let weight = count.saturating_mul(series.period.unwrap_or(1));
        let measure = Measure::new(SeriesId(0), Owner::Unknown, count, weight);
        let stack = stacks.add(addresses);
        stacks.send(Kind::Samples, measure, stack, needs, sink)?;
    }
    Ok(outcome)
}

struct Header {
    layout: Layout,
    is_java: bool,
    period_us: u64,
}

fn header(head: &[u8]) -> Option<Header> {
    let layouts = [(4, false), (4, true), (8, false), (8, true)];
    layouts.into_iter().find_map(|(width, is_big_endian)| {
        let layout = Layout { width, is_big_endian };
        match layout.words(head).take(HEADER_WORDS).collect::<Vec<_>>()[..] {
            [0, 3, version @ (0 | 1), period_us, 0] => {
                Some(Header { layout, is_java: version == 1, period_us })
            }
            _ => None,
        }
    })
}

/// Reads up to and including the trailer.
fn read_records(
    input: &mut Input<'_>,
    layout: Layout,
    addresses: Addresses,
    counts: &mut Counts,
) -> Result<Option<Damage>, Error> {
    let mut stack = Vec::new();
    loop {
        let offset = input.offset();
        let cut = || Ok(Some(Damage::new(offset, "the profile ends before its trailer and maps")));
        let mut words = layout.words(input.peek(2 * layout.width)?);
        let (Some(count), Some(depth)) = (words.next(), words.next()) else { return cut() };
        drop(words);
        if depth > MAX_DEPTH as u64 {
            return Ok(Some(Damage::new(offset, format!("a stack claims {depth} frames"))));
        }
        let length = (2 + depth as usize) * layout.width;
        let Some(record) = input.peek(length)?.get(..length) else { return cut() };
        stack.clear();
        stack.extend(layout.words(record).skip(2));
        input.advance(length);
        match stack[..] {
            [0] if count == 0 => return Ok(None),
            // Some unwinders start at the interrupted address, which the profiler already stored.
            [leaf, caller, ..] if leaf == caller && addresses != Addresses::Exact => {
                stack.remove(1);
            }
            _ => {}
        }
        match counts.get_mut(&stack) {
            Some(total) => *total = total.saturating_add(count),
            None => drop(counts.insert(stack.clone(), count)),
        }
    }
}

#[derive(Clone, Copy)]
struct Layout {
    width: usize,
    is_big_endian: bool,
}

impl Layout {
    fn words(self, bytes: &[u8]) -> impl Iterator<Item = u64> {
        let append = |word: u64, &byte: &u8| word << 8 | u64::from(byte);
        bytes.chunks_exact(self.width).map(move |word| match self.is_big_endian {
            true => word.iter().fold(0, append),
            false => word.iter().rfold(0, append),
        })
    }
}
