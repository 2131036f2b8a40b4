//! Records where a command's threads wait, and for whom.

mod elsewhere;
mod open;
mod sender;

use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;
use proftally_capture::{Kind, Metric, Needs, Series, Sink, Unit, WaitBucket};
use proftally_preload::Library;
use proftally_preload::layout::locks::{
    Activity, Durations, KEEPS_TIMES, Key, Life, MAX_HELD, MEASURES_HOLDS, OpenMp, Span,
    TooManyHolds, UnfollowedRetake,
};
use proftally_preload::layout::{Id, Row};

use super::looks::Looker;
use super::programs::{ProcessId, Program};
use super::reading::{Moment, Reader};
use super::replay::Replay;
use super::{Setup, unseen};
use crate::{Error, Recording, Run, outside};
use elsewhere::Elsewhere;
use open::OpenWaits;
use sender::{Definitions, Sender, Settings};

const OPENMP: &str = "OpenMP's waits (critical sections, locks, barriers) cannot be seen from \
                      inside: its runtime spins and sleeps by itself; --outside shows its sleeps";
const UNFOLLOWED_RETAKE: &str = "the time to retake a robust or process-shared mutex after a \
                                 condition variable is counted as waiting for that variable, not \
                                 as blocked";
const KILLED: &str = "a child was killed while it waited; its open waits are timed only until it \
                      was last seen running";

/// Times every wait, with stacks, start times and hold times as `needs` asks.
///
/// A running process, or a command that cannot load the library, is watched
/// [from outside](waits_from_outside) instead.
pub fn waits(run: &Run, needs: &Needs, sink: &mut dyn Sink) -> Result<Recording, Error> {
    if run.is_attached() {
        return waits_from_outside(run, needs, sink);
    }
    let program = run.command.first().cloned().unwrap_or_default();
    let Some(obstacle) = unseen::obstacle(&program, false) else {
        return waits_from_inside(run, needs, sink);
    };
    let mut recording = waits_from_outside(run, needs, sink)?;
    let program = program.display();
    let note =
        format!("{program} was watched from outside, so its waits are estimates: {obstacle}");
    recording.outcome.warnings.insert(0, note);
    Ok(recording)
}

/// Estimates the waits from the threads' sleeps on futexes, with nothing loaded into the program.
pub fn waits_from_outside(
    run: &Run,
    needs: &Needs,
    sink: &mut dyn Sink,
) -> Result<Recording, Error> {
    if let Some(program) = run.command.first()
        && let Some(cause) = unseen::obstacle_from_outside(program)
    {
        return Err(Error::Unavailable(format!("cannot record {}: {cause}", program.display())));
    }
    if let [pid] = run.attach[..]
        && !run.tree
        && let Some(cause) = unseen::parks_goroutines(format!("/proc/{pid}/exe").as_ref())
    {
        return Err(Error::Unavailable(format!("cannot record process {pid}: {cause}")));
    }
    outside::waits::record(run, needs, unseen::blind_spot_from_outside, sink)
}

fn waits_from_inside(run: &Run, needs: &Needs, sink: &mut dyn Sink) -> Result<Recording, Error> {
    let mut options = [0; 3];
    options[KEEPS_TIMES] = needs.times.into();
    options[MEASURES_HOLDS] = needs.holds.into();
    let mut series = Series::new("waits", Kind::Waits, Unit::Nanoseconds);
    (series.has_stacks, series.has_times) = (needs.stacks, needs.times);
    series.metrics = vec![Metric::LongestWait, Metric::OpenWaits, Metric::OpenTime];
    if needs.holds {
        series.metrics.extend([Metric::Holds, Metric::HoldTime]);
    }
    let setup = Setup {
        library: Library::LOCKS,
        stacks: needs.stacks,
        options,
        needs_malloc: false,
        has_generated_code: false,
        series,
    };
    let settings = Settings {
        has_stacks: needs.stacks,
        has_times: needs.times,
        times_rare_waits: run.times_rare_waits,
        clock_start: 0,
    };
    let mut reader = WaitsReader { settings, labels_defined: 0, ends: HashMap::default() };
    super::record(run, &setup, &mut reader, sink)
}

struct WaitsReader {
    settings: Settings,
    labels_defined: u32,
    /// By the program's number.
    ends: HashMap<u64, End>,
}

/// Until when a program's open waits are timed.
#[derive(Clone, Copy)]
struct End {
    time: u64,
    /// The process was killed, and `time` is only the last sign of it.
    is_last_sign: bool,
}

