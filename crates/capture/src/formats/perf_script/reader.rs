//! Puts each sample together from its lines.

use super::Layout;
use super::frames::{Frames, LineId, Symbol};
use super::header::{Header, RECORD_PREFIX};
use super::tables::{Events, Threads};
use crate::formats::{MAX_DEPTH, is_checkpoint_due, outcome};
use crate::text::{self, invalid, quoted};
use crate::{Damage, Error, FrameId, Kind, Measure, Needs, Outcome, Owner, SeriesId, Sink, Stack};

/// How the lines start that `-F` adds under a sample, and that say nothing of its stack.
const OTHER_FIELDS: [&[u8]; 6] = [b"ilen:", b"insn:", b"ABI:", b"IPC:", b"|", b"0x"];

/// By so many nanoseconds can the samples of different processors be out of order.
const DISORDER: u64 = 1_000_000;

pub(super) struct Reader<'a> {
    layout: Layout,
    needs: &'a Needs,
    sink: &'a mut dyn Sink,
    events: Events,
    threads: Threads,
    frames: Frames,
    sample: Option<Sample>,
    /// The lines of that sample's stack.
    lines: Vec<LineId>,
    stack: Vec<FrameId>,
    latest_series: Option<SeriesId>,
    /// What `--show-lost-events` has reported since the latest sample.
    lost: u64,
    /// Some call chain has ended in a blank line, as perf ends them all.
    has_blank_lines: bool,
    /// How many samples are well older than the first.
    early_samples: u64,
    skipped_lines: u64,
    first_skipped: String,
    outcome: Outcome,
}

/// The sample whose lines are being read.
struct Sample {
    measure: Measure<'static>,
    offset: u64,
    has_chain: bool,
    /// A blank line has followed.
    may_have_ended: bool,
}

impl<'a> Reader<'a> {
    pub(super) fn new(layout: Layout, needs: &'a Needs, sink: &'a mut dyn Sink) -> Self {
        Self {
            layout,
            needs,
            sink,
            events: Events::default(),
            threads: Threads::default(),
            frames: Frames::default(),
            sample: None,
            lines: Vec::new(),
            stack: Vec::new(),
            latest_series: None,
            lost: 0,
            has_blank_lines: false,
            early_samples: 0,
            skipped_lines: 0,
            first_skipped: String::new(),
            outcome: outcome("perf script output", Kind::Samples),
        }
    }

    /// Returns whether the sink wants more.
    #[inline]
    pub(super) fn add_line(
        &mut self,
        line: &[u8],
        number: u64,
        offset: u64,
    ) -> Result<bool, Error> {
        if line[0] == b'\t'
            && let Some(frame) = self.frames.address_line(line)
        {
            self.add_frame(frame, line, number, offset)?;
            return Ok(true);
        }
        let content = line.trim_ascii();
        if content.is_empty() {
            self.has_blank_lines |= self.sample.as_ref().is_some_and(|sample| sample.has_chain);
            match &mut self.sample {
                Some(sample) if self.layout == Layout::Timed => sample.may_have_ended = true,
                _ => self.send(),
            }
        } else if let Some(header) = Header::timed(line).filter(|_| self.layout == Layout::Timed) {
            self.start(&header, line, offset)?;
            return Ok(!self.sink.is_done());
        } else if is_remark(content) || self.add_detail(line) {
            return Ok(true);
        } else if self.layout == Layout::Untimed {
            self.start(&Header::untimed(line), line, offset)?;
            return Ok(!self.sink.is_done());
        } else if let Some(frame) = self.untabbed_frame(line) {
            self.add_frame(frame, line, number, offset)?;
        } else {
            self.skip(line, number);
        }
        Ok(true)
    }

    fn untabbed_frame(&mut self, line: &[u8]) -> Option<LineId> {
        let may_be_prose = !line[0].is_ascii_whitespace() && !line.trim_ascii_end().ends_with(b")");
        if may_be_prose && self.frames.has_images { None } else { self.frames.address_line(line) }
    }

    /// Takes a line that says more about the latest frame or sample.
    fn add_detail(&mut self, line: &[u8]) -> bool {
        if self.sample.is_none() {
            return false;
        }
        if OTHER_FIELDS.iter().any(|start| line.trim_ascii_start().starts_with(start)) {
            return true;
        }
        let is_indented = line.starts_with(b"  ") && line.get(2) != Some(&b' ');
        if self.lines.is_empty() || !is_indented && Symbol::parse(line).is_some() {
            return false;
        }
        let source = (is_indented || self.layout == Layout::Timed).then_some(line);
        let source = source.and_then(|line| self.frames.source_line(line));
        self.lines.extend(source);
        source.is_some()
    }

    fn start(&mut self, header: &Header<'_>, line: &[u8], offset: u64) -> Result<(), Error> {
        self.send();
        if let Some(record) = header.event.strip_prefix(RECORD_PREFIX) {
            if record == b"LOST" {
                let count = text::words(line).last().and_then(text::decimal);
                self.lost = self.lost.saturating_add(count.unwrap_or(0));
            }
            return Ok(());
        }
        let series = self.events.series(header, self.sink)?;
        self.latest_series = Some(series);
        self.send_lost();
        let owner = self.threads.owner(header, self.sink);
        let mut measure = Measure::new(series, owner, 1, header.period.unwrap_or(1));
        measure.cpu = header.cpu;
        if let Some(clock) = header.time {
            let time = self.since_start(clock);
            if is_checkpoint_due(time, self.sink) {
                self.sink.checkpoint(time);
            }
            measure.time = self.needs.times.then_some(time);
        }
        if !header.frame.is_empty() {
            self.lines.extend(self.frames.address_line(header.frame));
        }
        self.sample = Some(Sample { measure, offset, has_chain: false, may_have_ended: false });
        Ok(())
    }

