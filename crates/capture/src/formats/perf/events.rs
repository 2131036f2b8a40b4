//! The file's events, and which of them a record belongs to.

use foldhash::HashMap;

use super::attr::{Attr, Flag, field};
use super::record::{self, Record};
use super::{event_name, off_cpu};
use crate::{Kind, Multiplexing, Series, SeriesId, TaskId, Unit};

/// Far more than every tracepoint of a kernel, on every processor of a large machine.
const MAX_EVENTS: usize = 1 << 16;
const MAX_IDS: usize = 1 << 22;

/// What follows the time at the end of a record other than a sample.
const AFTER_TIME: u64 = field::ID | field::STREAM_ID | field::CPU | field::IDENTIFIER;

/// Events of perf's own making that count nanoseconds.
const TIMES: [&str; 4] = [off_cpu::EVENT_NAME, "duration_time", "user_time", "system_time"];

#[derive(Clone)]
pub(super) struct Event {
    pub(super) attr: Attr,
    pub(super) series: SeriesId,
    pub(super) name: Option<String>,
    /// The weight of a sample that has no period of its own.
    pub(super) period: u64,
    /// It follows threads from processor to processor, rather than watching whole processors.
    pub(super) follows_tasks: bool,
    /// The kernel accepted it and gave it ids.
    pub(super) was_opened: bool,
    /// Its samples are the times that threads did not run.
    pub(super) is_off_cpu: bool,
    pub(super) multiplexing: Option<Multiplexing>,
    /// Where a sample's body has its time.
    time_offset: usize,
    /// How far before their end its other records have the fields of a [`SampleId`].
    sample_id_from_end: usize,
}

#[derive(Clone, Default)]
pub(super) struct Events {
    pub(super) all: Vec<Event>,
    /// The kernel gives an event an id for each processor or thread it is opened on.
    by_id: HashMap<u64, usize>,
    ids_listed: usize,
    /// Where a sample's body has its id. All events must agree on that.
    id_offset: Option<usize>,
    /// How far before their end the other records have it.
    id_from_end: Option<usize>,
    /// How far before their end they have their time, if all events agree on that.
    time_from_end: Option<usize>,
    series_used: u32,
}

/// The fields that `sample_id_all` appends to records other than samples.
#[derive(Default)]
pub(super) struct SampleId {
    pub(super) event: Option<usize>,
    pub(super) task: Option<TaskId>,
    pub(super) time: Option<u64>,
}