#[derive(Default)]
struct State {
    definitions: Definitions,
    spans_sent: usize,
    open: OpenWaits,
}

impl Reader for WaitsReader {
    type State = State;
    const INHERITS_IDS: bool = true;

    fn looker(&self, run: &Run) -> Option<Box<dyn Looker>> {
        Some(Box::new(Elsewhere { files: Default::default(), progress: run.progress.clone() }))
    }

    fn begin(&mut self, programs: &[Program<'_>], moment: &Moment<'_>) {
        self.settings.clock_start = moment.window.start;
        self.ends.clear();
        let mut execs: HashMap<ProcessId, u64> = HashMap::default();
        for program in programs.iter().rev() {
            let mut end = End { time: moment.window.end, is_last_sign: false };
            if let Some(life) = program.entries::<Life>().next() {
                let exec = execs.insert(program.process, life.began);
                let exit = Some(life.ended.load(Relaxed)).filter(|&time| time != 0);
                if let Some(time) = exit.or(exec) {
                    end.time = end.time.min(time);
                } else if program.outer_pid() != moment.command_pid {
                    let seen = moment.census.last_seen(program.outer_pid()).unwrap_or(life.began);
                    end = End { time: end.time.min(seen), is_last_sign: seen < end.time };
                }
            }
            self.ends.insert(program.number, end);
        }
    }

    fn read(&mut self, replay: &mut Replay<'_>, state: &mut State) {
        let program = replay.program;
        if program.entries::<OpenMp>().next().is_some() {
            replay.warn(OPENMP.into());
        }
        if program.entries::<UnfollowedRetake>().next().is_some() {
            replay.warn(UNFOLLOWED_RETAKE.into());
        }
        if program.entries::<TooManyHolds>().next().is_some() {
            replay.warn(format!(
                "a thread held more than {MAX_HELD} locks at once; the holds beyond are not counted"
            ));
        }
        let end = self.ends[&program.number];
        if replay.is_last && end.is_last_sign && open::is_any_open(program) {
            replay.warn(KILLED.into());
        }

        let mut sender = Sender {
            settings: self.settings,
            definitions: &mut state.definitions,
            labels_defined: &mut self.labels_defined,
        };
        replay.hand_back_rows(count_and_total, |_| true);
        replay.for_changed_rows(count_and_total, |replay, row, before, now| {
            send_row(&mut sender, replay, row, before, now);
        });
        for span in program.entries_after::<Span>(state.spans_sent) {
            let metrics = [(Metric::LongestWait, span.length)];
            let mut measure = sender.measure(replay, span.thread, span.key, Some(span.start));
            (measure.count, measure.weight, measure.metrics) = (1, span.length, &metrics);
            replay.sink.measure(&measure);
            state.spans_sent += 1;
        }
        // These come last, so that a wait which ends meanwhile is not both open and finished.
        state.open.update(&mut sender, replay, end.time);
        let active = program.entries::<Activity>().map(|it| Id(it.thread.load(Relaxed)));
        state.definitions.forget_threads(&replay.hand_back_threads(active));
    }
}

fn count_and_total(row: &Row<Durations>) -> [u64; 2] {
    match row.values.count.load(Relaxed) {
        0 => [0, 0],
        count => [count, row.values.total.load(Relaxed)],
    }
}

fn send_row(
    sender: &mut Sender<'_>,
    replay: &mut Replay<'_>,
    row: &Row<Durations>,
    [count_before, total_before]: [u64; 2],
    [count, total]: [u64; 2],
) {
    let (count, total) = (count.saturating_sub(count_before), total.saturating_sub(total_before));
    let holds = [(Metric::Holds, count), (Metric::HoldTime, total)];
    let mut longest = row.values.longest.load(Relaxed);
    // The row's longest wait may be from before the last reading, but a lone one is its total.
    if count == 1 && WaitBucket::of(total) == WaitBucket::of(longest) {
        longest = longest.min(total);
    }
    let longest = [(Metric::LongestWait, longest)];
    let mut measure = sender.measure(replay, row.thread, row.key, None);
    if row.key.bucket == Key::HOLDS {
        measure.metrics = &holds;
    } else {
        (measure.count, measure.weight, measure.metrics) = (count, total, &longest);
        if count == 1 && sender.settings.times_rare_waits {
            let start = row.values.latest_start.load(Relaxed);
            measure.time = start.checked_sub(sender.settings.clock_start);
        }
    }
    replay.stamp(&mut measure);
    replay.sink.measure(&measure);
}
