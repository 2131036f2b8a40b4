//! Turns records into events.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::attr::{Attr, field};
use super::clock::Clock;
use super::counters::Counters;
use super::events::Events;
use super::futex::{self, Futexes};
use super::losses::Losses;
use super::record::{self, Record};
use super::sample::Sample;
use super::stack::{Deferred, StackBuilder};
use super::system::{self, NO_TASK};
use super::tracing::Tracepoint;
use crate::fields::Endian;
use crate::time_order::Receiver;
use crate::{Kind, Needs, Sink, Symbols, Task};

const MALFORMED: &str = "a record does not hold what its type calls for";

/// Everything that is known about a recording so far.
pub(super) struct Session<'s> {
    pub(super) endian: Endian,
    pub(super) needs: &'s Needs,
    pub(super) sink: &'s mut dyn Sink,
    pub(super) events: Events,
    /// More is known about the events than the sink has heard.
    pub(super) has_news: bool,
    /// As `uname -m` prints it.
    pub(super) machine: String,
    /// Our own recorder wrote the file.
    pub(super) is_ours: bool,
    /// It says that it missed a part of the run.
    pub(super) is_partial: bool,
    pub(super) tracepoints: HashMap<u64, Tracepoint>,
    pub(super) clock: Clock,
    pub(super) stacks: StackBuilder,
    pub(super) deferred: Deferred,
    pub(super) counters: Counters,
    pub(super) futexes: Result<Option<Futexes>, &'static str>,
    pub(super) losses: Losses,
    pub(super) skipped: Skipped,
    pub(super) needs_samples: bool,
    pub(super) needs_waits: bool,
}

/// When a record is to be received.
pub(super) enum Turn {
    /// It has been dealt with.
    Done,
    At(u64),
}

/// What the reports leave out.
#[derive(Default)]
pub(super) struct Skipped {
    pub(super) records: u64,
    pub(super) record_types: BTreeSet<u32>,
    pub(super) features: u64,
    pub(super) samples_of_no_event: u64,
    pub(super) throttles: u64,
    pub(super) has_hardware_trace: bool,
}

impl<'s> Session<'s> {
    pub(super) fn new(endian: Endian, needs: &'s Needs, sink: &'s mut dyn Sink) -> Self {
        let mut counters = Counters::default();
        counters.is_needed = needs.kinds.contains(&Kind::Counters);
        Self {
            endian,
            needs,
            sink,
            events: Events::default(),
            has_news: false,
            machine: String::new(),
            is_ours: false,
            is_partial: false,
            tracepoints: HashMap::default(),
            clock: Clock::default(),
            stacks: StackBuilder::default(),
            deferred: Deferred::default(),
            counters,
            futexes: Ok(None),
            losses: Losses::default(),
            skipped: Skipped::default(),
            needs_samples: needs.kinds.contains(&Kind::Samples),
            needs_waits: needs.kinds.contains(&Kind::Waits),
        }
    }

