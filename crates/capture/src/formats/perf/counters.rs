//! Counter readings, from `READ` records, samples and `perf stat record`, as amounts that add up.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::attr::{Flag, field};
use super::body::{NO_TASK, Read};
use super::events::{Event, Events};
use super::multiplexing::RunningTimes;
use super::sample::Reading;
use crate::fields::{Fields, until_nul};
use crate::{Counter, Owner, SeriesId, Sink, Task, TaskId};

/// `PERF_PMU_TYPE_TOOL`, the type that perf gives the events that it measures itself.
const TYPE_TOOL: u32 = 0xffff_fffe;

#[derive(Default)]
pub(super) struct Counters {
    pub(super) is_needed: bool,
    /// The series that have readings.
    pub(super) read: HashSet<SeriesId>,
    pub(super) running_times: RunningTimes,
    /// The last totals of each counter that is read more than once.
    totals: HashMap<Key, Reading>,
    /// For each thread, how long its events were enabled.
    enabled: HashMap<i32, Vec<(SeriesId, u64)>>,
    /// The threads that `perf stat` counted, with the names that are not sent yet.
    stat_threads: Vec<(i32, Option<Vec<u8>>)>,
    /// This round's `STAT` readings that name no event, by CPU and thread.
    without_id: BTreeMap<(u32, i32), Vec<Reading>>,
    /// The kernel wrote readings of threads that had inherited their counters.
    pub(super) has_inherited: bool,
    /// A `perf stat` count covers the threads and children that its thread started.
    pub(super) has_family_totals: bool,
}

#[derive(PartialEq, Eq, Hash)]
struct Key {
    series: SeriesId,
    id: u64,
    thread: i32,
    cpu: u32,
}

impl Counters {
    /// A `READ` record's readings cover the thread's whole life, so they have no time.
    pub(super) fn read_record(&mut self, read: Read<'_>, events: &Events, sink: &mut dyn Sink) {
        let Read { event: own, task, readings } = read;
        let is_inherited = events.all[own].attr.is(Flag::InheritStat);
        let task = (task != NO_TASK).then_some(task);
        self.has_inherited |= is_inherited;
        for reading in readings.iter() {
            let index = reading.id.and_then(|id| events.with_id(id));
            let index = index.or((!readings.is_group()).then_some(own));
            // When a thread ends, each member of a group reports the whole group again.
            let is_repeated = |&index: &usize| is_inherited && readings.is_group() && index != own;
            if let Some(index) = index.filter(|index| !is_repeated(index)) {
                self.take(&events.all[index], task, None, reading, sink);
            }
        }
    }

    /// Sends what was counted since the counter's last reading, and returns that amount.
    #[inline(always)]
    pub(super) fn take(
        &mut self,
        event: &Event,
        task: Option<TaskId>,
        time: Option<u64>,
        total: Reading,
        sink: &mut dyn Sink,
    ) -> u64 {
        let tid = task.map_or(-1, |task| task.tid);
        let mut step = total;
        if event.attr.has(field::READ) {
            // An inherited counter keeps its parent's id, but counts for its own thread.
            let thread = if event.attr.is(Flag::Inherit) && event.follows_tasks { tid } else { -1 };
            let key = Key { series: event.series, id: total.id.unwrap_or(0), thread, cpu: 0 };
            step = self.step(key, total);
        }
        // A thread's event has a counter on each processor. Each is enabled all the time but runs
        // only while the thread is there, so adding them up would look like multiplexing.
        if !event.attr.can_be_multiplexed() {
            step.enabled = step.running.or(step.enabled);
        } else if event.follows_tasks {
            step.enabled = total.enabled.map(|total| self.newly_enabled(tid, event.series, total));
        }
        self.send(event, task.map_or(Owner::Unknown, Owner::Task), time, step, sink);
        step.value
    }

    /// A new thread may have the id of one that ended.
    pub(super) fn start_thread(&mut self, tid: i32) {
        self.enabled.remove(&tid);
    }

    pub(super) fn thread_map(&mut self, mut body: Fields<'_>) -> Option<()> {
        let count = body.u64()?;
        let entry = |_| Some((body.u64()? as i32, Some(until_nul(body.bytes(16)?).to_vec())));
        self.stat_threads = (0..count).map(entry).collect::<Option<_>>()?;
        Some(())
    }

