//! The text heap profiles of gperftools, jemalloc and Go: totals for each stack.

use super::jemalloc::{Threads, share_out};
use super::{End, Stacks, read_body};
use crate::formats::outcome;
use crate::input::Input;
use crate::text::{self, quoted, split_once};
use crate::{Damage, Error, Kind, Measure, Metric, Needs, Outcome, Series, SeriesId, Sink, Unit};

/// The sampling rate of a profile that is sampled but does not say how.
const DEFAULT_RATE: u64 = 128 << 10;

pub(in crate::formats) fn recognizes(head: &[u8]) -> bool {
    let first = text::lines(head).find(|line| !precedes_header(line));
    first.is_some_and(|line| line.starts_with(b"heap profile:") || line.starts_with(b"heap_v2/"))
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
    let mut profile = loop {
        let line = input.line()?.ok_or(Error::UnknownFormat)?;
        if !precedes_header(line) {
            let unknown =
                || Error::Invalid(format!("unknown heap profile header {}", quoted(line)));
            break Profile::from_header(line).ok_or_else(unknown)?;
        }
    };
    let format = if profile.is_jemalloc { "jemalloc heap profile" } else { "text heap profile" };
    let mut outcome = outcome(format, Kind::Allocations);
    let end = read_body(&mut input, &mut stacks, sink, |line, it| profile.add_line(line, it))?;
    match (end, profile.unlisted()) {
        (End::Damage(damage), _) => outcome.damage = Some(damage),
        (End::File, unlisted) if unlisted.is_some() || profile.totals.is_none() => {
            let cause = "the profile ends before its last stack";
            outcome.damage = Some(Damage::new(input.offset(), cause));
        }
        // gperftools leaves out the stacks that do not fit its buffer of 1 MB, but not their totals.
        (End::Maps, Some(unlisted)) if profile.is_exact => {
            let Blocks { objects, bytes } = unlisted.all.max(unlisted.live);
            outcome.warnings.push(format!(
                "the profiler dropped the stacks of {objects} allocation(s) of {bytes} bytes in all, \
                 so their site is unknown and their size is their mean"
            ));
            profile.stacks.push((stacks.add(Vec::new()), unlisted));
        }
        _ => {}
    }
    profile.send(&mut stacks, needs, sink)?;
    Ok(outcome)
}

fn precedes_header(line: &[u8]) -> bool {
    line.trim_ascii().is_empty() || line.starts_with(b"%")
}

#[derive(Default)]
struct Profile {
    is_jemalloc: bool,
    /// The writer counts every allocation, freed or not.
    is_exact: bool,
    /// The mean number of bytes between samples; 0 or 1 if nothing was left out.
    rate: u64,
    totals: Option<Counts>,
    stacks: Vec<(usize, Counts)>,
    /// jemalloc's counts follow their stack on lines of their own.
    pending: Option<usize>,
    threads: Threads,
}

impl Profile {
    fn from_header(line: &[u8]) -> Option<Self> {
        let line = line.strip_suffix(b"\n")?.trim_ascii();
        if let Some(rate) = line.strip_prefix(b"heap_v2/") {
            return Some(Self { is_jemalloc: true, rate: text::decimal(rate)?, ..Self::default() });
        }
        let (totals, kind) = split_once(line.strip_prefix(b"heap profile:")?, b'@')?;
        let (kind, rate) = match split_once(kind.trim_ascii(), b'/') {
            Some((kind, rate)) => (kind, text::decimal(rate)?),
            None => (kind.trim_ascii(), DEFAULT_RATE),
        };
        let rate = match kind {
            b"heap_v2" | b"heapz_v2" => rate,
            b"heap" => rate / 2,
            b"heapprofile" | b"growth" | b"growthz" | b"fragmentation" | b"fragmentationz" => 0,
            _ => return None,
        };
        let is_exact = matches!(kind, b"heapprofile" | b"heap") && rate <= 1;
        Some(Self { is_exact, rate, totals: Some(Counts::parse(totals)?), ..Self::default() })
    }

