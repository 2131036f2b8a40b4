//! heaptrack's data file: lines that define strings, addresses, traces and (size, trace) pairs,
//! among millions that allocate or free one block of a pair.

mod blocks;
mod repeats;
mod short_lines;
mod traces;

use blocks::{Blocks, Change};
use traces::Traces;

use super::expansion::Expansion;
use super::{announce_before_reading, is_checkpoint_due, outcome};
use crate::input::Input;
use crate::text::{self, quoted};
use crate::{
    Damage, Error, Kind, Measure, Needs, Outcome, Owner, Series, SeriesId, Sink, Thread, ThreadId,
    Unit, ledger,
};

const NEWEST_FORMAT: u64 = 3;
/// How often heaptrack notes the time, in nanoseconds.
const TICK: u64 = 10_000_000;

pub(super) fn recognizes(head: &[u8]) -> bool {
    text::lines(head).next().and_then(format_version).is_some()
}

pub(super) fn read(
    input: &mut Input<'_>,
    needs: &Needs,
    sink: &mut dyn Sink,
) -> Result<Outcome, Error> {
    let version = input.line()?.and_then(format_version).ok_or(Error::UnknownFormat)?;
    if !(1..=NEWEST_FORMAT).contains(&version) {
        let known = format!("only formats 1 to {NEWEST_FORMAT} can be read");
        return Err(Error::Invalid(format!("this is heaptrack's format {version}; {known}")));
    }
    let mut series = Series::new("allocations", Kind::Allocations, Unit::Bytes);
    series.has_times = true;
    series.time_resolution = Some(TICK);
    series.has_stacks = true;
    if needs.frees {
        series.metrics = ledger::METRICS.to_vec();
    }
    announce_before_reading(SeriesId(0), &series, sink);
    let mut outcome = outcome("heaptrack data", Kind::Allocations);
    if !needs.kinds.contains(&Kind::Allocations) {
        return Ok(outcome);
    }
    let mut reader = Reader {
        needs,
        sink,
        traces: Traces::new(version, needs.stacks),
        blocks: Blocks::new(needs.frees, needs.follows_heap()),
        pairs: Vec::new(),
        owner: Owner::Unknown,
        time: 0,
        unknown_lines: 0,
        expects_closing: false,
        has_ended: false,
    };
    outcome.damage = reader.read_lines(input)?;
    reader.send_allocations();
    reader.sink.series(SeriesId(0), &series);
    reader.send_metrics();
    outcome.elapsed = Some(reader.time);
    if reader.unknown_lines > 0 {
        outcome.warnings.push(format!("skipped {} line(s) of unknown type", reader.unknown_lines));
    }
    Ok(outcome)
}

/// `v PROGRAM [FORMAT]`
fn format_version(line: &[u8]) -> Option<u64> {
    let fields = line.strip_prefix(b"v ")?.strip_suffix(b"\n")?;
    match text::words(fields).map(text::hex).collect::<Option<Vec<_>>>()?[..] {
        [0x10200] => Some(1),
        [0x10000..=0xff_ffff] => Some(0),
        [0x10000..=0xff_ffff, format] => Some(format),
        _ => None,
    }
}

struct Pair {
    size: u64,
    trace: u32,
}

struct Reader<'a> {
    needs: &'a Needs,
    sink: &'a mut dyn Sink,
    traces: Traces,
    blocks: Blocks,
    pairs: Vec<Pair>,
    owner: Owner,
    /// The latest tick of the clock, in nanoseconds.
    time: u64,
    unknown_lines: u64,
    /// The file describes its machine, so heaptrack wrote it and not some script.
    expects_closing: bool,
    /// The latest line is one of the comments that end a whole file.
    has_ended: bool,
}