    fn since_start(&mut self, clock: u64) -> u64 {
        // perf stamps its sums of off-CPU time with the end of time.
        if clock > i64::MAX as u64 {
            return self.outcome.elapsed.unwrap_or(0);
        }
        let start = *self.outcome.clock_start.get_or_insert(clock);
        self.early_samples += u64::from(clock + DISORDER < start);
        let time = clock.saturating_sub(start);
        self.outcome.elapsed = self.outcome.elapsed.max(Some(time));
        time
    }

    #[inline]
    fn add_frame(
        &mut self,
        frame: LineId,
        line: &[u8],
        number: u64,
        offset: u64,
    ) -> Result<(), Error> {
        // `-F ip,sym` leaves a sample's own line empty.
        if self.sample.is_none() && self.layout == Layout::Untimed {
            self.start(&Header::default(), &[], offset)?;
        }
        let Some(sample) = &mut self.sample else {
            self.outcome.is_partial = true;
            self.skip(line, number);
            return Ok(());
        };
        if !sample.has_chain {
            sample.has_chain = true;
            self.events.note_chain(sample.measure.series, self.sink);
            // An address on the sample's own line was that of the data.
            self.lines.clear();
        }
        if self.lines.len() >= MAX_DEPTH {
            return Err(invalid(number, "too many frames"));
        }
        self.lines.push(frame);
        Ok(())
    }

    #[cold]
    fn skip(&mut self, line: &[u8], number: u64) {
        // The frames under a line that makes no sense are not those of the sample before it.
        if self.sample.as_ref().is_some_and(|sample| sample.may_have_ended) {
            self.send();
        }
        if self.skipped_lines == 0 {
            self.first_skipped = format!("line {number}: {}", quoted(line));
        }
        self.skipped_lines += 1;
    }

    /// Judges a last line that has no line end, and drops its sample if it is cut.
    #[cold]
    pub(super) fn is_cut(&mut self, line: &[u8], mut offset: u64) -> bool {
        let is_in_chain = self.sample.as_ref().is_some_and(|it| it.has_chain && !it.may_have_ended);
        let is_frame = Header::timed(line).is_none() && line[0].is_ascii_whitespace();
        let is_whole = line.trim_ascii_end().ends_with(b")") || line.starts_with(b"```");
        if is_whole || is_in_chain && line.trim_ascii().is_empty() {
            return false;
        }
        if !self.frames.has_images {
            let warning = "the last line has no line end; if the file was cut, so was that line";
            self.outcome.warnings.push(warning.into());
            return false;
        }
        let is_its_line = |it: &mut Sample| {
            !it.may_have_ended && (it.has_chain || is_frame && self.lines.is_empty())
        };
        if let Some(sample) = self.sample.take_if(is_its_line) {
            offset = sample.offset;
        }
        self.outcome.damage = Some(Damage::new(offset, "the last sample is cut short"));
        true
    }

    fn send(&mut self) {
        if let Some(Sample { measure, .. }) = self.sample.take()
            && self.needs.kinds.contains(&Kind::Samples)
            && !self.sink.is_done()
        {
            self.stack.clear();
            let mut lines = &self.lines[..];
            while !lines.is_empty() && (self.needs.stacks || self.stack.is_empty()) {
                self.stack.push(self.frames.take_frame(&mut lines, self.sink));
            }
            let stack =
                if self.stack.is_empty() { Stack::None } else { Stack::Frames(&self.stack) };
            self.sink.measure(&Measure { stack, ..measure });
        }
        self.lines.clear();
    }

    /// The text does not say of which event the lost samples were, so the next sample's gets them.
    fn send_lost(&mut self) {
        if let (Some(series), 1..) = (self.latest_series, self.lost) {
            self.sink.lost(series, Owner::Unknown, std::mem::take(&mut self.lost));
        }
    }

    pub(super) fn finish(mut self) -> Outcome {
        let is_open = self.sample.as_ref().is_some_and(|it| it.has_chain && !it.may_have_ended);
        if is_open && self.has_blank_lines {
            let warning =
                "no blank line ends the last stack; if the file was cut, it lacks callers";
            self.outcome.warnings.push(warning.into());
        }
        if self.early_samples > 0 {
            self.outcome.warnings.push(format!(
                "{} sample(s) are older than the first, and are put at time 0",
                self.early_samples
            ));
        }
        self.send();
        self.send_lost();
        if self.events.is_empty() {
            self.outcome.holds.clear();
        }
        if self.skipped_lines > 0 {
            self.outcome.warnings.push(format!(
                "skipped {} line(s) that belong to no sample, the first at {}",
                self.skipped_lines, self.first_skipped
            ));
        }
        self.outcome
    }
}

/// What `--header` prints, or a record that has no thread.
fn is_remark(content: &[u8]) -> bool {
    content.starts_with(b"#") || content.starts_with(RECORD_PREFIX)
}
