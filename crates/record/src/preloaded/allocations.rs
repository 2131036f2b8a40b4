//! Records a command's allocations.

use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;
use proftally_capture::{Kind, Measure, Metric, Needs, Series, Sink, Stack, Unit};
use proftally_preload::Library;
use proftally_preload::layout::Row;
use proftally_preload::layout::allocations::{Allocations, Heap, KeptOperators, PythonPools};

use super::programs::{ProcessId, Program};
use super::reading::{Moment, Reader};
use super::replay::Replay;
use super::{SERIES, Setup};
use crate::{Error, Recording, Run};

const OF_FREES: [Metric; 4] =
    [Metric::PeakBytes, Metric::LiveObjects, Metric::LiveBytes, Metric::Temporary];

/// Counts every allocation by size and thread, with stacks and frees as `needs` asks.
pub fn allocations(run: &Run, needs: &Needs, sink: &mut dyn Sink) -> Result<Recording, Error> {
    let library = if needs.frees { Library::FREES } else { Library::ALLOCATIONS };
    let mut series = Series::new("allocations", Kind::Allocations, Unit::Bytes);
    (series.has_stacks, series.has_times) = (needs.stacks, needs.times);
    series.metrics.push(Metric::Reallocs);
    if needs.frees {
        series.metrics.extend(OF_FREES);
    }
    if needs.stacks {
        series.metrics.push(Metric::CutStacks);
    }
    let setup = Setup {
        library,
        stacks: needs.stacks,
        options: [0; 3],
        needs_malloc: true,
        has_generated_code: false,
        series,
    };
    super::record(run, &setup, &mut AllocationsReader::default(), sink)
}

#[derive(Default)]
struct AllocationsReader {
    /// The largest heap of each process. Of the programs that it ran in turn, only one has it.
    peaks: HashMap<ProcessId, Peak>,
}

struct Peak {
    program: u64,
    /// As [`Heap::peak`] names it.
    moment: u64,
    bytes: u64,
}

impl Reader for AllocationsReader {
    type State = ();

    fn begin(&mut self, programs: &[Program<'_>], _: &Moment<'_>) {
        self.peaks.clear();
        for program in programs {
            let Some(moment) = program.entries::<Heap>().map(|heap| heap.peak()).max() else {
                continue;
            };
            let mut bytes: u64 = 0;
            for row in program.entries::<Row<Allocations>>() {
                bytes =
                    bytes.saturating_add(row.values.live_at(moment).saturating_mul(row.key.size));
            }
            if self.peaks.get(&program.process).is_none_or(|earlier| bytes >= earlier.bytes) {
                self.peaks.insert(program.process, Peak { program: program.number, moment, bytes });
            }
        }
    }

    fn read(&mut self, replay: &mut Replay<'_>, _: &mut ()) {
        let program = replay.program;
        let peak = self.peaks.get(&program.process).filter(|peak| peak.program == program.number);
        replay.for_changed_rows(|row| values(&row.values, peak), send_row);
        if program.entries::<PythonPools>().next().is_some() {
            let advice = "CPython serves objects of up to 512 bytes from its own pools; \
                          set PYTHONMALLOC=malloc to count them";
            replay.warn(advice.into());
        }
        if program.entries::<KeptOperators>().next().is_some() {
            let warning = "mprotect was refused, so the recorder's operator new stays in front of \
                           any that a plugin brings; such a plugin may crash";
            replay.warn(warning.into());
        }
        let heaps = program.entries::<Heap>();
        let missed = heaps.map(|heap| heap.missed.load(Relaxed)).max().unwrap_or(0);
        if replay.is_last && missed > 0 {
            let pid = replay.pid;
            replay.warn(format!(
                "{missed} allocations or frees of process {pid} could not be followed, \
                 so its peak and leaks are not exact"
            ));
        }
    }
}

/// A row's allocations, its reallocations, its blocks at the peak and now, and its temporary ones.
fn values(row: &Allocations, peak: Option<&Peak>) -> [u64; 5] {
    let resized = row.resized.load(Relaxed);
    let count = resized.saturating_add(row.fresh.load(Relaxed));
    if count == 0 {
        return [0; 5];
    }
    let at_peak = peak.map_or(0, |peak| row.live_at(peak.moment));
    [count, resized, at_peak, row.live(), row.temporary.load(Relaxed)]
}

fn send_row(replay: &mut Replay<'_>, row: &Row<Allocations>, before: [u64; 5], now: [u64; 5]) {
    let (size, stack) = (row.key.size, replay.stack(row.key.stack));
    let metrics_of = |[count, resized, at_peak, live, temporary]: [u64; 5]| {
        [
            (Metric::Reallocs, resized),
            (Metric::PeakBytes, at_peak.saturating_mul(size)),
            (Metric::LiveObjects, live),
            (Metric::LiveBytes, live.saturating_mul(size)),
            (Metric::Temporary, temporary),
            (Metric::CutStacks, if stack.is_some_and(|stack| stack.is_cut) { count } else { 0 }),
        ]
    };
    let (mut added, mut withdrawn) = (Vec::new(), Vec::new());
    for ((metric, before), (_, now)) in metrics_of(before).into_iter().zip(metrics_of(now)) {
        if now > before {
            added.push((metric, now - before));
        } else if now < before {
            withdrawn.push((metric, before - now));
        }
    }
    let ([count_before, ..], [count_now, ..]) = (before, now);
    let count = count_now.saturating_sub(count_before);
    let owner = replay.owner(row.thread);
    let mut measure = Measure::new(SERIES, owner, count, count.saturating_mul(size));
    measure.size = Some(size);
    (measure.metrics, measure.withdrawn) = (&added, &withdrawn);
    measure.stack = stack.map_or(Stack::None, |stack| Stack::Defined(stack.id));
    replay.stamp(&mut measure);
    replay.sink.measure(&measure);
}
