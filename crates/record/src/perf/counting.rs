//! Exact counts for every thread.
//!
//! Each event is opened twice on each first thread. One copy is inherited, and the kernel writes a
//! record with a descendant's count when that ends. The other, its twin, is not inherited:
//!
//! - With it, the kernel no longer takes a child's events for a clone of its parent's. It swaps
//!   clones at a context switch and pairs them up by position, which puts one event's count in
//!   another's place, or loses a thread.
//! - An inherited event that follows its threads to any CPU cannot own a ring, but its twin can.
//!   The kernel writes one event's records under a lock, so each event has a ring to itself.
//! - It counts the first thread alone, for when descendants still run at the end.

use std::io;

use proftally_capture::{Counter, Kind, Outcome, Owner, Series, SeriesId, Sink, TaskId};

use super::access::{Access, LIFT_KERNEL, happens_in_kernel, is_unsupported};
use super::descriptor::{Descriptor, Reading, attributes};
use super::record::{Body, Record};
use super::session::{Session, has_ended};
use super::switches::Switches;
use super::{FORMAT, system};
use crate::event::{Event, Source};
use crate::{Error, Recording, Run};

/// Those that the machine lacks are left out.
const DEFAULT_EVENTS: [&str; 8] = [
    "task-clock",
    "context-switches",
    "cpu-migrations",
    "page-faults",
    "cycles",
    "instructions",
    "branches",
    "branch-misses",
];

/// Shared by all counters' rings. A thread's reading takes 64 bytes.
const RING_BYTES: usize = 4 << 20;

pub(crate) fn count(run: &Run, sink: &mut dyn Sink) -> Result<Recording, Error> {
    let access = Access::probe()?;
    let mut outcome = Outcome::default();
    (outcome.format, outcome.holds) = (FORMAT, vec![Kind::Counters]);
    let mut session = Session::start(run)?;
    let mut counters = Counters::default();
    let series = counters.open(run, access, &session, &mut outcome.warnings)?;

    let by_switches = counters.switches.is_needed();
    let ring_size = if by_switches { 1 << 20 } else { 512 << 10 };
    session.watch(ring_size, |attr| attr.set_context_switch(by_switches.into()))?;
    counters.connect(&mut session).map_err(|cause| session.refusal(cause))?;

    for (id, series) in (0..).map(SeriesId).zip(&series) {
        sink.series(id, series);
    }
    if session.is_attached() {
        system::describe_threads(&session.threads, sink);
    }
    let Counters { pairs, mut switches } = counters;
    session.threads.iter().for_each(|&task| switches.expect(task));
    let mut ledger = Ledger::new(&pairs, &session, run);
    let events: Vec<_> = pairs.iter().flat_map(Pair::counting).collect();
    session.run(&events, |record| {
        switches.consume(record, sink);
        ledger.consume(record, sink);
    })?;
    switches.finish(sink);
    ledger.lost = ledger.lost.max(session.lost_by_watchers().unwrap_or(0));
    ledger.settle(sink, &mut outcome.warnings).map_err(Error::during("read a counter"))?;
    Ok(session.close().finish(outcome))
}

#[derive(Default)]
struct Counters {
    pairs: Vec<Pair>,
    switches: Switches,
}

impl Counters {
    fn open(
        &mut self,
        run: &Run,
        access: Access,
        session: &Session,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<Series>, Error> {
        let by_default = run.events.is_empty();
        let names = if by_default { DEFAULT_EVENTS.into() } else { Vec::from_iter(run.distinct_events()) };
        let mut all = Vec::new();
        let mut restricted = false;
        for name in names {
            let event = Event::parse(name).map_err(Error::Unavailable)?;
            let series = self.add(SeriesId(all.len() as u32), event, access, session)?;
            restricted |= !series.unsupported && series.name.len() > name.len();
            if !(series.unsupported && by_default) {
                all.push(series);
            }
        }
        if restricted {
            warnings.push(format!(
                "events marked :u leave out what happens in the kernel; {LIFT_KERNEL} too"
            ));
        }
        Ok(all)
    }

    fn add(
        &mut self,
        id: SeriesId,
        mut event: Event,
        access: Access,
        session: &Session,
    ) -> Result<Series, Error> {
        let mut series = Series::new(&event.name, Kind::Counters, event.unit());
        let sees_kernel = access.kernel && event.in_kernel;
        if event.source == Source::Software && happens_in_kernel(&event) && !sees_kernel {
            match event.is("context-switches") {
                true => self.switches.switch_series.push(id),
                false => self.switches.migration_series.push(id),
            }
            series.name.truncate(series.name.find(':').unwrap_or(usize::MAX));
            return Ok(series);
        }
        if event.is_clock() {
            // A clock runs on in the kernel whatever it is told, so it needs no label.
            (event.in_user, event.in_kernel) = (true, access.kernel);
            series.name.truncate(series.name.find(':').unwrap_or(usize::MAX));
        } else {
            event = access.restrict(event)?;
            series.name.clone_from(&event.name);
        }
        if Descriptor::open(attributes(&event), 0, None).is_err_and(|cause| is_unsupported(&cause)) {
            series.unsupported = true;
            return Ok(series);
        }
        for &task in &session.threads {
            match Pair::open(id, &event, task, session) {
                Ok(pair) => self.pairs.push(pair),
                Err(cause) if has_ended(&cause) => {}
                Err(cause) => return Err(session.refusal(cause)),
            }
        }
        Ok(series)
    }

    /// Gives each pair a ring, in their order.
    fn connect(&self, session: &mut Session) -> io::Result<()> {
        let twins: Vec<_> = self.pairs.iter().map(|pair| &pair.twin).collect();
        let size = RING_BYTES / twins.len().max(8).next_power_of_two();
        // A process may have too many threads for a ring each. New threads then share one row.
        if session.add_rings(&twins, size).is_ok() {
            for pair in &self.pairs {
                pair.inherited.redirect(&pair.twin)?;
                session.wake_on(&pair.inherited)?;
            }
        }
        Ok(())
    }
}

/// One event on one first thread.
struct Pair {
    series: SeriesId,
    task: TaskId,
    inherited: Descriptor,
    twin: Descriptor,
    /// A hardware event's twin stays off, since it would take a scarce counter.
    twin_counts: bool,
}

impl Pair {
    fn open(series: SeriesId, event: &Event, task: TaskId, session: &Session) -> io::Result<Self> {
        let twin_counts = matches!(event.source, Source::Software | Source::Tracepoint);
        let plain = attributes(event);
        let mut twin = if twin_counts { session.timed(plain) } else { plain };
        twin.set_watermark(1);
        twin.wakeup_watermark = 32 << 10;
        let mut inherited = session.timed(session.inherited(plain));
        inherited.set_inherit_stat(1);
        Ok(Self {
            series,
            task,
            twin: Descriptor::open(twin, task.tid, None)?,
            inherited: Descriptor::open(inherited, task.tid, None)?,
            twin_counts,
        })
    }

