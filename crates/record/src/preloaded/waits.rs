//! Records where a command's threads wait, and for whom.

use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;
use proftally_capture::{
    Kind, Label, LabelsId, LockKind, Measure, Metric, Needs, Owner, Series, SeriesId, Sink, Stack,
    StackId, Unit,
};
use proftally_preload::Library;
use proftally_preload::layout::locks::{
    self, Activity, Durations, Holder, KEEPS_TIMES, Key, Life, MAX_HELD, MAX_OBJECTS,
    MEASURES_HOLDS, Object, OpenMp, Span, TooManyHolds,
};
use proftally_preload::layout::{self, Id, Row};

use super::replay::Image;
use super::{Ended, Process, Setup};
use crate::{Error, Recording, Run};

const SERIES: SeriesId = SeriesId(0);

/// The most threads of a process that are kept apart. Later ones that have ended fold by name.
const MAX_THREADS: usize = 4096;

const OPENMP: &str = "OpenMP's waits (critical sections, locks, barriers) cannot be seen: its \
                      runtime spins and sleeps by itself";
const KILLED: &str = "a child was killed while it waited; its open waits are timed only until it \
                      was last seen running";

const KINDS: [(locks::Kind, LockKind); 7] = [
    (locks::Kind::Mutex, LockKind::Mutex),
    (locks::Kind::RwLock, LockKind::RwLock),
    (locks::Kind::CondVar, LockKind::CondVar),
    (locks::Kind::Barrier, LockKind::Barrier),
    (locks::Kind::Semaphore, LockKind::Semaphore),
    (locks::Kind::Spinlock, LockKind::Spinlock),
    (locks::Kind::Join, LockKind::Join),
];

/// Times every wait, with stacks, start times and hold times as `needs` asks.
pub fn waits(run: &Run, needs: &Needs, sink: &mut dyn Sink) -> Result<Recording, Error> {
    let mut options = [0; 3];
    options[KEEPS_TIMES] = needs.times.into();
    options[MEASURES_HOLDS] = needs.holds.into();
    let setup =
        Setup { library: Library::LOCKS, stacks: needs.stacks, options, needs_malloc: false };
    let mut ended = super::run(run, &setup)?;
    ended.recording.outcome.holds.push(Kind::Waits);

    let mut series = Series::new("waits", Kind::Waits, Unit::Nanoseconds);
    (series.has_stacks, series.has_times) = (needs.stacks, needs.times);
    series.metrics = vec![Metric::LongestWait, Metric::OpenWaits, Metric::OpenTime];
    series
        .metrics
        .extend(needs.holds.then_some([Metric::Holds, Metric::HoldTime]).iter().flatten());
    sink.series(SERIES, &series);

    let outcome = &ended.recording.outcome;
    let window = outcome.clock_start.zip(outcome.elapsed).map(|(start, it)| start..start + it);
    let window = window.unwrap_or(0..0);
    let (mut ends, mut labels_defined) = (process_ends(&ended)?.into_iter(), 0);
    ended.replay(SERIES, sink, |process| {
        if process.entries::<OpenMp>().next().is_some() {
            process.warn(OPENMP.into());
        }
        if process.entries::<TooManyHolds>().next().is_some() {
            process.warn(format!(
                "a thread held more than {MAX_HELD} locks at once; the holds beyond are not counted"
            ));
        }
        let (end, is_exact) = ends.next().flatten().unwrap_or((window.end, true));
        let is_waiting = process.entries::<Activity>().any(|it| it.wait.start.load(Relaxed) != 0);
        if is_waiting && !is_exact && end < window.end {
            process.warn(KILLED.into());
        }
        let end = end.min(window.end);
        let mut sender = Sender::new(process, needs, window.start, &mut labels_defined);
        sender.finished();
        if end > window.start {
            sender.open(end);
        }
    })
}

/// When each process exited or began another program, in the order of replay, and whether that is
/// exact or only the last sign of it. The command itself ends with the recording.
fn process_ends(ended: &Ended) -> Result<Vec<Option<(u64, bool)>>, Error> {
    let view = ended.memory.view()?;
    let images = Image::all(view.log(), ended.memory.header().newest_block.load(Relaxed))?;
    let mut successors: HashMap<u64, u64> = HashMap::default();
    let end = |image: &Image<'_>| {
        let life = image.entries::<Life>().next()?;
        let successor = successors.insert(image.record.pid, life.began);
        let exact = Some(life.ended.load(Relaxed)).filter(|&time| time != 0).or(successor);
        let is_child = image.record.pid != u64::from(ended.recording.pid);
        let last_seen = ended.census.last_seen(image.record.pid as i32).unwrap_or(life.began);
        exact.map(|time| (time, true)).or(is_child.then_some((last_seen, false)))
    };
    let mut ends: Vec<_> = images.iter().rev().map(end).collect();
    ends.reverse();
    Ok(ends)
}

/// What a set of labels says: the kind, the object, the holder and the holder's thread.
type Facts = (u64, Id, Holder, Option<u64>);

/// Sends one process's waits.
struct Sender<'s, 'a> {
    process: &'s mut Process<'a>,
    needs: &'s Needs,
    clock_start: u64,
    labels: HashMap<Facts, LabelsId>,
    labels_defined: &'s mut u32,
    holders: HashMap<Holder, Option<StackId>>,
    owners: HashMap<Id, Owner>,
}

impl<'s, 'a> Sender<'s, 'a> {
    fn new(
        process: &'s mut Process<'a>,
        needs: &'s Needs,
        clock_start: u64,
        labels_defined: &'s mut u32,
    ) -> Self {
        let (labels, holders, owners) = Default::default();
        Self { process, needs, clock_start, labels, labels_defined, holders, owners }
    }

