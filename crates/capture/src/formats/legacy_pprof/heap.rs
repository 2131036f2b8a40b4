//! The text heap profiles of gperftools, jemalloc and Go: totals for each stack.

use super::{GoNames, addresses, read_body, send};
use crate::formats::outcome;
use crate::input::Input;
use crate::text::{self, quoted, split_once};
use crate::{
    Damage, Error, Kind, Measure, Metric, Needs, Outcome, Owner, Series, SeriesId, Sink, Unit,
};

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
    let mut names = GoNames::default();
    outcome.damage = match read_body(&mut input, &mut names, sink, |line| profile.add_line(line))? {
        Ok(false) if !profile.adds_up() => {
            Some(Damage::new(input.offset(), "the profile ends before its last stack"))
        }
        end => end.err(),
    };
    profile.stacks.iter_mut().for_each(|(stack, _)| names.drop_runtime(stack));
    profile.send(needs, sink);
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
    stacks: Vec<(Vec<u64>, Counts)>,
    /// jemalloc's counts follow their stack on lines of their own.
    pending: Option<Vec<u64>>,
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

    fn add_line(&mut self, line: &[u8]) -> Option<()> {
        if !self.is_jemalloc {
            let (counts, stack) = split_once(line, b'@')?;
            self.stacks.push((addresses(stack)?, Counts::parse(counts)?));
        } else if let Some(stack) = line.strip_prefix(b"@") {
            self.pending = Some(addresses(stack)?);
        } else if let Some(counts) = line.strip_prefix(b"t*:") {
            let counts = Counts::parse(counts)?;
            match self.pending.take() {
                Some(stack) => self.stacks.push((stack, counts)),
                None => self.totals = Some(counts),
            }
        } else if !matches!(line, [b't', b'0'..=b'9', ..] | [b'f', b':', ..]) {
            // Those only split the same counts by thread, or list single blocks.
            return None;
        }
        Some(())
    }

    fn adds_up(&self) -> bool {
        let sum = |part: fn(&Counts) -> u64| {
            self.stacks.iter().map(|(_, counts)| part(counts)).fold(0, u64::saturating_add)
        };
        self.totals.is_some_and(|totals| {
            totals.live.objects <= sum(|counts| counts.live.objects)
                && totals.all.objects <= sum(|counts| counts.all.objects)
        })
    }

    fn send(&self, needs: &Needs, sink: &mut dyn Sink) {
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
        for (stack, counts) in &self.stacks {
            let counted = if counts_freed { counts.all } else { counts.live };
            let (all, live) = (counted.unsampled(self.rate), counts.live.unsampled(self.rate));
            let measure = Measure {
                size: counted.bytes.checked_div(counted.objects),
                metrics: &[(Metric::LiveObjects, live.objects), (Metric::LiveBytes, live.bytes)],
                ..Measure::new(SeriesId(0), Owner::Unknown, all.objects, all.bytes)
            };
            if all.objects > 0 || live.objects > 0 {
                send(Kind::Allocations, measure, stack, needs, sink);
            }
        }
    }
}

#[derive(Clone, Copy)]
struct Counts {
    live: Blocks,
    all: Blocks,
}

impl Counts {
    /// `N1: B1 [N2: B2]`
    fn parse(text: &[u8]) -> Option<Self> {
        let (live, rest) = split_once(text, b'[')?;
        Some(Self { live: Blocks::parse(live)?, all: Blocks::parse(split_once(rest, b']')?.0)? })
    }
}

#[derive(Clone, Copy, PartialEq)]
struct Blocks {
    objects: u64,
    bytes: u64,
}

impl Blocks {
    fn parse(text: &[u8]) -> Option<Self> {
        let (objects, bytes) = split_once(text, b':')?;
        let number = |text: &[u8]| text::decimal(text.trim_ascii());
        Some(Self { objects: number(objects)?, bytes: number(bytes)? })
    }

    /// Divides by the chance that a block of the mean size is sampled, and truncates as pprof does.
    fn unsampled(self, rate: u64) -> Self {
        if rate <= 1 || self.objects == 0 || self.bytes == 0 {
            return self;
        }
        let (objects, bytes) = (self.objects as f64, self.bytes as f64);
        let scale = 1.0 / (1.0 - (-(bytes / objects) / rate as f64).exp());
        Self { objects: (objects * scale) as u64, bytes: (bytes * scale) as u64 }
    }
}