impl Events {
    pub(super) fn add(
        &mut self,
        attr: Attr,
        ids: impl Iterator<Item = u64>,
    ) -> Result<(), &'static str> {
        let (index, ids_before) = (self.all.len(), self.ids_listed);
        for id in ids.take(MAX_IDS + 1) {
            self.by_id.insert(id, index);
            self.ids_listed += 1;
        }
        if index == MAX_EVENTS || self.ids_listed > MAX_IDS {
            return Err("the file lists more events than perf can record");
        }
        if index == 0 {
            let before_id = attr.width(field::IP | field::TID | field::TIME | field::ADDR);
            let identifier = attr.has(field::IDENTIFIER).then_some(0);
            self.id_offset = identifier.or(attr.has(field::ID).then_some(before_id));
            let from_id = attr.width(field::ID | field::STREAM_ID | field::CPU);
            let from_end = identifier.map(|_| 8).or(attr.has(field::ID).then_some(from_id));
            self.id_from_end = from_end.filter(|_| attr.is(Flag::SampleIdAll));
        }
        let has_time = attr.has(field::TIME) && attr.is(Flag::SampleIdAll);
        let time_from_end = has_time.then(|| attr.width(field::TIME | AFTER_TIME));
        self.time_from_end =
            time_from_end.filter(|_| index == 0 || self.time_from_end == time_from_end);
        let event = Event {
            series: self.new_series(),
            name: None,
            period: attr.fixed_period().unwrap_or(attr.sample_period),
            follows_tasks: attr.is(Flag::EnableOnExec),
            was_opened: self.ids_listed > ids_before,
            is_off_cpu: false,
            multiplexing: None,
            time_offset: attr.width(field::IDENTIFIER | field::IP | field::TID),
            sample_id_from_end: attr.width(field::TID | field::TIME | AFTER_TIME),
            attr,
        };
        self.all.push(event);
        Ok(())
    }

    pub(super) fn new_series(&mut self) -> SeriesId {
        self.series_used += 1;
        SeriesId(self.series_used - 1)
    }

    /// perf gives the records that it makes up itself the id 0.
    #[inline]
    pub(super) fn with_id(&self, id: u64) -> Option<usize> {
        let is_first = self.all.len() == 1 || id == 0 && !self.all.is_empty();
        if is_first { Some(0) } else { self.by_id.get(&id).copied() }
    }

    pub(super) fn with_id_mut(&mut self, id: u64) -> Option<&mut Event> {
        self.all.get_mut(*self.by_id.get(&id)?)
    }

    #[inline]
    pub(super) fn of_sample(&self, sample: &Record<'_>) -> Option<usize> {
        if self.all.len() == 1 {
            return Some(0);
        }
        self.with_id(sample.body().at(self.id_offset?).u64()?)
    }

    /// The event of a record other than a sample, where the file tells it.
    #[inline]
    pub(super) fn of_other(&self, record: &Record<'_>) -> Option<usize> {
        self.with_id(record.body().last(self.id_from_end?).u64()?)
    }

    /// The time of a record that has one.
    #[inline]
    pub(super) fn time_of(&self, record: &Record<'_>) -> Option<u64> {
        if record.kind == record::SAMPLE {
            return record.body().at(self.all[self.of_sample(record)?].time_offset).u64();
        }
        match self.time_from_end {
            Some(length) => record.body().last(length).u64(),
            None => self.sample_id(record).time,
        }
    }

    /// Without times on the other records too, samples cannot be ordered among them.
    #[inline]
    pub(super) fn can_be_ordered(&self) -> bool {
        self.all.first().is_some_and(|first| first.attr.is(Flag::SampleIdAll))
    }

    pub(super) fn sample_id(&self, record: &Record<'_>) -> SampleId {
        if !self.can_be_ordered() {
            return SampleId::default();
        }
        let event = self.of_other(record);
        let Event { attr, sample_id_from_end, .. } = &self.all[event.unwrap_or(0)];
        let mut fields = record.body().last(*sample_id_from_end);
        let mut task = || Some(TaskId { pid: fields.i32()?, tid: fields.i32()? });
        let task = attr.has(field::TID).then(&mut task).flatten();
        SampleId { event, task, time: attr.has(field::TIME).then(|| fields.u64()).flatten() }
    }
}

impl Event {
    pub(super) fn describe(&self) -> Series {
        let attr = &self.attr;
        let name = self.name.clone().unwrap_or_else(|| event_name::from_attr(attr));
        let is_time = attr.is_clock() || TIMES.contains(&name.as_str());
        let unit = if is_time { Unit::Nanoseconds } else { Unit::Count };
        if !self.is_sampled() {
            return Series::new(name, Kind::Counters, unit);
        }
        if self.is_off_cpu {
            // Each sample is a wait of its own length, whatever period the attribute has.
            let has_stacks = attr.has(field::CALLCHAIN | field::RAW);
            let has_times = attr.has(field::TIME);
            return Series { has_times, has_stacks, ..Series::new(name, Kind::Samples, unit) };
        }
        Series {
            multiplexing: self.multiplexing,
            // A sample that carries a reading weighs what was counted since the last one.
            period: attr.fixed_period().filter(|_| !attr.has(field::READ)),
            frequency: attr.is(Flag::Freq).then_some(attr.sample_period),
            has_times: attr.has(field::TIME),
            has_stacks: attr.has(field::CALLCHAIN | field::STACK_USER),
            ..Series::new(name, Kind::Samples, unit)
        }
    }

    /// `perf stat` disguises the times that it measures itself as dummies.
    #[inline]
    pub(super) fn is_dummy(&self) -> bool {
        self.attr.is_dummy() && !self.name.as_deref().is_some_and(|name| TIMES.contains(&name))
    }

    /// The members of a `:S` group have no period, and are sampled through their leader.
    pub(super) fn is_sampled(&self) -> bool {
        self.attr.sample_period != 0 || self.attr.has(field::READ)
    }
}