    pub(super) fn add_event(&mut self, attr: Attr, ids: &[u8]) -> Result<(), &'static str> {
        self.has_news = true;
        self.events.add(attr, self.endian.words(ids))
    }

    /// Checks a record in file order, whatever the caller needs, so that all tools find the same
    /// damage. One that has no time is dealt with at once, as in perf.
    #[inline]
    pub(super) fn admit(&mut self, record: &Record<'_>) -> Result<Turn, &'static str> {
        let (time, is_needed) = match record.kind {
            record::SAMPLE => self.admit_sample(record),
            ..=record::LAST_KERNEL_TYPE => self.admit_other(record),
            record::HEADER_ATTR..=record::LAST_USER_TYPE => {
                self.user_record(record).map(|()| (None, false))
            }
            kind => {
                self.skipped.records += 1;
                self.skipped.record_types.insert(kind);
                Some((None, false))
            }
        }
        .ok_or(MALFORMED)?;
        let time = time.filter(|&time| time != 0 && time != u64::MAX);
        if let Some(time) = time {
            self.clock.note(time);
        }
        match time {
            _ if !is_needed => {}
            Some(time) if self.events.can_be_ordered() => return Ok(Turn::At(time)),
            _ => self.dispatch(record, time).ok_or(MALFORMED)?,
        }
        Ok(Turn::Done)
    }

    /// The record's time, and whether it is needed.
    #[inline]
    fn admit_sample(&mut self, record: &Record<'_>) -> Option<(Option<u64>, bool)> {
        let Some(index) = self.events.of_sample(record) else {
            self.skipped.samples_of_no_event += 1;
            return Some((None, false));
        };
        let attr = &self.events.all[index].attr;
        let is_needed = self.needs_samples || self.needs_waits || attr.has(field::READ);
        Some((Sample::parse(record.body(), attr)?.time, is_needed))
    }

    fn admit_other(&mut self, record: &Record<'_>) -> Option<(Option<u64>, bool)> {
        let is_needed = match record.kind {
            record::COMM | record::FORK | record::EXIT => system::task(record).map(|_| true)?,
            record::MMAP | record::MMAP2 => {
                system::map(record).map(|_| system::maps_host_code(record))?
            }
            record::KSYMBOL => !system::generated_code(record)?.range.is_empty(),
            record::READ => Counters::parse_read(record, &self.events).map(|_| true)?,
            record::CALLCHAIN_DEFERRED => deferred_frames(record).map(|_| self.needs.stacks)?,
            record::LOST | record::LOST_SAMPLES => {
                self.losses.add(record, &self.events).map(|()| false)?
            }
            kind => {
                self.skipped.throttles += u64::from(kind == record::THROTTLE);
                false
            }
        };
        Some((self.events.time_of(record), is_needed))
    }

    /// Tells the sink of the series, again if more is known.
    #[inline]
    pub(super) fn announce(&mut self) {
        if self.has_news {
            self.announce_news();
        }
    }

    #[cold]
    fn announce_news(&mut self) {
        self.has_news = false;
        for event in self.events.all.iter().filter(|event| !event.is_dummy()) {
            self.sink.series(event.series, &event.describe());
        }
        if !matches!(self.futexes, Ok(Some(_))) {
            let probes = futex::probes(&self.events.all, &self.tracepoints, &self.machine);
            self.futexes = probes
                .map(|found| found.map(|probes| Futexes::new(self.events.new_series(), probes)));
        }
        if let Ok(Some(futexes)) = &self.futexes {
            self.sink.series(futexes.series, &futexes.describe(&self.events.all));
        }
    }

    #[inline]
    fn dispatch(&mut self, record: &Record<'_>, time: Option<u64>) -> Option<()> {
        self.announce();
        let time = time.map(|time| self.clock.since_start(time));
        match record.kind {
            record::SAMPLE => self.sample(record, time),
            _ => self.dispatch_other(record, time),
        }
    }

    fn dispatch_other(&mut self, record: &Record<'_>, time: Option<u64>) -> Option<()> {
        let futexes = self.futexes.as_mut().ok().and_then(Option::as_mut);
        match record.kind {
            record::READ => self.counters.read_record(record, &self.events, self.sink)?,
            record::MMAP | record::MMAP2 => {
                let map = system::map(record)?;
                if let (Some(futexes), Some(pid)) = (futexes, map.pid) {
                    futexes.stacks.forget(pid);
                }
                self.sink.map(&map);
            }
            record::KSYMBOL => {
                let map = system::generated_code(record)?;
                self.sink.map(&map);
                self.sink.symbols(&Symbols::Range { pid: None, range: map.range, name: map.path });
            }
            record::CALLCHAIN_DEFERRED => {
                let (cookie, frames) = deferred_frames(record)?;
                let tid = self.events.sample_id(record).task.map_or(-1, |task| task.tid);
                self.stacks.callchain.set(self.endian.words(frames));
                self.deferred.release(tid, Some((cookie, &self.stacks.callchain.user)), self.sink);
            }
            _ => {
                // Our recorder marks the end of a recording with the exit of no task.
                let task = system::task(record)?;
                if task == Task::End(NO_TASK) {
                    return Some(());
                }
                match task {
                    Task::Start { task, .. } => self.counters.start_thread(task.tid),
                    Task::Exec(task, _) | Task::End(task) => {
                        self.deferred.release(task.tid, None, self.sink)
                    }
                    Task::Name(..) => {}
                }
                if let Some(futexes) = futexes {
                    futexes.task(&task, time.unwrap_or(0), self.sink);
                }
                self.sink.task(&task);
            }
        }
        Some(())
    }
}

/// The cookie and the words of a `CALLCHAIN_DEFERRED` record.
fn deferred_frames<'a>(record: &Record<'a>) -> Option<(u64, &'a [u8])> {
    let mut body = record.body();
    let (cookie, depth) = (body.u64()?, body.u64()?);
    Some((cookie, body.array(depth, 8)?))
}

impl Receiver for Session<'_> {
    #[inline]
    fn time_of(&self, bytes: &[u8]) -> Option<u64> {
        self.events.time_of(&Record::frame(bytes, self.endian).ok()?)
    }

    #[inline]
    fn receive(&mut self, bytes: &[u8], time: u64) -> Option<usize> {
        let record = Record::frame(bytes, self.endian).ok()?;
        self.dispatch(&record, Some(time))?;
        Some(record.bytes.len())
    }
}
