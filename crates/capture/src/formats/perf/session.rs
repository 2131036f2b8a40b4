//! Turns records into events.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;

use super::attr::{Attr, field};
use super::body::{Body, NO_TASK, Read};
use super::clock::Clock;
use super::counters::Counters;
use super::deferred::{Deferred, Release};
use super::events::Events;
use super::futex::{self, Futexes};
use super::losses::Losses;
use super::off_cpu::{self, OffCpu};
use super::record::{self, Record};
use super::requests::Requests;
use super::sample::Sample;
use super::stack::StackBuilder;
use super::tracing::Tracepoint;
use super::wall::Wall;
use crate::fields::Endian;
use crate::time_order::Receiver;
use crate::{Kind, MappedFile, Needs, Sink, Symbols, Task};

const MALFORMED: &str = "a record does not hold what its type calls for";

/// Everything that is known about a recording so far.
pub(super) struct Session<'s> {
    pub(super) endian: Endian,
    pub(super) needs: &'s Needs,
    pub(super) sink: &'s mut dyn Sink,
    /// Where the records stay, unless they are compressed.
    pub(super) file: Option<Arc<dyn MappedFile>>,
    pub(super) events: Events,
    /// More is known about the events than the sink has heard.
    pub(super) has_news: bool,
    /// As `uname -m` prints it.
    pub(super) machine: String,
    /// Our own recorder wrote the file.
    pub(super) is_ours: bool,
    /// It says that it missed a part of the run.
    pub(super) is_partial: bool,
    /// The recording that it says it is a period of.
    pub(super) period_of: Option<String>,
    pub(super) command: Option<crate::CommandCost>,
    /// The processor has several types of core.
    pub(super) is_hybrid: bool,
    pub(super) tracepoints: HashMap<u64, Tracepoint>,
    pub(super) clock: Clock,
    pub(super) stacks: StackBuilder,
    pub(super) deferred: Deferred,
    pub(super) counters: Counters,
    pub(super) futexes: Result<Option<Futexes>, &'static str>,
    pub(super) off_cpu: Option<OffCpu>,
    /// Set if wall-clock time is needed, and the events give it.
    pub(super) wall: Option<Box<Wall>>,
    pub(super) why_no_wall: Option<&'static str>,
    pub(super) requests: Requests,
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
            file: None,
            events: Events::default(),
            has_news: false,
            machine: String::new(),
            is_ours: false,
            is_partial: false,
            period_of: None,
            command: None,
            is_hybrid: false,
            tracepoints: HashMap::default(),
            clock: Clock::default(),
            stacks: StackBuilder::default(),
            deferred: Deferred::default(),
            counters,
            futexes: Ok(None),
            off_cpu: None,
            wall: None,
            why_no_wall: None,
            requests: Requests::default(),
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
        let mut sample = Sample::default();
        sample.fill(record.body(), attr)?;
        Some((sample.time, is_needed))
    }

    fn admit_other(&mut self, record: &Record<'_>) -> Option<(Option<u64>, bool)> {
        let is_needed = match Body::parse(record, &self.events)? {
            Body::Task(_) | Body::Map(_) | Body::GeneratedCode(_) | Body::Read(_) => true,
            Body::DeferredChain { .. } => self.needs.stacks,
            Body::Lost { id, count } => {
                self.losses.add_records(id, count, &self.events);
                false
            }
            Body::LostSamples(count) => {
                self.losses.add_samples(record, count, &self.events)?;
                false
            }
            Body::Throttle => {
                self.skipped.throttles += 1;
                false
            }
            Body::Switch { .. } => self.needs.wall,
            Body::Other => false,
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
        for event in self.events.all.iter_mut().filter(|event| !event.is_dummy()) {
            event.is_off_cpu = event.name.as_deref() == Some(off_cpu::EVENT_NAME);
            if event.is_off_cpu {
                self.off_cpu.get_or_insert_default();
            }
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
        if self.needs.wall && self.needs_samples {
            self.announce_wall();
        }
    }

    #[cold]
    fn announce_start(&mut self) {
        let is_monotonic = self.events.all.iter().all(|event| event.attr.has_monotonic_times());
        if let Some(start) = self.clock.start.filter(|_| is_monotonic) {
            self.sink.start(start);
        }
    }

    #[inline]
    fn dispatch(&mut self, record: &Record<'_>, time: Option<u64>) -> Option<()> {
        self.announce();
        if !self.clock.is_started && time.is_some() {
            self.announce_start();
        }
        let time = time.map(|time| self.clock.since_start(time));
        if !self.sink_wants(time) {
            return Some(());
        }
        match record.kind {
            record::SAMPLE => self.sample(record, time),
            _ => self.dispatch_other(record, time),
        }
    }

    fn dispatch_other(&mut self, record: &Record<'_>, time: Option<u64>) -> Option<()> {
        match Body::parse(record, &self.events)? {
            Body::Read(read) => self.read_record(read),
            Body::Map(map) => {
                if let (Ok(Some(futexes)), Some(pid)) = (&mut self.futexes, map.pid) {
                    futexes.stacks.forget(pid);
                }
                self.sink.map(&map);
            }
            Body::GeneratedCode(map) => {
                self.sink.map(&map);
                self.sink.symbols(&Symbols::Range { pid: None, range: map.range, name: map.path });
            }
            Body::DeferredChain { cookie, frames } => {
                let tid = self.events.sample_id(record).task.map_or(-1, |task| task.tid);
                self.stacks.callchain.set(frames, self.endian);
                let release = Release::Frames { cookie, user: &self.stacks.callchain.user };
                self.deferred.release(tid, release, self.sink);
                if let Ok(Some(futexes)) = &mut self.futexes {
                    futexes.release(tid, release, self.sink);
                }
            }
            Body::Switch { out, is_preempted } => {
                if let Some((task, time)) = self.events.sample_id(record).task.zip(time) {
                    self.wall_switch(task, time, out, is_preempted);
                }
            }
            // Our recorder marks the start and the end of a recording with the exit of no task.
            Body::Task(Task::End(NO_TASK)) => {}
            Body::Task(task) => self.task(&task, time),
            _ => {}
        }
        Some(())
    }

    fn read_record(&mut self, read: Read<'_>) {
        let event = &self.events.all[read.event];
        if !self.is_ours || !event.is_sampled() {
            return self.counters.read_record(read, &self.events, self.sink);
        }
        // Our recorder saves only the times of a sampled event, and no count.
        if let Some(times) = read.first() {
            self.counters.running_times.add(event.series, times.enabled, times.running);
        }
    }

    fn task(&mut self, step: &Task<'_>, time: Option<u64>) {
        self.wall_task(step, time);
        match *step {
            Task::Start { task, .. } => self.counters.start_thread(task.tid),
            Task::Exec(task, _) | Task::End(task) => {
                self.deferred.release(task.tid, Release::StackGone, self.sink);
            }
            Task::Name(..) => {}
        }
        if let Ok(Some(futexes)) = &mut self.futexes {
            futexes.task(step, time.unwrap_or(0), self.sink);
        }
        match &mut self.off_cpu {
            Some(off_cpu) => off_cpu.task(step, self.sink),
            None => self.sink.task(step),
        }
    }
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
        // Without a length the queue drops the rest of the run.
        (!self.requests.is_done).then_some(record.bytes.len())
    }
}
