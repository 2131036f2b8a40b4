//! Samples by per-thread CPU timers inside the program, where perf events are forbidden.

use std::sync::atomic::Ordering::Relaxed;

use proftally_capture::{
    Chain, Kind, Map, Measure, Metric, Needs, Owner, Series, SeriesId, Sink, Stack, Task, TaskId,
    Unit,
};
use proftally_preload::Library;
use proftally_preload::layout::timer::{PERIOD, Ticks};
use proftally_preload::layout::{self, Id, Row};
use rustix::time::{ClockId, clock_getres};

use super::{Process, Setup};
use crate::advice::{Advisor, Clock};
use crate::event::Event;
use crate::run::DEFAULT_FREQUENCY;
use crate::{Error, Recording, Run};

const SERIES: SeriesId = SeriesId(0);

/// `ban` says why perf events cannot be used, and what would allow them.
pub(crate) fn sample(
    run: &Run,
    needs: &Needs,
    ban: &str,
    sink: &mut dyn Sink,
) -> Result<Recording, Error> {
    let refuse = |cause: &str| Error::Forbidden(format!("{ban}; CPU timers stand in, but {cause}"));
    if run.attach.is_some() {
        return Err(refuse("only in a command that is started after `--`"));
    }
    if !run.events.iter().all(|name| Event::parse(name).is_ok_and(|event| event.is_clock())) {
        return Err(refuse("only for cpu-clock"));
    }
    if run.requires_times {
        return Err(refuse("their samples have no times, which --time and --timeline need"));
    }
    // The kernel looks at CPU timers only on its own tick, which is the coarse clock's step.
    let tick = clock_getres(ClockId::MonotonicCoarse).tv_nsec as u64;
    let period = (1_000_000_000 / run.frequency.unwrap_or(DEFAULT_FREQUENCY).max(1)).max(tick);
    let mut setup =
        Setup { library: Library::TIMER, stacks: true, options: [0; 3], needs_malloc: false };
    setup.options[PERIOD] = period;
    // Without stacks a sample still has its own address.
    let shallow = Run { depth: if needs.stacks { run.depth } else { Some(1) }, ..run.clone() };

    let mut series = Series::new("cpu-clock", Kind::Samples, Unit::Nanoseconds);
    series.period = Some(period);
    series.has_stacks = needs.stacks;
    series.metrics.extend(needs.stacks.then_some(Metric::CutStacks));
    let mut advisor = Advisor::default();
    advisor.clock = Some(Clock { nanoseconds: 0, includes_kernel: true });
    advisor.by_timers = true;
    let recorded = super::run(&shallow, &setup).and_then(|ended| {
        sink.series(SERIES, &series);
        ended.replay(SERIES, sink, |process| {
            advisor.runs(process.pid, &process.name);
            // Code outside every module was generated at run time, and a JIT's map may name it.
            process.sink.map(&Map::new(Some(process.pid), 0..1 << 56, 0, b"//anon"));
            for row in process.entries::<Row<Ticks>>() {
                let hits = row.values.periods.load(Relaxed);
                let weight = hits.saturating_mul(period);
                advisor.sampled(hits, weight);
                send(process, row, Measure::new(SERIES, Owner::Unknown, hits, weight), needs);
            }
        })
    });
    let mut recording = recorded.map_err(|error| match error {
        Error::Unavailable(cause) => refuse(&cause),
        other => other,
    })?;
    recording.outcome.holds.push(Kind::Samples);
    let notice = format!(
        "{ban}; sampled by CPU timers instead, {} times a second, with a signal that can \
         interrupt system calls",
        1_000_000_000 / period
    );
    recording.outcome.warnings.insert(0, notice);
    advisor.advise(run, &mut recording);
    Ok(recording)
}

/// Sends a row as perf events would have, with a task and a chain, so that perf.data can hold it.
fn send(
    process: &mut Process<'_>,
    row: &Row<Ticks>,
    measure: Measure<'_>,
    needs: &Needs,
) -> Option<()> {
    let thread = process.get::<layout::Thread>(row.thread).filter(|_| measure.count > 0)?;
    let stack = process.get::<layout::Stack>(row.key)?;
    let task = TaskId { pid: process.pid, tid: thread.tid as i32 };
    let name = thread.name.get();
    process.sink.task(&Task::Name(task, name.split(|&byte| byte == 0).next()?));
    for &module in stack.words(layout::Stack::MODULES) {
        process.show_module(Id(module));
    }
    let mut chain = Chain::default();
    chain.user = stack.words(layout::Stack::FRAMES);
    let cut = [(Metric::CutStacks, measure.count)];
    let mut measure = measure;
    measure.owner = Owner::Task(task);
    measure.stack = Stack::Chain(chain);
    measure.metrics = if needs.stacks && stack.is_cut != 0 { &cut } else { &[] };
    process.sink.measure(&measure);
    Some(())
}