impl Reader<'_> {
    fn read_lines(&mut self, input: &mut Input<'_>) -> Result<Option<Damage>, Error> {
        let mut expansion = Expansion::default();
        loop {
            if self.sink.is_done() {
                return Ok(None);
            }
            let record_bytes = input.offset() - self.traces.string_bytes();
            expansion.add(self.traces.take_new_size(), record_bytes)?;
            let booked = self.blocks.book_lines(input.peek(1)?);
            input.advance(booked);
            self.has_ended &= booked == 0;
            let offset = input.offset();
            let Some(line) = input.line()? else {
                let cause = "the recording ends without heaptrack's closing lines";
                return Ok(
                    (self.expects_closing && !self.has_ended).then(|| Damage::new(offset, cause))
                );
            };
            if matches!(line, [b'x' | b'm', b' ', ..]) {
                let advice =
                    "this is raw heaptrack data; pass it through heaptrack_interpret first";
                return Err(Error::Invalid(advice.into()));
            }
            let Some(line) = line.strip_suffix(b"\n") else {
                return Ok(Some(Damage::new(offset, "the last line is cut short")));
            };
            if self.read_line(line).is_none() {
                return Ok(Some(Damage::new(offset, format!("cannot read {}", quoted(line)))));
            }
        }
    }

    fn read_line(&mut self, line: &[u8]) -> Option<()> {
        let Some((&kind, rest)) = line.split_first() else { return Some(()) };
        self.has_ended = kind == b'#';
        let rest = rest.get(1..).unwrap_or_default();
        let mut numbers = text::words(rest).map(text::hex);
        match kind {
            b'+' | b'-' => self.blocks.book(kind, usize::try_from(numbers.next()??).ok()?)?,
            b's' => self.traces.add_string(rest)?,
            b'i' => self.traces.add_address(numbers, self.sink)?,
            b't' => self.traces.add_trace(numbers.next()??, numbers.next()??)?,
            b'a' => {
                let size = numbers.next()??;
                self.pairs.push(Pair { size, trace: self.traces.refer_to(numbers.next()??)? });
                self.blocks.add_pair(size);
            }
            b'c' => {
                let time = numbers.next()??.checked_mul(1_000_000)?;
                let is_due = is_checkpoint_due(time, self.sink);
                if self.needs.times || is_due {
                    self.send_allocations();
                }
                if is_due {
                    self.sink.checkpoint(time);
                }
                self.time = time;
            }
            b'X' if self.owner == Owner::Unknown => {
                let program = text::words(rest).next().unwrap_or_default();
                let process = program.rsplit(|&byte| byte == b'/').next()?;
                self.sink.define_thread(ThreadId(0), &Thread { process, ..Thread::default() });
                self.owner = Owner::Defined(ThreadId(0));
            }
            // Another file follows, whose indexes start again.
            b'v' | b'X' => return None,
            b'I' => self.expects_closing = true,
            b'#' | b'R' | b'A' | b'S' => {}
            _ => self.unknown_lines += 1,
        }
        Some(())
    }

    /// Sends what was allocated since the last call, and with times how the live heap has changed.
    fn send_allocations(&mut self) {
        for Change { pair, allocated: count, live } in self.blocks.take_changes() {
            if self.sink.is_done() {
                break;
            }
            let Pair { size, trace } = self.pairs[pair];
            let change = ledger::live_metrics(live.unsigned_abs(), size);
            let measure = Measure {
                metrics: if live > 0 { &change } else { &[] },
                withdrawn: if live < 0 { &change } else { &[] },
                time: self.needs.times.then_some(self.time),
                size: Some(size),
                stack: self.traces.stack(trace, self.sink),
                ..Measure::new(SeriesId(0), self.owner, count, count.saturating_mul(size))
            };
            self.sink.measure(&measure);
        }
    }

    /// These describe the whole run, so they have no time.
    fn send_metrics(&mut self) {
        let Some(ledger) = self.blocks.ledger() else { return };
        for (account, pair) in self.pairs.iter().enumerate() {
            if self.sink.is_done() {
                break;
            }
            let (all, of_run) = (ledger.metrics(account), ledger.metrics_of_whole_run(account));
            let metrics = if self.needs.follows_heap() { &of_run[..] } else { &all };
            if metrics.iter().any(|&(_, value)| value > 0) {
                let measure = Measure {
                    metrics,
                    size: Some(pair.size),
                    stack: self.traces.stack(pair.trace, self.sink),
                    ..Measure::new(SeriesId(0), self.owner, 0, 0)
                };
                self.sink.measure(&measure);
            }
        }
    }
}
