//! Sends what has changed in the allocation recorder's rows.

use std::sync::atomic::Ordering::Relaxed;

use proftally_capture::{LabelsId, Measure, Metric, Series, Stack};
use proftally_preload::layout::Row;
use proftally_preload::layout::allocations::{Allocations, Options};

use super::earlier::Earlier;
use super::scale::Scale;
use crate::preloaded::SERIES;
use crate::preloaded::replay::Replay;

/// The labels of mappings. Other allocations have none.
pub(super) const MAPPED: LabelsId = LabelsId(0);

/// A row's allocations, its reallocations, its blocks at the peak and now, its temporary ones, its
/// rounding, its small steps, and the blocks that went with its program.
type Counted = [u64; 8];

/// One reading of one program's rows.
pub(super) struct Rows<'a> {
    pub(super) series: &'a Series,
    pub(super) options: Options,
    /// The program's peak, if it is its process's.
    pub(super) peak: Option<u64>,
    /// The window has not opened, so only what is live counts.
    pub(super) is_early: bool,
    /// The program has exited or exec'd, while the recording goes on.
    pub(super) is_gone: bool,
}

impl Rows<'_> {
    pub(super) fn send(&self, replay: &mut Replay<'_>, earlier: &mut Earlier) {
        let (mut added, mut withdrawn) = (Vec::new(), Vec::new());
        // Another thread can still free a block, and a later peak can take the place of this one.
        let is_final = |[_, _, at_peak, live, ..]: Counted| at_peak == 0 && live == 0;
        replay.hand_back_rows(|row| self.counted(&row.values), is_final);
        replay.for_changed_rows(
            |row| self.counted(&row.values),
            |replay, row, before, now| {
                if row.key.is_earlier() {
                    earlier.send(replay, row, now[0].saturating_sub(before[0]), self.is_early);
                } else {
                    self.send_row(replay, row, [before, now], &mut added, &mut withdrawn);
                }
            },
        );
        replay.hand_back_threads([]);
    }

    fn counted(&self, row: &Allocations) -> Counted {
        let resized = row.resized.load(Relaxed);
        let count = resized.saturating_add(row.fresh.load(Relaxed));
        if count == 0 {
            return Counted::default();
        }
        let at_peak = self.peak.map_or(0, |peak| row.live_at(peak));
        let [temporary, rounding, steps] =
            [&row.temporary, &row.rounding, &row.steps].map(|value| value.load(Relaxed));
        let live = row.live();
        let exited = if self.is_gone { live } else { 0 };
        [count, resized, at_peak, live, temporary, rounding, steps, exited]
    }

    fn send_row(
        &self,
        replay: &mut Replay<'_>,
        row: &Row<Allocations>,
        [before, now]: [Counted; 2],
        added: &mut Vec<(Metric, u64)>,
        withdrawn: &mut Vec<(Metric, u64)>,
    ) {
        let (scale, stack) = (Scale::of(row, self.options), replay.stack(row.key.stack));
        let is_cut = stack.is_some_and(|stack| stack.is_cut);
        let metrics_of = |counted: Counted| {
            let [count, resized, at_peak, live, temporary, rounding, steps, exited] = counted;
            [
                (Metric::Reallocs, scale.sum(resized)),
                (Metric::PeakBytes, scale.live_bytes(at_peak)),
                (Metric::LiveObjects, scale.live_blocks(live)),
                (Metric::LiveBytes, scale.live_bytes(live)),
                (Metric::ExitedObjects, scale.live_blocks(exited)),
                (Metric::ExitedBytes, scale.live_bytes(exited)),
                (Metric::Temporary, scale.sum(temporary)),
                (Metric::RoundingBytes, scale.sum(rounding)),
                (Metric::ReallocSteps, scale.sum(steps)),
                (Metric::CutStacks, if is_cut { scale.sum(count) } else { 0 }),
            ]
        };
        added.clear();
        withdrawn.clear();
        for ((metric, before), (_, now)) in metrics_of(before).into_iter().zip(metrics_of(now)) {
            if now == before || !self.sends(metric) {
                continue;
            }
            let list = if now > before { &mut *added } else { &mut *withdrawn };
            list.push((metric, now.abs_diff(before)));
        }
        let [count_before, ..] = if self.is_early { now } else { before };
        let [count_now, ..] = now;
        let count = scale.sum(count_now).saturating_sub(scale.sum(count_before));
        let bytes = scale.bytes(count_now).saturating_sub(scale.bytes(count_before));
        if count == 0 && added.is_empty() && withdrawn.is_empty() {
            return;
        }
        let mut measure = Measure::new(SERIES, replay.owner(row.thread), count, bytes);
        measure.size = Some(row.key.size());
        measure.labels = (self.options.mappings && row.key.is_mapping()).then_some(MAPPED);
        (measure.metrics, measure.withdrawn) = (added, withdrawn);
        measure.stack = stack.map_or(Stack::None, |stack| Stack::Defined(stack.id));
        if !self.is_early {
            replay.stamp(&mut measure);
        }
        replay.sink.measure(&measure);
    }

    fn sends(&self, metric: Metric) -> bool {
        let is_level =
            matches!(metric, Metric::PeakBytes | Metric::LiveObjects | Metric::LiveBytes);
        matches!(metric, Metric::ExitedObjects | Metric::ExitedBytes)
            || self.series.metrics.contains(&metric) && (is_level || !self.is_early)
    }
}
