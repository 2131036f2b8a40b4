//! What a user can do about stacks that are too deep for the way in which they were recorded.

use proftally_capture::Kind;
use proftally_record::Run;

use super::Plan;

/// The remedy that is left. It is never a flag that was given, or one that would be refused.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Deeper {
    /// Another tool made the capture.
    PerfRecord,
    WholeStacks,
    Depth,
    FramePointers,
}

impl Deeper {
    pub(crate) fn for_run(run: &Run, plan: &Plan<'_>) -> Self {
        let samples_cpu = plan.recorded_kind() == Kind::Samples && !plan.wall;
        if samples_cpu && !plan.whole_stacks && proftally_record::can_take_whole_stacks(run) {
            Self::WholeStacks
        } else if run.depth.is_none() && !plan.whole_stacks {
            Self::Depth
        } else {
            Self::FramePointers
        }
    }

    /// For stacks that are larger than their dump.
    pub(crate) fn than_dump(self) -> &'static str {
        match self {
            Self::PerfRecord => "`perf record --call-graph dwarf,65528` takes the largest",
            Self::WholeStacks => "--whole-stacks takes all of each",
            Self::Depth => "--depth 4096 takes the largest",
            Self::FramePointers => "build with frame pointers, which lead beyond it",
        }
    }

    /// For stacks whose dump ends at a page that is not in memory. A larger dump would too.
    pub(crate) fn than_absent_page(self) -> &'static str {
        match self {
            Self::PerfRecord => "build with frame pointers and use `perf record -g`",
            Self::WholeStacks => "--whole-stacks reads past it",
            Self::Depth | Self::FramePointers => "frame pointers would lead past it",
        }
    }

    /// The limit on the frames of a stack that the program walked itself.
    pub(crate) fn frame_limit(self) -> &'static str {
        match self {
            Self::Depth => "the limit on its frames, which --depth 4096 raises",
            _ => "the limit of --depth",
        }
    }
}
