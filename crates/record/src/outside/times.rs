//! The events `running-time`, `runnable-time` and `blocked-time`: each thread's split as counters.
//!
//! Other events can be counted in the same run. Their [`Counting`] then tells the sink of the
//! threads, since its readings must not come before a thread's start.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::mem;
use std::ops::ControlFlow;

use proftally_capture::{
    Counter, Kind, Owner, Series, SeriesId, Sink, Task, TaskId, ThreadState, Unit,
};

use super::{Observer, Spent, Wanted, Watched, procfs};
use crate::event::TIMES;
use crate::perf::Counting;
use crate::target::Target;
use crate::{Error, Recording, Run};

/// Nanoseconds, in the order of [`TIMES`].
type Totals = [u64; 3];

/// The series of one of [`TIMES`].
pub(crate) fn series(name: &str) -> Series {
    let mut series = Series::new(name, Kind::Counters, Unit::Nanoseconds);
    series.unsupported = name != TIMES[0] && !procfs::has_schedstat();
    series
}

pub(crate) fn record(run: &Run, sink: &mut dyn Sink) -> Result<Recording, Error> {
    let has_other_events = run.distinct_events().any(|name| !TIMES.contains(&name));
    let counting = has_other_events.then(|| Counting::plan(run)).transpose()?;
    let all_series = match &counting {
        Some(counting) => counting.series().to_vec(),
        None => run.distinct_events().map(series).collect(),
    };
    let mut columns = Vec::new();
    for (id, series) in (0..).map(SeriesId).zip(&all_series) {
        sink.series(id, series);
        let index = TIMES.iter().position(|&name| series.name == name && !series.unsupported);
        columns.extend(index.map(|index| (id, index)));
    }
    let (living, ended) = Default::default();
    let times =
        Times { run, sink, counting, columns, living, ended, sent_running: 0, failure: None };
    let times = RefCell::new(times);
    let Watched { mut recording, ban } =
        super::watch(run, Wanted::default(), &mut Shared(&times), &mut Shared(&times))?;

    let mut times = times.into_inner();
    times.send_all();
    if let Some(failure) = times.failure {
        return Err(failure);
    }
    if let Some(counting) = times.counting {
        // Its warnings about programs that got away are ours too.
        let (found, _) = counting.finish(recording.status, times.sink)?;
        let outcome = &mut recording.outcome;
        outcome.is_partial |= found.is_partial;
        outcome.warnings.retain(|warning| !found.warnings.contains(warning));
        outcome.warnings.extend(found.warnings);
    }
    if let Some(ban) = ban {
        for &(id, index) in &times.columns {
            let mut estimated = series(TIMES[index]);
            estimated.estimated = true;
            times.sink.series(id, &estimated);
        }
        let warning =
            format!("{ban}; without them, times are estimates and brief threads are missed");
        recording.outcome.warnings.push(warning);
        super::polled::warn_of_missed_threads(run, times.sent_running, &mut recording);
    }
    recording.outcome.holds = vec![Kind::Counters];
    Ok(recording)
}

struct Times<'a> {
    run: &'a Run,
    sink: &'a mut dyn Sink,
    counting: Option<Counting>,
    /// The series that were asked for, each with its place in [`Totals`].
    columns: Vec<(SeriesId, usize)>,
    /// What has not been sent yet.
    living: BTreeMap<TaskId, Totals>,
    ended: Vec<(TaskId, Totals)>,
    /// The running time that has.
    sent_running: u64,
    failure: Option<Error>,
}

impl Times<'_> {
    /// A failure ends the recording.
    fn with_counting(
        &mut self,
        step: impl FnOnce(&mut Counting, &mut dyn Sink) -> Result<(), Error>,
    ) {
        if let Some(counting) = self.counting.as_mut().filter(|_| self.failure.is_none()) {
            self.failure = step(counting, self.sink).err();
        }
    }

    fn send_ended(&mut self) {
        self.with_counting(Counting::collect);
        for (task, totals) in mem::take(&mut self.ended) {
            self.sent_running += totals[0];
            for &(series, index) in &self.columns {
                self.sink.counter(&Counter::new(series, Owner::Task(task), totals[index]));
            }
        }
    }

    fn send_all(&mut self) {
        self.ended.extend(mem::take(&mut self.living));
        self.send_ended();
    }
}

/// [`super::watch`] takes a sink and an observer, and [`Times`] is both.
struct Shared<'a, 'b>(&'a RefCell<Times<'b>>);

impl Observer for Shared<'_, '_> {
    fn prepare(&mut self, target: &Target) -> Result<(), Error> {
        let times = &mut *self.0.borrow_mut();
        let Some(counting) = &mut times.counting else { return Ok(()) };
        counting.start(times.run, target, times.sink)
    }

    fn spent(&mut self, spent: &Spent<'_>, _: &mut dyn Sink) {
        let index = match spent.state {
            ThreadState::Running => 0,
            ThreadState::Runnable => 1,
            _ => 2,
        };
        self.0.borrow_mut().living.entry(spent.task).or_default()[index] += spent.weight;
    }

    fn gone(&mut self, task: TaskId, _: &mut dyn Sink) {
        let times = &mut *self.0.borrow_mut();
        times.ended.extend(times.living.remove_entry(&task));
        if times.counting.is_none() {
            times.send_ended();
        }
    }

    fn tick(&mut self, _: u64, _: &mut dyn Sink) -> ControlFlow<()> {
        self.0.borrow_mut().send_ended();
        ControlFlow::Continue(())
    }

    fn window_closed(&mut self) {
        self.0.borrow_mut().with_counting(Counting::close_window);
    }
}

impl Sink for Shared<'_, '_> {
    fn start(&mut self, clock: u64) {
        let times = &mut *self.0.borrow_mut();
        if times.run.delay.is_some() {
            times.with_counting(Counting::open_window);
        }
        times.sink.start(clock);
    }

    fn task(&mut self, task: &Task<'_>) {
        let times = &mut *self.0.borrow_mut();
        if times.counting.is_none() {
            times.sink.task(task);
        }
    }

    fn next_checkpoint(&self) -> Option<u64> {
        self.0.borrow().sink.next_checkpoint()
    }

    fn checkpoint(&mut self, time: u64) {
        let times = &mut *self.0.borrow_mut();
        times.send_all();
        times.with_counting(Counting::read_all);
        times.sink.checkpoint(time);
    }

    fn is_done(&self) -> bool {
        let times = self.0.borrow();
        times.failure.is_some() || times.sink.is_done()
    }
}
