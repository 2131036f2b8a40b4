//! Records the allocations of a command or of running processes.

mod earlier;
mod resident;
mod rows;
pub(super) mod scale;

use std::hash::{BuildHasher, RandomState};
use std::num::NonZeroU64;
use std::sync::atomic::Ordering::Relaxed;

use earlier::Earlier;
use foldhash::{HashMap, HashSet};
use proftally_capture::{Kind, Label, Metric, Needs, Series, Sink, Unit};
use proftally_preload::Library;
use proftally_preload::layout::allocations::{
    Heap, KeptOperators, Options, PythonPools, UnknownRounding,
};
use rows::{MAPPED, Rows};

use super::looks::Looker;
use super::programs::{ProcessId, Program};
use super::reading::{Moment, Reader};
use super::replay::Replay;
use super::{SERIES, Setup};
use crate::{Error, Recording, Run};

const OF_FREES: [Metric; 4] =
    [Metric::PeakBytes, Metric::LiveObjects, Metric::LiveBytes, Metric::Temporary];

/// Counts allocations by size and thread, with stacks and frees as `needs` asks, and as
/// [`Run::heap`] says.
pub fn allocations(run: &Run, needs: &Needs, sink: &mut dyn Sink) -> Result<Recording, Error> {
    let options = Options {
        sample_bytes: run.heap.sample.map_or(0, NonZeroU64::get),
        seed: run.heap.seed.unwrap_or_else(|| RandomState::new().hash_one(())),
        mappings: run.heap.mappings,
        asks_sizes: run.heap.asks_sizes,
    };
    let follows_blocks = needs.frees || options.sample_bytes != 0 || options.mappings;
    let library =
        if follows_blocks || run.is_attached() { Library::FREES } else { Library::ALLOCATIONS };
    let mut series = Series::new("allocations", Kind::Allocations, Unit::Bytes);
    (series.has_stacks, series.has_times) = (needs.stacks, needs.times);
    series.period = run.heap.sample.map(NonZeroU64::get);
    series.estimated = run.heap.sample.is_some();
    series.metrics.push(Metric::Reallocs);
    if options.asks_sizes {
        series.metrics.extend([Metric::RoundingBytes, Metric::ReallocSteps]);
    }
    if needs.frees {
        series.metrics.extend(OF_FREES);
    }
    if needs.stacks {
        series.metrics.push(Metric::CutStacks);
    }
    let mut earlier = Earlier::default();
    (earlier.has_row, earlier.has_stacks) = (run.heap.follows_earlier, needs.stacks);
    let mut reader = AllocationsReader {
        earlier,
        warns_of_earlier: run.is_attached() && needs.frees,
        options,
        series: series.clone(),
        peaks: HashMap::default(),
        follows_earlier: run.heap.follows_earlier && run.delay.is_some(),
        has_periods: run.has_periods,
        is_early: false,
        replaced: HashSet::default(),
        running_command: None,
        has_defined_labels: false,
    };
    let setup = Setup {
        library,
        stacks: needs.stacks,
        options: options.to_words(),
        needs_malloc: true,
        has_generated_code: false,
        series,
    };
    super::record(run, &setup, &mut reader, sink)
}

struct AllocationsReader {
    earlier: Earlier,
    warns_of_earlier: bool,
    options: Options,
    series: Series,
    /// The largest heap of each process. Of the programs that it ran in turn, only one has it.
    peaks: HashMap<ProcessId, Peak>,
    follows_earlier: bool,
    has_periods: bool,
    /// This reading has what happened before the window.
    is_early: bool,
    /// The programs that an exec has replaced.
    replaced: HashSet<u64>,
    /// While the recording goes on, the command: any other process may take its heap with it.
    running_command: Option<i32>,
    has_defined_labels: bool,
}

struct Peak {
    program: u64,
    bytes: u64,
}

impl Reader for AllocationsReader {
    type State = ();

    fn looker(&self, run: &Run) -> Option<Box<dyn Looker>> {
        if run.heap.splits_resident || self.warns_of_earlier {
            Some(Box::new(resident::Fullest::new(
                run,
                self.series.metrics.contains(&Metric::LiveBytes),
            )))
        } else {
            None
        }
    }

    fn begin(&mut self, programs: &[Program<'_>], moment: &Moment<'_>) {
        self.is_early = self.follows_earlier && moment.window.is_empty();
        self.running_command = (!moment.is_end).then_some(moment.command_pid);
        let mut latest = HashMap::default();
        self.replaced =
            programs.iter().filter_map(|it| latest.insert(it.process, it.number)).collect();
        self.peaks.clear();
        for program in programs {
            let Some(bytes) = program.entries::<Heap>().map(|heap| heap.peak()).max() else {
                continue;
            };
            if self.peaks.get(&program.process).is_none_or(|earlier| bytes >= earlier.bytes) {
                self.peaks.insert(program.process, Peak { program: program.number, bytes });
            }
        }
    }

    fn read(&mut self, replay: &mut Replay<'_>, _: &mut ()) {
        let program = replay.program;
        if self.options.mappings && !self.has_defined_labels {
            replay.sink.define_labels(MAPPED, &[Label::Text(b"allocator", b"mmap")]);
            self.has_defined_labels = true;
        }
        if self.series.metrics.contains(&Metric::RoundingBytes)
            && program.entries::<UnknownRounding>().next().is_some()
        {
            self.series.metrics.retain(|&metric| metric != Metric::RoundingBytes);
            replay.sink.series(SERIES, &self.series);
        }
        let peak = self.peaks.get(&program.process).filter(|peak| peak.program == program.number);
        let Self { options, ref series, is_early, .. } = *self;
        // A reading that only frees memory must leave the sums as the last one would find them.
        let has_checkpoints = replay.sink.next_checkpoint().is_some() || series.has_times;
        let has_exited = replay.is_last
            && (has_checkpoints || self.has_periods)
            && self.running_command.is_some_and(|pid| pid != replay.pid);
        let is_gone = (has_exited || self.replaced.contains(&program.number))
            && series.metrics.contains(&Metric::LiveBytes);
        Rows { series, options, peak: peak.map(|peak| peak.bytes), is_early, is_gone }
            .send(replay, &mut self.earlier);
        if self.warns_of_earlier
            && let Some(warning) = self.earlier.warning(options.sample_bytes != 0)
        {
            replay.warn(warning.into());
        }
        if program.entries::<PythonPools>().next().is_some() {
            let advice = "CPython serves objects of up to 512 bytes from its own pools; \
                          start it with PYTHONMALLOC=malloc to count them";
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
