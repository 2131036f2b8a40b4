//! Exact counts for every thread.

use proftally_capture::{Counter, Kind, Outcome, Owner, Series, SeriesId, Sink};

use super::access::{Access, LIFT_KERNEL, happens_in_kernel, is_unsupported};
use super::descriptor::{Descriptor, attributes};
use super::ledger::{Ledger, Tree};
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

pub(crate) fn count(run: &Run, sink: &mut dyn Sink) -> Result<Recording, Error> {
    let access = Access::probe()?;
    let mut outcome = Outcome::default();
    (outcome.format, outcome.holds) = (FORMAT, vec![Kind::Counters]);
    let mut session = Session::start(run)?;
    let mut counters = Counters::default();
    let series = counters.open(run, access, &session, &mut outcome.warnings)?;

    let by_switches = counters.switches.is_needed();
    let ring_size = if by_switches { 1 << 20 } else { 512 << 10 };
    Tree::connect(&counters.trees, &mut session);
    session.watch(ring_size, |attr| attr.set_context_switch(by_switches.into()))?;

    for (id, series) in (0..).map(SeriesId).zip(&series) {
        sink.series(id, series);
    }
    if session.is_attached() {
        system::describe_threads(&session.threads, sink);
    }
    // perf's table is in the order of first readings, which would otherwise be left to chance.
    for &task in &session.threads {
        for (id, _) in (0..).map(SeriesId).zip(&series).filter(|(_, series)| !series.unsupported) {
            sink.counter(&Counter::new(id, Owner::Task(task), 0));
        }
    }
    let Counters { trees, mut switches } = counters;
    let mut ledger = Ledger::new(&trees, &session, run);
    let events: Vec<_> = trees.iter().flat_map(Tree::counting).collect();
    session.run(&events, &mut outcome, sink, |record, sink| {
        switches.consume(record, sink);
        ledger.consume(record, sink);
    })?;
    switches.finish(sink);
    outcome.is_partial |= by_switches && ledger.lost(&session) > 0;
    let warning = ledger.settle(&session, sink).map_err(Error::during("read a counter"))?;
    outcome.warnings.extend(warning);
    Ok(session.close().finish(outcome))
}

#[derive(Default)]
struct Counters {
    trees: Vec<Tree>,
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
        let names =
            if by_default { DEFAULT_EVENTS.into() } else { Vec::from_iter(run.distinct_events()) };
        let mut all = Vec::new();
        let mut restricted = false;
        for name in names {
            let event = Event::parse(name).map_err(Error::Unavailable)?;
            let series = self.add(SeriesId(all.len() as u32), event, access, session)?;
            restricted |= !series.unsupported && series.name.len() > name.len();
            // `task-clock` and `task-clock:u` are one series, and so are others for an ordinary user.
            if all.iter().any(|known: &Series| known.name == series.name) {
                self.discard(SeriesId(all.len() as u32));
            } else if !(series.unsupported && by_default) {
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

    fn discard(&mut self, id: SeriesId) {
        self.trees.retain(|tree| tree.series != id);
        self.switches.switch_series.retain(|&series| series != id);
        self.switches.migration_series.retain(|&series| series != id);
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
        if Descriptor::open(attributes(&event), 0, None).is_err_and(|cause| is_unsupported(&cause))
        {
            series.unsupported = true;
            return Ok(series);
        }
        for &task in &session.threads {
            match Tree::open(id, &event, task, session) {
                Ok(tree) => self.trees.push(tree),
                Err(cause) if has_ended(&cause) => {}
                Err(cause) => return Err(session.refusal(cause)),
            }
        }
        Ok(series)
    }
}
