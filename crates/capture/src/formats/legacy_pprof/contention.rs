//! The text contention profile of Google's servers and of Go: `CYCLES COUNT @ ADDRESS...`.

use std::time::Duration;

use super::{Stacks, first_line, read_body};
use crate::formats::outcome;
use crate::input::{HEAD_LENGTH, Input};
use crate::text::{self, split_once};
use crate::{
    Error, Kind, Label, LabelsId, LockKind, Measure, Needs, Outcome, Owner, Series, SeriesId, Sink,
    Unit,
};

pub(in crate::formats) fn recognizes(head: &[u8]) -> bool {
    let title = first_line(head);
    title.starts_with(b"--- contention") || title.starts_with(b"--- mutex:")
}

pub(in crate::formats) fn read(
    input: &mut Input<'_>,
    needs: &Needs,
    sink: &mut dyn Sink,
) -> Result<Outcome, Error> {
    read_with(Stacks::default(), input, needs, sink)
}

/// Reads a profile whose addresses may have names in `stacks`.
pub(super) fn read_with(
    mut stacks: Stacks,
    input: &mut Input<'_>,
    needs: &Needs,
    sink: &mut dyn Sink,
) -> Result<Outcome, Error> {
    let mut input = text::open(input)?;
    let title = first_line(input.peek(HEAD_LENGTH)?);
    // Go's block profile has this title, and mixes locks with channels.
    let is_block_profile = title.starts_with(b"--- contention:");
    let is_go_mutex_profile = title.starts_with(b"--- mutex:");
    let mut profile = Profile { period: 1, ..Profile::default() };
    let mut outcome = outcome("text contention profile", Kind::Waits);
    let end = read_body(&mut input, &mut stacks, sink, |line, it| profile.add_line(line, it))?;
    outcome.damage = end.damage();
    outcome.elapsed = profile.elapsed;

    let mut series = Series::new("waits", Kind::Waits, Unit::Nanoseconds);
    series.has_stacks = true;
    series.estimated = profile.period > 1 || profile.cycles_per_second == 0;
    sink.series(SeriesId(0), &series);
    if profile.cycles_per_second == 0 {
        let warning = "the profile gives no cycles/second, so a cycle is taken for a nanosecond";
        outcome.warnings.push(warning.into());
        profile.cycles_per_second = 1_000_000_000;
    }
    let kind = if is_block_profile { LockKind::Futex } else { LockKind::Mutex };
    sink.define_labels(LabelsId(0), &[Label::Kind(kind)]);
    let gigahertz = profile.cycles_per_second as f64 / 1e9;
    // Go's runtime multiplies by the period as it records, in `saveBlockEventStack`.
    let scale = if is_go_mutex_profile { 1 } else { profile.period };
    let (mut all_waits, mut all_time) = (0u64, 0u64);
    for &(stack, cycles, count) in &profile.stacks {
        let count = count.saturating_mul(scale);
        let time = (cycles as f64 * scale as f64 / gigahertz) as u64;
        (all_waits, all_time) = (all_waits.saturating_add(count), all_time.saturating_add(time));
        let measure = Measure::new(SeriesId(0), Owner::Unknown, count, time);
        stacks.send(
            Kind::Waits,
            Measure { labels: Some(LabelsId(0)), ..measure },
            stack,
            needs,
            sink,
        )?;
    }
    if scale != profile.period {
        let period = profile.period;
        let waits = all_waits.saturating_mul(period);
        let time = Duration::from_nanos(all_time.saturating_mul(period));
        outcome.warnings.push(format!(
            "the values are taken as already scaled by the sampling period of {period}, as today's \
             Go writes them; Go 1.19 did not scale them, and its file would mean {waits} waits and {time:.3?}"
        ));
    }
    Ok(outcome)
}

#[derive(Default)]
struct Profile {
    cycles_per_second: u64,
    period: u64,
    elapsed: Option<u64>,
    /// Each with its cycles and its count.
    stacks: Vec<(usize, u64, u64)>,
}

impl Profile {
    fn add_line(&mut self, line: &[u8], stacks: &mut Stacks) -> Option<()> {
        if let Some((numbers, stack)) = split_once(line, b'@') {
            let mut numbers = text::words(numbers).map(text::decimal);
            self.stacks.push((stacks.parse(stack)?, numbers.next()??, numbers.next()??));
        } else if !recognizes(line) {
            let (key, value) = split_once(line, b'=')?;
            let value = text::decimal(value.trim_ascii());
            match key.trim_ascii() {
                b"cycles/second" => self.cycles_per_second = value?,
                b"sampling period" => self.period = value?.max(1),
                b"ms since reset" => self.elapsed = value?.checked_mul(1_000_000),
                b"discarded samples" => {}
                // Another key could change what the numbers mean.
                _ => return None,
            }
        }
        Some(())
    }
}
