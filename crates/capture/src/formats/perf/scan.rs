//! Walks the records in the order they were written, and hands them on in the order they happened.

use std::io::{self, Read};
use std::ops::Range;
use std::thread;

use super::compressed::Inflater;
use super::record::{self, Record, Unframed};
use super::session::{Session, Turn};
use super::survey::{Stretch, Survey, Surveyor};
use crate::input::{Input, Mapped, read_ahead};
use crate::time_order::{Place, Queue};
use crate::{Damage, Error, Outcome};

const CUT: &str = "the last record is cut short";
/// How much of one file of a directory is read before the turn passes to the one that lags most.
const STRIDE: usize = 256 << 10;
const MAX_TRACING_DATA: u64 = 64 << 20;

pub(super) struct Scanner<'m, 's> {
    session: Session<'s>,
    queue: Queue<'m>,
    /// The latest time so far, and at the end of the previous round.
    latest: u64,
    settled: u64,
    /// The time of the record that was queued last.
    current: u64,
}

/// The records of one mapped file.
pub(super) struct Part<'m> {
    file: &'m Mapped,
    unread: Range<usize>,
    /// The N of `data.N`.
    number: Option<usize>,
    inflater: Option<Inflater>,
    time: u64,
}

impl<'m> Part<'m> {
    pub(super) fn new(file: &'m Mapped, unread: Range<usize>, number: Option<usize>) -> Self {
        Self { file, unread, number, inflater: None, time: 0 }
    }

    fn damage(&self, cause: &str) -> Damage {
        let place = self.number.map(|number| format!(" in data.{number}")).unwrap_or_default();
        Damage::new(self.unread.start as u64, format!("{cause}{place}"))
    }
}

impl<'m, 's> Scanner<'m, 's> {
    pub(super) fn new(session: Session<'s>) -> Self {
        Self { session, queue: Queue::default(), latest: 0, settled: 0, current: 0 }
    }

    /// Reads each part up to its end or its damage, and returns the first damage.
    pub(super) fn scan_files(&mut self, parts: Vec<Part<'m>>) -> Option<Damage> {
        let Session { needs, needs_samples, needs_waits, endian, .. } = self.session;
        let events = &self.session.events;
        let are_queued = events.can_be_ordered() && (needs_samples || needs_waits);
        let ([part], true) = (&parts[..], are_queued) else {
            return self.scan_parts(parts, Survey::default());
        };
        let surveyor = Surveyor {
            file: part.file.shared(),
            records: part.unread.clone(),
            endian,
            events: events.clone(),
            drops_stacks: !(needs.stacks || needs.wall || needs_waits),
        };
        self.session.file = Some(part.file.shared());
        thread::scope(|scope| self.scan_parts(parts, Survey::start(scope, &surveyor)))
    }

    fn scan_parts(&mut self, parts: Vec<Part<'m>>, mut survey: Survey) -> Option<Damage> {
        let mut parts: Vec<_> =
            parts.into_iter().map(|part| (self.queue.add_file(part.file), part)).collect();
        // A round speaks only of the buffers that its own file drains.
        let has_rounds = parts.len() == 1;
        let mut damage = None;
        while let Some(next) = (0..parts.len()).min_by_key(|&index| parts[index].1.time) {
            let (place, part) = &mut parts[next];
            let mut result = self.scan_stride(part, *place, has_rounds, &mut survey);
            if self.session.requests.is_done {
                return None;
            }
            if !has_rounds {
                part.file.release();
            }
            if part.unread.is_empty() {
                result = result.and(check_drained(part.inflater.as_ref()));
            } else if result.is_ok() {
                continue;
            }
            damage = damage.or(result.err().map(|cause| part.damage(cause)));
            parts.remove(next);
        }
        damage
    }

    /// Reads a pipe up to its end or its damage.
    pub(super) fn scan_stream(&mut self, input: &mut Input<'_>) -> Result<Option<Damage>, Error> {
        let mut inflater = None;
        let mut wanted = record::HEADER_SIZE;
        loop {
            if self.session.requests.is_done {
                return Ok(None);
            }
            let offset = input.offset();
            let window = input.peek(wanted)?;
            let result = match Record::frame(window, self.session.endian) {
                Ok(record) => {
                    let (kind, trailer) = (record.kind, record.trailer_length());
                    let result = self.accept(&record, None, &mut inflater);
                    let length = record.bytes.len();
                    let is_last_at_hand = length == window.len();
                    input.advance(length);
                    wanted = record::HEADER_SIZE;
                    match kind {
                        record::FINISHED_ROUND => self.finish_round(),
                        _ if trailer > 0 && result.is_ok() => {
                            if let Err(cause) = self.stream_trailer(input, kind, trailer)? {
                                return Ok(Some(Damage::new(offset, cause)));
                            }
                        }
                        _ => {}
                    }
                    // A live stream may have nothing more for a long time.
                    if is_last_at_hand {
                        self.session.ask_sink();
                    }
                    result
                }
                Err(_) if window.is_empty() => {
                    let result = check_drained(inflater.as_ref());
                    return Ok(result.err().map(|cause| Damage::new(offset, cause)));
                }
                Err(Unframed::Needs(length)) if window.len() >= wanted => {
                    wanted = length;
                    Ok(())
                }
                Err(why) => Err(explain(&why, window)),
            };
            if let Err(cause) = result {
                return Ok(Some(Damage::new(offset, cause)));
            }
        }
    }

