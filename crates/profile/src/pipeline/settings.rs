//! What a pipeline keeps.

use std::ops::Range;

use proftally_capture::{Measure, Owner, TaskId};

use crate::{Resolution, Search};

/// What a [`Pipeline`](crate::Pipeline) keeps.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Settings<'a> {
    /// Where binaries and debug files are.
    pub search: Search,
    /// The most frames to unwind from a stack dump.
    pub depth: Option<usize>,
    /// The events come from this machine, as they happen.
    pub live: bool,
    /// The machine's name, which a saved profile then has as a label.
    pub host: Option<String>,
    /// Keep the measures of each time step apart.
    pub resolution: Option<Resolution>,
    /// Keep these nanoseconds since the capture's start apart, for [`crate::Profile::within`].
    pub window: Option<Range<u64>>,
    /// Keep the measures of each CPU apart.
    pub by_cpu: bool,
    /// The tasks whose stacks are worth locating. If set, stacks outside the window are not.
    pub wanted: Option<&'a dyn Fn(TaskId) -> bool>,
    /// Keep each measure's time, for [`crate::Profile::timeline`].
    pub timeline: bool,
}

impl Settings<'_> {
    #[inline]
    pub(super) fn wants_stack_of(&self, measure: &Measure<'_>) -> bool {
        let Some(wanted) = self.wanted else { return true };
        if let (Some(window), Some(time)) = (&self.window, measure.time)
            && !window.contains(&time)
        {
            return false;
        }
        match measure.owner {
            Owner::Task(task) => wanted(task),
            _ => true,
        }
    }
}
