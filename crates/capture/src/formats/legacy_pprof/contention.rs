//! The text contention profile of Google's servers and of Go: `CYCLES COUNT @ ADDRESS...`.

use super::{GoNames, addresses, read_body, send};
use crate::formats::outcome;
use crate::input::Input;
use crate::text::{self, split_once};
use crate::{
    Error, Kind, Label, LabelsId, LockKind, Measure, Needs, Outcome, Owner, Series, SeriesId, Sink,
    Unit,
};

pub(in crate::formats) fn recognizes(head: &[u8]) -> bool {
    let head = head.trim_ascii_start();
    head.starts_with(b"--- contention") || head.starts_with(b"--- mutex:")
}

pub(in crate::formats) fn read(
    input: &mut Input<'_>,
    needs: &Needs,
    sink: &mut dyn Sink,
) -> Result<Outcome, Error> {
    let mut input = text::open(input)?;
    // Go's block profile has this title, and mixes locks with channels.
    let is_block_profile = input.peek(64)?.trim_ascii_start().starts_with(b"--- contention:");
    let mut profile = Profile { period: 1, ..Profile::default() };
    let mut outcome = outcome("text contention profile", Kind::Waits);
    let mut names = GoNames::default();
    outcome.damage = read_body(&mut input, &mut names, sink, |line| profile.add_line(line))?.err();
    profile.stacks.iter_mut().for_each(|(stack, ..)| names.drop_runtime(stack));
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
    for (stack, cycles, count) in &profile.stacks {
        let count = count.saturating_mul(profile.period);
        let time = (*cycles as f64 * profile.period as f64 / gigahertz) as u64;
        let measure = Measure::new(SeriesId(0), Owner::Unknown, count, time);
        send(Kind::Waits, Measure { labels: Some(LabelsId(0)), ..measure }, stack, needs, sink);
    }
    Ok(outcome)
}

#[derive(Default)]
struct Profile {
    cycles_per_second: u64,
    period: u64,
    elapsed: Option<u64>,
    /// Each with its cycles and its count.
    stacks: Vec<(Vec<u64>, u64, u64)>,
}

impl Profile {
    fn add_line(&mut self, line: &[u8]) -> Option<()> {
        if let Some((numbers, stack)) = split_once(line, b'@') {
            let mut numbers = text::words(numbers).map(text::decimal);
            self.stacks.push((addresses(stack)?, numbers.next()??, numbers.next()??));
        } else if !recognizes(line) {
            let (key, value) = split_once(line, b'=')?;
            let value = text::decimal(value.trim_ascii());
            match key.trim_ascii() {
                b"cycles/second" => self.cycles_per_second = value?,
                b"sampling period" => self.period = value?.max(1),
                b"ms since reset" => self.elapsed = value?.checked_mul(1_000_000),
                b"discarded samples" => {}
                // Another key, such as Java's `resolution`, would change what the numbers mean.
                _ => return None,
            }
        }
        Some(())
    }
}