    pub(super) fn finish(mut self, damage: Option<Damage>) -> Outcome {
        self.queue.deliver_until(u64::MAX, &mut self.session);
        self.session.finish(damage)
    }

    fn scan_stride(
        &mut self,
        part: &mut Part<'m>,
        place: Place,
        has_rounds: bool,
        survey: &mut Survey,
    ) -> Result<(), &'static str> {
        let stride_end = part.unread.end.min(part.unread.start.saturating_add(STRIDE));
        self.current = part.time;
        while part.unread.start < stride_end && !self.session.requests.is_done {
            if let Some((stretch, without_stacks)) = survey.stretch_at(part.unread.start) {
                self.accept_stretch(&stretch, without_stacks, place);
                part.file.passed(stretch.place.start, stretch.place.len());
                part.unread.start = stretch.place.end;
                continue;
            }
            let event_count = self.session.events.all.len();
            let (start, rest) = (part.unread.start, &part.file.bytes()[part.unread.clone()]);
            let record =
                Record::frame(rest, self.session.endian).map_err(|why| explain(&why, rest))?;
            let mut after = self.session.endian.fields(rest).at(record.bytes.len());
            let trailer = after.bytes(record.trailer_length()).ok_or(CUT)?;
            self.accept(&record, Some((place, start)), &mut part.inflater)?;
            match record.kind {
                record::FINISHED_ROUND if has_rounds => self.finish_round(),
                record::HEADER_TRACING_DATA => self.session.tracing_data(trailer)?,
                _ => {}
            }
            // Another event changes how samples are read.
            if self.session.events.all.len() != event_count {
                *survey = Survey::default();
            }
            read_ahead(rest);
            part.file.passed(start, record.bytes.len() + trailer.len());
            part.unread.start += record.bytes.len() + trailer.len();
        }
        part.time = self.current;
        Ok(())
    }

    fn stream_trailer(
        &mut self,
        input: &mut Input<'_>,
        kind: u32,
        length: u64,
    ) -> io::Result<Result<(), &'static str>> {
        if kind != record::HEADER_TRACING_DATA {
            let skipped = io::copy(&mut input.take(length), &mut io::sink())?;
            return Ok(if skipped == length { Ok(()) } else { Err(CUT) });
        }
        if length > MAX_TRACING_DATA {
            return Ok(Err("the tracepoints' descriptions are larger than 64 MiB"));
        }
        let data = input.peek(length as usize)?.get(..length as usize);
        let result = data.ok_or(CUT).and_then(|data| self.session.tracing_data(data));
        input.advance(length as usize);
        Ok(result)
    }

    /// Takes samples that another thread has checked.
    fn accept_stretch(&mut self, stretch: &Stretch, without_stacks: &[u8], place: Place) {
        let times = [stretch.first_time, stretch.last_time];
        for time in times {
            self.session.clock.note(time);
        }
        self.current = stretch.last_time;
        self.latest = self.latest.max(stretch.last_time);
        if !without_stacks.is_empty() && self.queue.holds_few_copies() {
            self.queue.push_copies(without_stacks, times);
        } else {
            self.queue.push_all(place, stretch.place.clone(), times);
        }
        self.queue.relieve(&mut self.session);
    }

    /// Takes a record that stays at `place`, or that must be copied.
    #[inline]
    fn accept(
        &mut self,
        record: &Record<'_>,
        place: Option<(Place, usize)>,
        inflater: &mut Option<Inflater>,
    ) -> Result<(), &'static str> {
        if !matches!(record.kind, record::COMPRESSED | record::COMPRESSED2) {
            return self.accept_plain(record, place);
        }
        let inflater = match inflater {
            Some(inflater) => inflater,
            None => inflater.insert(Inflater::new().map_err(|_| "zstd is out of memory")?),
        };
        inflater.feed(record, self.session.endian, |inner| self.accept_plain(inner, None))
    }

    #[inline]
    fn accept_plain(
        &mut self,
        record: &Record<'_>,
        place: Option<(Place, usize)>,
    ) -> Result<(), &'static str> {
        let Turn::At(time) = self.session.admit(record)? else { return Ok(()) };
        self.current = time;
        self.latest = self.latest.max(time);
        match place {
            Some((place, start)) => self.queue.push(place, start, start + record.bytes.len(), time),
            None => self.queue.push_copy(record.bytes, time),
        }
        self.queue.relieve(&mut self.session);
        Ok(())
    }

    /// A round drains every buffer once, so nothing to come is older than the round before it.
    fn finish_round(&mut self) {
        self.queue.deliver_until(self.settled, &mut self.session);
        self.settled = self.latest;
    }
}

fn check_drained(inflater: Option<&Inflater>) -> Result<(), &'static str> {
    if inflater.is_some_and(Inflater::is_inside_record) { Err(CUT) } else { Ok(()) }
}

fn explain(why: &Unframed, bytes: &[u8]) -> &'static str {
    match why {
        Unframed::Needs(_) => CUT,
        Unframed::Garbage if bytes.starts_with(b"[ perf ") => {
            "perf's console messages follow the records; keep its standard error out of the file"
        }
        Unframed::Garbage => "what follows is not a record",
    }
}
