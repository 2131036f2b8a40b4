//! Records a command's allocations.

use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;
use proftally_capture::{Kind, Measure, Metric, Needs, Series, SeriesId, Sink, Stack, Unit};
use proftally_preload::Library;
use proftally_preload::layout::Row;
use proftally_preload::layout::allocations::{Allocations, Heap, PythonPools};

use super::replay::Image;
use super::{Ended, Process, Setup};
use crate::{Error, Recording, Run};

const SERIES: SeriesId = SeriesId(0);
const OF_FREES: [Metric; 4] =
    [Metric::PeakBytes, Metric::LiveObjects, Metric::LiveBytes, Metric::Temporary];

/// Counts every allocation by size and thread, with stacks and frees as `needs` asks.
pub fn allocations(run: &Run, needs: &Needs, sink: &mut dyn Sink) -> Result<Recording, Error> {
    if needs.times {
        return Err(Error::Unavailable(
            "allocations are recorded without times; choose a window with --delay and --duration"
                .into(),
        ));
    }
    let library = if needs.frees { Library::FREES } else { Library::ALLOCATIONS };
    let setup = Setup { library, stacks: needs.stacks, options: [0; 3], needs_malloc: true };
    let mut ended = super::run(run, &setup)?;
    ended.recording.outcome.holds.push(Kind::Allocations);

    let mut series = Series::new("allocations", Kind::Allocations, Unit::Bytes);
    series.has_stacks = needs.stacks;
    series.metrics.push(Metric::Reallocs);
    series.metrics.extend(needs.frees.then_some(OF_FREES).into_iter().flatten());
    series.metrics.extend(needs.stacks.then_some(Metric::CutStacks));
    sink.series(SERIES, &series);
    let mut peaks = peaks(&ended)?.into_iter();
    ended.replay(SERIES, sink, |process| send(process, peaks.next().flatten()))
}

/// The moment of each program's peak, in the order of replay. Of the programs that one process
/// ran in turn, only the one that held most has it.
fn peaks(ended: &Ended) -> Result<Vec<Option<u64>>, Error> {
    let view = ended.memory.view()?;
    let images = Image::all(view.log(), ended.memory.header().newest_block.load(Relaxed))?;
    let mut peaks: Vec<Option<u64>> = vec![None; images.len()];
    let mut largest: HashMap<u64, (u64, usize)> = HashMap::default();
    for (index, image) in images.iter().enumerate() {
        let Some(heap) = image.entries::<Heap>().next() else { continue };
        let peak = heap.peak.load(Relaxed);
        let held = |row: &Row<Allocations>| row.values.live_at(peak).saturating_mul(row.key.size);
        let rows = image.entries::<Row<Allocations>>();
        let bytes = rows.map(|row| held(row)).fold(0, u64::saturating_add);
        let (most, holder) = largest.entry(image.record.pid).or_insert((bytes, index));
        if bytes >= *most {
            peaks[*holder] = None;
            (*most, *holder, peaks[index]) = (bytes, index, Some(peak));
        }
    }
    Ok(peaks)
}

fn send(process: &mut Process<'_>, peak: Option<u64>) {
    let heap = process.entries::<Heap>().next();
    for row in process.entries::<Row<Allocations>>() {
        send_row(process, row, peak);
    }
    if process.entries::<PythonPools>().next().is_some() {
        let advice = "CPython serves objects of up to 512 bytes from its own pools; \
                      set PYTHONMALLOC=malloc to count them";
        process.warn(advice.into());
    }
    if let Some(missed @ 1..) = heap.map(|heap| heap.missed.load(Relaxed)) {
        let pid = process.pid;
        process.warn(format!(
            "{missed} allocations or frees of process {pid} could not be followed, \
             so its peak and leaks are not exact"
        ));
    }
}

fn send_row(process: &mut Process<'_>, row: &Row<Allocations>, peak: Option<u64>) {
    let (size, values) = (row.key.size, &row.values);
    let (resized, live) = (values.resized.load(Relaxed), values.live.load(Relaxed));
    let count = resized.saturating_add(values.fresh.load(Relaxed));
    if count == 0 {
        return;
    }
    let stack = process.stack(row.key.stack);
    let mut metrics = vec![
        (Metric::Reallocs, resized),
        (Metric::PeakBytes, peak.map_or(0, |peak| values.live_at(peak)).saturating_mul(size)),
        (Metric::LiveObjects, live),
        (Metric::LiveBytes, live.saturating_mul(size)),
        (Metric::Temporary, values.temporary.load(Relaxed)),
        (Metric::CutStacks, if stack.is_some_and(|stack| stack.is_cut) { count } else { 0 }),
    ];
    metrics.retain(|&(_, value)| value != 0);
    let owner = process.owner(row.thread);
    let mut measure = Measure::new(SERIES, owner, count, count.saturating_mul(size));
    measure.size = Some(size);
    measure.metrics = &metrics;
    measure.stack = stack.map_or(Stack::None, |stack| Stack::Defined(stack.id));
    process.sink.measure(&measure);
}
