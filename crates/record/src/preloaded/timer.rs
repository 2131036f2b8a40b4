//! Samples by per-thread CPU timers inside the program, where perf events are forbidden or an
//! interpreter's frames are wanted.

use std::sync::atomic::Ordering::Relaxed;

use proftally_capture::{Chain, Kind, Measure, Metric, Needs, Owner, Series, Sink, Stack, Unit};
use proftally_preload::Library;
use proftally_preload::layout::timer::{PERIOD, Ticks};
use proftally_preload::layout::{self, Row};
use rustix::time::{ClockId, clock_getres};

use super::reading::Reader;
use super::replay::Replay;
use super::{SERIES, Setup, unseen};
use crate::advice::{Advisor, Clock};
use crate::event::Event;
use crate::run::DEFAULT_FREQUENCY;
use crate::{Error, Recording, Run};

/// `ban` says why perf events cannot be used, and what would allow them.
pub(crate) fn sample(
    run: &Run,
    needs: &Needs,
    ban: &str,
    sink: &mut dyn Sink,
) -> Result<Recording, Error> {
    let refuse = |cause: &str| Error::Forbidden(format!("{ban}; CPU timers stand in, but {cause}"));
    if let Some(cause) = obstacle(run) {
        return Err(refuse(cause));
    }
    let notice = format!(
        "{ban}; sampled by CPU timers instead, {} times a second, with a signal that can \
         interrupt system calls",
        1_000_000_000 / period(run)
    );
    run.progress.warn(&notice);
    let mut recording = record(run, needs, sink).map_err(|error| match error {
        Error::Unavailable(cause) => refuse(&cause),
        other => other,
    })?;
    recording.outcome.warnings.insert(0, notice);
    Ok(recording)
}

/// What timers cannot do of all that the run asks for.
pub(super) fn obstacle(run: &Run) -> Option<&'static str> {
    if run.is_attached() {
        Some("only in a command that is started after `--`")
    } else if !run.events.iter().all(|name| Event::parse(name).is_ok_and(|it| it.is_clock())) {
        Some("only for cpu-clock")
    } else if run.requires_times && !run.accepts_checkpoint_times {
        Some("their samples have no times of their own, which --timeline and perf.data need")
    } else {
        None
    }
}

/// Whether the command is an interpreter, and timers give all else that is asked for. They cost it
/// less than stops do, and also charge its system time to its functions.
pub(crate) fn suits_interpreter(run: &Run) -> bool {
    let Some(program) = run.command.first() else { return false };
    run.interpreted
        && run.events.is_empty()
        && run.frequency.is_none_or(|frequency| frequency.saturating_mul(tick()) <= 1_000_000_000)
        && !run.requires_times
        && run.accepts_checkpoint_times
        && !Library::TIMER.bytes.is_empty()
        && crate::interpreted::is_command(&run.command)
        && unseen::obstacle(program, false).is_none()
}

/// The user has not asked for timers, and so is told the way out where they miss something.
pub(crate) fn sample_interpreter(
    run: &Run,
    needs: &Needs,
    sink: &mut dyn Sink,
) -> Result<Recording, Error> {
    let mut recording = record(run, needs, sink)?;
    let outcome = &mut recording.outcome;
    if outcome.is_partial || outcome.warnings.iter().any(|it| it.contains("SIGURG")) {
        let advice =
            "an interpreter is sampled by CPU timers; -e cpu-clock also samples what they miss";
        outcome.warnings.push(advice.into());
    }
    Ok(recording)
}

/// The kernel looks at CPU timers only on its own tick, which is the coarse clock's step.
fn tick() -> u64 {
    clock_getres(ClockId::MonotonicCoarse).tv_nsec as u64
}

pub(super) fn period(run: &Run) -> u64 {
    (1_000_000_000 / run.frequency.unwrap_or(DEFAULT_FREQUENCY).max(1)).max(tick())
}

pub(crate) fn record(run: &Run, needs: &Needs, sink: &mut dyn Sink) -> Result<Recording, Error> {
    let period = period(run);
    // Without stacks a sample still has its own address.
    let depth = if needs.stacks { run.depth.unwrap_or(layout::MAX_DEPTH as u32) } else { 1 };
    let shallow = Run { depth: Some(depth), ..run.clone() };

    let mut series = Series::new("cpu-clock", Kind::Samples, Unit::Nanoseconds);
    series.period = Some(period);
    (series.has_stacks, series.has_times) = (needs.stacks, run.requires_times);
    if needs.stacks {
        series.metrics.push(Metric::CutStacks);
    }
    let mut options = [0; 3];
    options[PERIOD] = period;
    let setup = Setup {
        library: Library::TIMER,
        stacks: true,
        options,
        needs_malloc: false,
        has_generated_code: true,
        series,
    };
    let mut advisor = Advisor::default();
    advisor.clock = Some(Clock { nanoseconds: 0, includes_kernel: true });
    advisor.by_timers = true;
    let mut reader = TicksReader { period, has_stacks: needs.stacks, advisor: &mut advisor };
    let mut recording = super::record(&shallow, &setup, &mut reader, sink)?;
    advisor.advise(run, &mut recording);
    Ok(recording)
}

struct TicksReader<'a> {
    period: u64,
    has_stacks: bool,
    advisor: &'a mut Advisor,
}

impl Reader for TicksReader<'_> {
    type State = ();

    fn read(&mut self, replay: &mut Replay<'_>, _: &mut ()) {
        if replay.is_last {
            self.advisor.runs(replay.pid, replay.name());
        }
        let periods = |row: &Row<Ticks>| [row.values.periods.load(Relaxed)];
        replay.hand_back_rows(periods, |_| true);
        replay.for_changed_rows(periods, |replay, row, [before], [now]| {
            self.send(replay, row, now.saturating_sub(before));
        });
        replay.hand_back_threads([]);
    }
}

impl TicksReader<'_> {
    /// Sends hits as perf events would have, with a task and a chain, so that perf.data can hold them.
    fn send(&mut self, replay: &mut Replay<'_>, row: &Row<Ticks>, hits: u64) {
        let weight = hits.saturating_mul(self.period);
        self.advisor.sampled(hits, weight);
        let Some(stack) = replay.get::<layout::Stack>(row.key) else { return };
        let Some(task) = replay.task(row.thread) else { return };
        let mut interpreted = replay.interpreted(stack, 0);
        if let Some(interpreted) = &mut interpreted {
            interpreted.keeps_innermost = false;
        }
        let mut chain = Chain::default();
        chain.interpreted = interpreted.as_ref();
        chain.user = replay.map_frames(stack);
        let cut = [(Metric::CutStacks, hits)];
        let mut measure = Measure::new(SERIES, Owner::Task(task), hits, weight);
        measure.stack = Stack::Chain(chain);
        measure.metrics = if self.has_stacks && stack.is_cut != 0 { &cut } else { &[] };
        replay.stamp(&mut measure);
        replay.sink.measure(&measure);
    }
}