    fn add_line(&mut self, line: &[u8], stacks: &mut Stacks) -> Option<()> {
        if !self.is_jemalloc {
            let (counts, stack) = split_once(line, b'@')?;
            self.stacks.push((stacks.parse(stack)?, Counts::parse(counts)?));
        } else if let Some(stack) = line.strip_prefix(b"@") {
            self.pending = Some(stacks.parse(stack)?);
        } else if let Some(counts) = line.strip_prefix(b"t*:") {
            let counts = Counts::parse(counts)?;
            match self.pending.take() {
                Some(stack) => self.stacks.push((stack, counts)),
                None => self.totals = Some(counts),
            }
        } else if let Some(counts) = line.strip_prefix(b"t") {
            self.threads.add(counts, self.stacks.last().map(|&(stack, _)| stack))?;
        } else if !line.starts_with(b"f:") {
            // Those list single blocks.
            return None;
        }
        Some(())
    }

    /// What the header's totals hold beyond the stacks, if anything.
    fn unlisted(&self) -> Option<Counts> {
        let mut rest = self.totals?;
        for (_, counts) in &self.stacks {
            rest = rest.less(*counts);
        }
        (rest.live.objects > 0 || rest.all.objects > 0).then_some(rest)
    }

    fn send(&self, stacks: &mut Stacks, needs: &Needs, sink: &mut dyn Sink) -> Result<(), Error> {
        // Writers that do not count freed blocks leave the second pair 0, or repeat the first.
        let counts_freed = self.stacks.iter().any(|(_, counts)| counts.all.objects > 0)
            && (self.is_exact
                || self.is_jemalloc
                || self.stacks.iter().any(|(_, counts)| counts.all != counts.live));
        let mut series = Series::new("allocations", Kind::Allocations, Unit::Bytes);
        series.has_stacks = true;
        series.metrics = vec![Metric::LiveObjects, Metric::LiveBytes];
        series.estimated = self.rate > 1;
        series.mean_sizes = true;
        series.live_only = !counts_freed;
        sink.series(SeriesId(0), &series);
        self.threads.define(sink);
        let counted = |counts: Counts| if counts_freed { counts.all } else { counts.live };
        for &(stack, counts) in &self.stacks {
            // A stack is scaled up as a whole, so that its threads add up to what jeprof shows.
            let shares = self.threads.split(stack, counts);
            let scaled = |pick: &dyn Fn(Counts) -> Blocks| {
                let parts: Vec<Blocks> = shares.iter().map(|&(_, share)| pick(share)).collect();
                share_out(pick(counts).unsampled(self.rate), &parts)
            };
            let size = counted(counts).bytes.checked_div(counted(counts).objects);
            let blocks = scaled(&counted).into_iter().zip(scaled(&|counts| counts.live));
            for (&(owner, _), (all, live)) in shares.iter().zip(blocks) {
                let measure = Measure {
                    size,
                    metrics: &[
                        (Metric::LiveObjects, live.objects),
                        (Metric::LiveBytes, live.bytes),
                    ],
                    ..Measure::new(SeriesId(0), owner, all.objects, all.bytes)
                };
                if all.max(live) > (Blocks { objects: 0, bytes: 0 }) {
                    stacks.send(Kind::Allocations, measure, stack, needs, sink)?;
                }
            }
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
pub(super) struct Counts {
    live: Blocks,
    all: Blocks,
}

impl Counts {
    /// `N1: B1 [N2: B2]`
    pub(super) fn parse(text: &[u8]) -> Option<Self> {
        let (live, rest) = split_once(text, b'[')?;
        Some(Self { live: Blocks::parse(live)?, all: Blocks::parse(split_once(rest, b']')?.0)? })
    }

    pub(super) fn less(self, other: Self) -> Self {
        Self { live: self.live.less(other.live), all: self.all.less(other.all) }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Blocks {
    pub objects: u64,
    pub bytes: u64,
}

impl Blocks {
    fn parse(text: &[u8]) -> Option<Self> {
        let (objects, bytes) = split_once(text, b':')?;
        let number = |text: &[u8]| text::decimal(text.trim_ascii());
        Some(Self { objects: number(objects)?, bytes: number(bytes)? })
    }

    fn less(self, other: Self) -> Self {
        Self {
            objects: self.objects.saturating_sub(other.objects),
            bytes: self.bytes.saturating_sub(other.bytes),
        }
    }

    /// Divides by the chance that a block of the mean size is sampled, and truncates as pprof does.
    pub(super) fn unsampled(self, rate: u64) -> Self {
        if rate <= 1 || self.objects == 0 || self.bytes == 0 {
            return self;
        }
        let (objects, bytes) = (self.objects as f64, self.bytes as f64);
        let scale = 1.0 / (1.0 - (-(bytes / objects) / rate as f64).exp());
        Self { objects: (objects * scale) as u64, bytes: (bytes * scale) as u64 }
    }
}
