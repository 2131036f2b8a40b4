//! What a pipeline keeps.

use std::ops::Range;

use proftally_capture::{Measure, Owner, TaskId};
use proftally_track::{Folding, Interval};

use crate::values::is_live_heap;
use crate::{Resolution, Search};

/// Takes a pid, and a name or a path.
type NoteFile<'a> = &'a dyn Fn(i32, &[u8]);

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
    /// Keep what [`crate::Profile::in_steps`] needs for such steps, in place of `resolution`.
    pub interval: Option<Interval>,
    /// Keep the halves of those steps apart too.
    pub halves_steps: bool,
    /// Nanoseconds to add to every time, so that captures with different starts line up.
    pub offset: u64,
    /// Gives the `window` of a recording, once its start on the monotonic clock is known.
    pub window_at: Option<&'a dyn Fn(u64) -> Option<Range<u64>>>,
    /// Keep these nanoseconds since the capture's start apart, for [`crate::Profile::within`].
    pub window: Option<Range<u64>>,
    /// Keep the measures of each CPU apart.
    pub by_cpu: bool,
    /// The tasks whose stacks are worth locating. If set, stacks outside the window are not.
    pub wanted: Option<&'a dyn Fn(TaskId) -> bool>,
    /// Is told of each program that a process runs, and of each file that it maps.
    pub note_file: Option<NoteFile<'a>>,
    /// Keep each measure's time, for [`crate::Profile::timeline`].
    pub timeline: bool,
    /// Look for stalls, for [`crate::Profile::standouts`].
    pub standouts: bool,
    /// Add up the threads that have ended, once there are many.
    pub folding: Option<Folding>,
}

impl Settings<'_> {
    #[inline]
    pub(super) fn wants_stack_of(&self, measure: &Measure<'_>) -> bool {
        let Some(wanted) = self.wanted else { return true };
        // A stretch can reach into the window, and a block can stay live in it.
        let is_passing = measure.duration.is_none()
            && measure.withdrawn.is_empty()
            && measure.metrics.iter().all(|(metric, _)| !is_live_heap(*metric));
        if let (Some(window), Some(time)) = (&self.window, measure.time)
            && !window.contains(&time.saturating_add(self.offset))
            && is_passing
        {
            return false;
        }
        match measure.owner {
            Owner::Task(task) => wanted(task),
            _ => true,
        }
    }
}