    fn counting(&self) -> impl Iterator<Item = &Descriptor> {
        self.twin_counts.then_some(&self.twin).into_iter().chain([&self.inherited])
    }
}

/// Passes on the readings of threads that end, and at last gives the rest of each total an owner.
struct Ledger<'a> {
    pairs: &'a [Pair],
    /// For each pair, the sum of the readings that were passed on, and their number.
    reported: Vec<(Reading, u64)>,
    first_ring: usize,
    /// The one process whose threads count, if children are left out.
    only_process: Option<i32>,
    descendants: u64,
    lost: u64,
}

impl<'a> Ledger<'a> {
    fn new(pairs: &'a [Pair], session: &Session, run: &Run) -> Self {
        Self {
            pairs,
            reported: vec![Default::default(); pairs.len()],
            first_ring: session.cpus.len(),
            only_process: run.no_inherit.then(|| session.target.pid()),
            descendants: 0,
            lost: 0,
        }
    }

    fn consume(&mut self, record: &Record, sink: &mut dyn Sink) {
        record.describe(sink);
        match record.body {
            Body::Read(reading) => {
                let index = record.ring - self.first_ring;
                let (sum, count) = &mut self.reported[index];
                sum.add(reading);
                *count += 1;
                // A thread that never ran within the time window has nothing to report.
                if reading.enabled > 0 {
                    sink.counter(&counter(&self.pairs[index], Owner::Task(record.task), reading));
                }
            }
            Body::Start { .. } if self.only_process.is_none_or(|pid| pid == record.task.pid) => {
                self.descendants += 1;
            }
            Body::Lost(count) => self.lost += count,
            _ => {}
        }
    }

    fn settle(&self, sink: &mut dyn Sink, warnings: &mut Vec<String>) -> io::Result<()> {
        let mut readings = vec![0; self.pairs.last().map_or(0, |pair| pair.series.0 as usize + 1)];
        for (pair, (_, count)) in self.pairs.iter().zip(&self.reported) {
            readings[pair.series.0 as usize] += count;
        }
        let mut unread_threads = 0;
        for (pair, &(reported, _)) in self.pairs.iter().zip(&self.reported) {
            let unread = self.descendants.saturating_sub(readings[pair.series.0 as usize]);
            unread_threads = unread_threads.max(unread);
            let mut rest = pair.inherited.read()?.0.without(reported);
            if unread == 0 && self.lost == 0 {
                sink.counter(&counter(pair, Owner::Task(pair.task), rest));
                continue;
            }
            if pair.twin_counts {
                let (own, _) = pair.twin.read()?;
                sink.counter(&counter(pair, Owner::Task(pair.task), own));
                rest = rest.without(own);
            }
            sink.counter(&counter(pair, Owner::Unknown, rest));
        }
        if self.lost > 0 {
            warnings.push(format!(
                "{} records were lost: some threads are in the unknown row or have no name, and \
                 context switches and migrations may be too few",
                self.lost
            ));
        } else if unread_threads > 0 {
            warnings.push(format!(
                "the unknown row holds the threads that began during the recording and still ran \
                 at its end ({unread_threads})"
            ));
        }
        Ok(())
    }
}

fn counter(pair: &Pair, owner: Owner, reading: Reading) -> Counter {
    let mut counter = Counter::new(pair.series, owner, reading.value);
    counter.enabled = Some(reading.enabled);
    counter.running = Some(reading.running);
    counter
}