    /// A `STAT` record: running totals, repeated at each interval. `None` if it is malformed.
    pub(super) fn stat(
        &mut self,
        mut body: Fields<'_>,
        events: &Events,
        sink: &mut dyn Sink,
    ) -> Option<()> {
        let (id, cpu, thread) = (body.u64()?, body.u32()?, body.i32()?);
        let (value, enabled, running) = (body.u64()?, body.u64()?, body.u64()?);
        let total = Reading { id: Some(id), value, enabled: Some(enabled), running: Some(running) };
        if id == 0 && events.all.iter().any(|event| !event.was_opened) {
            self.without_id.entry((cpu, thread)).or_default().push(total);
        } else {
            self.take_stat(&events.all[events.with_id(id)?], (cpu, thread), total, sink);
        }
        Some(())
    }

    /// A `STAT_ROUND` record ends an interval.
    ///
    /// What perf measures itself, such as `duration_time`, is never opened, so its readings all have
    /// the id 0. They come in the order of their events. `None` if that does not tell them apart.
    pub(super) fn stat_round(&mut self, events: &Events, sink: &mut dyn Sink) -> Option<()> {
        let unopened = events.all.iter().filter(|event| !event.was_opened);
        let own: Vec<_> = unopened.filter(|event| is_measured_by_perf(event)).collect();
        let is_duration = |event: &Event| event.name.as_deref() == Some("duration_time");
        for (place, totals) in std::mem::take(&mut self.without_id) {
            // The duration is read for the first CPU alone.
            let mut owners = own.clone();
            owners.retain(|event| totals.len() == own.len() || !is_duration(event));
            if owners.len() != totals.len() {
                return None;
            }
            for (event, total) in owners.into_iter().zip(totals) {
                // Its times are a count of the readings, or a copy of the value.
                self.take_stat(
                    event,
                    place,
                    Reading { enabled: None, running: None, ..total },
                    sink,
                );
            }
        }
        Some(())
    }

    fn take_stat(&mut self, event: &Event, place: (u32, i32), total: Reading, sink: &mut dyn Sink) {
        let (cpu, thread) = place;
        let id = total.id.unwrap_or(0);
        let step = self.step(Key { series: event.series, id, thread, cpu }, total);
        let owner = self.stat_owner(thread as usize, sink);
        self.has_family_totals |= owner != Owner::Unknown && event.attr.is(Flag::Inherit);
        self.send(event, owner, None, step, sink);
    }

    /// The file gives only thread ids. A lone thread is the command's, and so its process's first.
    fn stat_owner(&mut self, index: usize, sink: &mut dyn Sink) -> Owner {
        let is_alone = self.stat_threads.len() == 1;
        let Some((tid @ 0.., name)) = self.stat_threads.get_mut(index) else {
            return Owner::Unknown;
        };
        let task = TaskId { pid: if is_alone { *tid } else { -1 }, tid: *tid };
        if let Some(name) = name.take().filter(|name| !name.is_empty()) {
            sink.task(&Task::Name(task, &name));
        }
        Owner::Task(task)
    }

    fn step(&mut self, key: Key, total: Reading) -> Reading {
        // A total that fell belongs to a new thread with the id of an old one.
        let last = self.totals.insert(key, total).filter(|last| last.value <= total.value);
        let last = last.unwrap_or_default();
        let since =
            |now: Option<u64>, last: Option<u64>| Some(now?.saturating_sub(last.unwrap_or(0)));
        Reading {
            id: total.id,
            value: total.value - last.value,
            enabled: since(total.enabled, last.enabled),
            running: since(total.running, last.running),
        }
    }

    fn newly_enabled(&mut self, tid: i32, series: SeriesId, total: u64) -> u64 {
        let known = self.enabled.entry(tid).or_default();
        let Some((_, longest)) = known.iter_mut().find(|(known, _)| *known == series) else {
            known.push((series, total));
            return total;
        };
        let step = total.saturating_sub(*longest);
        *longest += step;
        step
    }

    #[inline(always)]
    fn send(
        &mut self,
        event: &Event,
        owner: Owner,
        time: Option<u64>,
        step: Reading,
        sink: &mut dyn Sink,
    ) {
        if event.is_dummy() {
            return;
        }
        self.read.insert(event.series);
        self.running_times.add(event.series, step.enabled, step.running);
        if self.is_needed {
            // A count that took no time comes from a source that keeps none.
            let is_timed = step.value == 0 || (step.enabled, step.running) != (Some(0), Some(0));
            let [enabled, running] =
                [step.enabled, step.running].map(|time| time.filter(|_| is_timed));
            let value = step.value;
            sink.counter(&Counter {
                time,
                enabled,
                running,
                ..Counter::new(event.series, owner, value)
            });
        }
    }
}

/// Before perf had a type for them, it disguised them as dummies.
fn is_measured_by_perf(event: &Event) -> bool {
    event.attr.kind == TYPE_TOOL || (event.attr.is_dummy() && !event.is_dummy())
}
