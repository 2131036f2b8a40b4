//! The `heapz` and `contentionz` profiles of Google's Java agent: attributes, then
//! `WEIGHT COUNT @ ADDRESS...`, then the name of each address.

use memchr::memmem;

use super::heap::Blocks;
use super::stacks::{Addresses, Function};
use super::{Stacks, first_line, read_body};
use crate::formats::outcome;
use crate::input::Input;
use crate::text::{self, split_once};
use crate::{
    Error, Kind, Label, LabelsId, LockKind, Measure, Metric, Needs, Outcome, Owner, Series,
    SeriesId, Sink, Unit,
};

const HEAP_TITLE: &[u8] = b"--- heapz 1 ---";
const CONTENTION_TITLE: &[u8] = b"--- contentionz 1 ---";
/// The file does not say how many bytes lie between two samples. This is what pprof assumes.
const HEAP_RATE: u64 = 512 << 10;

pub(in crate::formats) fn recognizes(head: &[u8]) -> bool {
    // A native contention profile has the same title, and no resolution.
    let has_resolution =
        || text::lines(head).take(10).any(|line| line.trim_ascii().starts_with(b"resolution"));
    [HEAP_TITLE, CONTENTION_TITLE].contains(&first_line(head)) && has_resolution()
}

pub(in crate::formats) fn read(
    input: &mut Input<'_>,
    needs: &Needs,
    sink: &mut dyn Sink,
) -> Result<Outcome, Error> {
    let mut input = text::open(input)?;
    let mut profile = Profile { scale: 1, period: 1, ..Profile::default() };
    let mut stacks = Stacks::default();
    stacks.addresses = Addresses::Exact;
    let end = read_body(&mut input, &mut stacks, sink, |line, it| profile.add_line(line, it))?;
    let mut outcome = if profile.is_heap {
        profile.send_heap(&mut stacks, needs, sink)?;
        outcome("Java heap profile", Kind::Allocations)
    } else {
        profile.send_waits(&mut stacks, needs, sink)?;
        outcome("Java contention profile", Kind::Waits)
    };
    (outcome.damage, outcome.elapsed) = (end.damage(), profile.elapsed);
    Ok(outcome)
}

/// Takes a line of the form `0xADDRESS NAME [(FILE[:LINE])]`.
pub(super) fn add_name(line: &[u8], stacks: &mut Stacks) -> Option<()> {
    let digits = text::words(line).next().filter(|word| word.starts_with(b"0x"))?;
    let name = line.trim_ascii()[digits.len()..].trim_ascii();
    let function = match (name.strip_suffix(b")"), memmem::rfind(name, b" (")) {
        (Some(name), Some(at)) => Function::at(name[..at].trim_ascii(), &name[at + 2..]),
        _ => Function::at(name, &[]),
    };
    stacks.name(text::hex(digits)?, vec![function]);
    Some(())
}

#[derive(Default)]
struct Profile {
    is_heap: bool,
    /// Turns a weight into bytes or nanoseconds.
    scale: u64,
    period: u64,
    elapsed: Option<u64>,
    /// Each stack with its count and its weight.
    records: Vec<(usize, u64, u64)>,
}

impl Profile {
    fn add_line(&mut self, line: &[u8], stacks: &mut Stacks) -> Option<()> {
        if line.starts_with(b"---") {
            self.is_heap |= line == HEAP_TITLE;
        } else if line.starts_with(b"0x") {
            add_name(line, stacks)?;
        } else if let Some((numbers, addresses)) = split_once(line, b'@') {
            let mut numbers = text::words(numbers).map(text::decimal);
            let (weight, count) = (numbers.next()??, numbers.next()??);
            self.records.push((stacks.parse(addresses)?, count, weight.saturating_mul(self.scale)));
        } else {
            let (key, value) = split_once(line, b'=')?;
            match (key.trim_ascii(), value.trim_ascii()) {
                (b"format", b"java") | (b"resolution", b"bytes" | b"nanoseconds") => {}
                (b"resolution", b"microseconds") => self.scale = 1000,
                (b"resolution", b"milliseconds") => self.scale = 1_000_000,
                (b"sampling period", period) => self.period = text::decimal(period)?.max(1),
                (b"ms since reset", ms) => self.elapsed = text::decimal(ms)?.checked_mul(1_000_000),
                _ => return None,
            }
        }
        Some(())
    }

    fn send_heap(
        &self,
        stacks: &mut Stacks,
        needs: &Needs,
        sink: &mut dyn Sink,
    ) -> Result<(), Error> {
        let mut series = Series::new("allocations", Kind::Allocations, Unit::Bytes);
        series.metrics = vec![Metric::LiveObjects, Metric::LiveBytes];
        (series.has_stacks, series.estimated) = (true, true);
        (series.mean_sizes, series.live_only) = (true, true);
        sink.series(SeriesId(0), &series);
        for &(stack, objects, bytes) in &self.records {
            let live = Blocks { objects, bytes }.unsampled(HEAP_RATE);
            let measure = Measure {
                size: bytes.checked_div(objects),
                metrics: &[(Metric::LiveObjects, live.objects), (Metric::LiveBytes, live.bytes)],
                ..Measure::new(SeriesId(0), Owner::Unknown, live.objects, live.bytes)
            };
            stacks.send(Kind::Allocations, measure, stack, needs, sink)?;
        }
        Ok(())
    }

    fn send_waits(
        &self,
        stacks: &mut Stacks,
        needs: &Needs,
        sink: &mut dyn Sink,
    ) -> Result<(), Error> {
        let mut series = Series::new("waits", Kind::Waits, Unit::Nanoseconds);
        (series.has_stacks, series.estimated) = (true, self.period > 1);
        sink.series(SeriesId(0), &series);
        sink.define_labels(LabelsId(0), &[Label::Kind(LockKind::Mutex)]);
        for &(stack, count, time) in &self.records {
            let (count, time) =
                (count.saturating_mul(self.period), time.saturating_mul(self.period));
            let measure = Measure::new(SeriesId(0), Owner::Unknown, count, time);
            stacks.send(
                Kind::Waits,
                Measure { labels: Some(LabelsId(0)), ..measure },
                stack,
                needs,
                sink,
            )?;
        }
        Ok(())
    }
}
