//! What a capture measures, and how much it knows about it.

use super::{Metric, Multiplexing};

/// Names a [`Series`] within one capture. For perf events it is the event's index in the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SeriesId(pub u32);

/// The sort of data in a series, which decides the tool that reports it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Kind {
    /// Count is hits; weight is the sum of their periods.
    Samples,
    /// Count is allocations; weight is bytes.
    Allocations,
    /// Count is finished waits; weight is nanoseconds.
    Waits,
    /// Count and weight are calls that a program counted itself. The series' name is the category.
    Calls,
    /// Counter readings. A sampled series can have readings too.
    Counters,
}

/// The unit of a series' weight.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Unit {
    /// Events, such as cycles or page faults.
    Count,
    /// Time.
    Nanoseconds,
    /// Memory.
    Bytes,
}

/// One measured quantity. A tool asked for more than its series holds refuses or labels an estimate.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Series {
    /// perf's name for the event, or `allocations`, or `waits`.
    pub name: String,
    /// The sort of data.
    pub kind: Kind,
    /// The unit of weights and counter values.
    pub unit: Unit,
    /// The weight of one sample, where it is fixed. For allocations, the mean bytes from one sample
    /// to the next.
    pub period: Option<u64>,
    /// Samples a second, where the recorder aimed at a rate.
    pub frequency: Option<u64>,
    /// Measures carry their time when it is asked for.
    pub has_times: bool,
    /// Times are known only to this many nanoseconds. A measure's `duration` is then the step that
    /// it was added up in, which cannot be divided.
    pub time_resolution: Option<u64>,
    /// Measures carry callers when they are asked for, not the innermost address alone.
    pub has_stacks: bool,
    /// The values beyond count and weight that are known. One that a measure leaves out is 0.
    pub metrics: Vec<Metric>,
    /// Counts and weights were scaled up from a sample of the allocations or waits.
    pub estimated: bool,
    /// Every event was counted, as valgrind does, so chance has no part in the counts.
    pub is_exhaustive: bool,
    /// The sampled event had a hardware counter for only a part of the time. Measures have the
    /// weights that were seen, and [`Multiplexing::scale`] estimates the whole from their sums.
    pub multiplexing: Option<Multiplexing>,
    /// The capture has only weights, and each of its records counts once. Counts then say nothing
    /// of how the weight is shared.
    pub lacks_counts: bool,
    /// An allocation's size is the mean for its stack, not the size that was asked for.
    pub mean_sizes: bool,
    /// Only blocks that were still in use are counted, not all that were allocated.
    pub live_only: bool,
    /// The machine cannot count this event, so it has no readings.
    pub unsupported: bool,
}

impl Series {
    /// A series that claims nothing beyond counts and weights.
    pub fn new(name: impl Into<String>, kind: Kind, unit: Unit) -> Self {
        Self {
            name: name.into(),
            kind,
            unit,
            period: None,
            frequency: None,
            has_times: false,
            time_resolution: None,
            has_stacks: false,
            metrics: Vec::new(),
            estimated: false,
            is_exhaustive: false,
            multiplexing: None,
            lacks_counts: false,
            mean_sizes: false,
            live_only: false,
            unsupported: false,
        }
    }
}