    fn finished(&mut self) {
        for row in self.process.entries::<Row<Durations>>() {
            let Durations { count, total, longest } = &row.values;
            let [count, total, longest] = [count, total, longest].map(|it| it.load(Relaxed));
            let (amounts, metrics): (_, &[_]) = match row.key.bucket {
                _ if count == 0 => continue,
                Key::HOLDS => ((0, 0), &[(Metric::Holds, count), (Metric::HoldTime, total)]),
                _ => ((count, total), &[(Metric::LongestWait, longest)]),
            };
            self.send(row.thread, row.key, None, None, amounts, metrics);
        }
        for span in self.process.entries::<Span>() {
            let metrics = [(Metric::LongestWait, span.length)];
            self.send(span.thread, span.key, None, Some(span.start), (1, span.length), &metrics);
        }
    }

    /// Sends the waits that had not ended at `end`, each with the thread that it waits for.
    fn open(&mut self, end: u64) {
        let mut activities: Vec<&Activity> =
            self.process.entries::<Activity>().map(|entry| &**entry).collect();
        // A thread that has ended can leave a hold behind, and its handle goes to a new thread.
        activities.sort_by_key(|activity| self.has_ended(Id(activity.thread.load(Relaxed))));
        for waiter in &activities {
            let start = waiter.wait.start.load(Relaxed);
            if start == 0 {
                continue;
            }
            let (mut key, address) = (waiter.wait.key(), waiter.wait.address.load(Relaxed));
            let is_join = key.kind == locks::Kind::Join as u64;
            let is_in_the_way = |other: &&&Activity| match is_join {
                true => other.handle.load(Relaxed) == address,
                false => other.hold_on(address).is_some(),
            };
            // Of several readers, one that waits itself may close a cycle.
            let other = (activities.iter().filter(is_in_the_way))
                .min_by_key(|other| other.wait.start.load(Relaxed) == 0);
            key.holder =
                other.and_then(|it| Some(it.hold_on(address)?.holder())).unwrap_or_default();
            let record = other.and_then(|it| self.record(Id(it.thread.load(Relaxed))));
            let record = record.filter(|it| !is_join || it.has_ended.load(Relaxed) == 0);
            let start = start.max(self.clock_start);
            let metrics = [(Metric::OpenWaits, 1), (Metric::OpenTime, end.saturating_sub(start))];
            let thread = Id(waiter.thread.load(Relaxed));
            self.send(thread, key, record.map(|it| it.tid), Some(start), (0, 0), &metrics);
        }
    }

    fn send(
        &mut self,
        thread: Id,
        key: Key,
        holder_tid: Option<u64>,
        start: Option<u64>,
        (count, weight): (u64, u64),
        metrics: &[(Metric, u64)],
    ) {
        let mut measure = Measure::new(SERIES, self.owner(thread), count, weight);
        measure.time =
            start.filter(|_| self.needs.times).map(|it| it.saturating_sub(self.clock_start));
        measure.metrics = metrics;
        measure.labels = Some(self.labels((key.kind, key.object, key.holder, holder_tid)));
        let stack = self.process.stack(key.stack);
        measure.stack = stack.map_or(Stack::None, |stack| Stack::Defined(stack.id));
        self.process.sink.measure(&measure);
    }

    fn owner(&mut self, thread: Id) -> Owner {
        if let Some(&owner) = self.owners.get(&thread) {
            return owner;
        }
        let owner = if self.owners.len() >= MAX_THREADS && self.has_ended(thread) {
            self.process.warn(format!(
                "a process had more than {MAX_THREADS} waiting threads; the rest are folded by name"
            ));
            self.process.namesakes(thread)
        } else {
            self.process.owner(thread)
        };
        *self.owners.entry(thread).or_insert(owner)
    }

    fn labels(&mut self, facts: Facts) -> LabelsId {
        if let Some(&known) = self.labels.get(&facts) {
            return known;
        }
        let (kind, object, holder, holder_tid) = facts;
        let kind = KINDS.iter().find(|it| it.0 as u64 == kind).map_or(LockKind::Futex, |it| it.1);
        let holder = self.holder(holder).map(Label::Holder);
        let mut labels = vec![Label::Kind(kind), self.object(kind, object)];
        labels.extend(holder);
        labels.extend(holder_tid.map(|tid| Label::Number(b"holder_tid", tid as i64, b"")));
        let id = LabelsId(*self.labels_defined);
        *self.labels_defined += 1;
        self.process.sink.define_labels(id, &labels);
        *self.labels.entry(facts).or_insert(id)
    }

    fn object(&mut self, kind: LockKind, id: Id) -> Label<'static> {
        let (pid, object) = (self.process.pid, self.process.get::<Object>(id));
        let born = self.process.stack(object.map_or(id, |it| it.born)).map(|stack| stack.id);
        let Some(object) = object else {
            if kind != LockKind::Join {
                self.process.warn(format!(
                    "a process had more than {MAX_OBJECTS} objects; the rest are folded by the \
                     place that made them, and marked (many)"
                ));
            }
            return Label::Object { pid, address: 0, generation: 0, born };
        };
        self.process.show_module(object.module);
        Label::Object { pid, address: object.address, generation: object.number as u32, born }
    }

    fn holder(&mut self, holder: Holder) -> Option<StackId> {
        let define = || self.process.stack_from(holder.caller, holder.stack);
        self.needs.stacks.then(|| *self.holders.entry(holder).or_insert_with(define))?
    }

    fn record(&self, thread: Id) -> Option<&'a layout::Thread> {
        self.process.get(thread).map(|entry| &**entry)
    }

    fn has_ended(&self, thread: Id) -> bool {
        self.record(thread).is_none_or(|record| record.has_ended.load(Relaxed) != 0)
    }
}
