//! Sends the frees of blocks from before attaching, under a site of their own.

use proftally_capture::{Frame, FrameId, Label, LabelsId, Line, Measure, Metric, Stack};
use proftally_preload::layout::Row;
use proftally_preload::layout::allocations::Allocations;

use crate::heap::BEFORE_ATTACHING;
use crate::preloaded::SERIES;
use crate::preloaded::replay::Replay;

const FRAME: FrameId = FrameId(0);
const LABELS: LabelsId = LabelsId(1);

#[derive(Default)]
pub(super) struct Earlier {
    /// The report is of what is live, so it has a column for them.
    pub(super) has_row: bool,
    pub(super) has_stacks: bool,
    blocks: u64,
    /// Some were of an allocator that cannot be asked for their size.
    lacks_sizes: bool,
}

impl Earlier {
    /// `is_early` says that the window has yet to open.
    pub(super) fn send(
        &mut self,
        replay: &mut Replay<'_>,
        row: &Row<Allocations>,
        blocks: u64,
        is_early: bool,
    ) {
        let is_first = self.blocks == 0;
        self.blocks += blocks;
        self.lacks_sizes |= row.key.size() == 0;
        if !self.has_row || blocks == 0 {
            return;
        }
        if is_first {
            define(replay);
        }
        let bytes = blocks.saturating_mul(row.key.size());
        let metrics = [(Metric::ExitedObjects, blocks), (Metric::ExitedBytes, bytes)];
        let mut measure = Measure::new(SERIES, replay.owner(row.thread), 0, 0);
        (measure.size, measure.labels) = (Some(row.key.size()), Some(LABELS));
        measure.metrics = &metrics;
        measure.stack = if self.has_stacks { Stack::Frames(&[FRAME]) } else { Stack::None };
        if !is_early {
            replay.stamp(&mut measure);
        }
        replay.sink.measure(&measure);
    }

    /// What a report that follows frees does not show of them.
    pub(super) fn warning(&self, is_sampled: bool) -> Option<&'static str> {
        if is_sampled {
            Some(
                "with --sample, the frees of blocks from before attaching are not seen, so a cache \
                 that is still turning over can pass for growth",
            )
        } else if self.blocks > 0 && !self.has_row {
            Some(
                "blocks from before attaching were freed too, so what is unfreed may only have \
                 taken their place; --growth has a row for them",
            )
        } else if self.lacks_sizes {
            Some(
                "the allocator cannot tell the size of blocks from before attaching, so their row \
                 counts only blocks, and a cache that is still turning over can pass for growth",
            )
        } else {
            None
        }
    }
}

fn define(replay: &mut Replay<'_>) {
    let (mut line, mut frame) = (Line::default(), Frame::default());
    line.function = b"[allocated before attaching]";
    let lines = [line];
    (frame.lines, frame.is_final) = (&lines, true);
    replay.sink.define_frame(FRAME, &frame);
    let (key, value) = BEFORE_ATTACHING;
    replay.sink.define_labels(LABELS, &[Label::Text(key.as_bytes(), value.as_bytes())]);
}
