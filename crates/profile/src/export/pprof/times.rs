//! The times that a profile.proto holds.

use crate::Profile;

/// A profile's start time, its duration, and the bounds of its time steps, as they are written.
pub(super) struct Times {
    pub(super) start: Option<u64>,
    pub(super) duration: Option<u64>,
    /// By the position of the step. All are `None` unless the profile was put in steps.
    pub(super) steps: Vec<Option<[u64; 2]>>,
}

impl Times {
    pub(super) fn new(profile: &Profile) -> Self {
        let span = profile.span();
        let start = profile.wall_start.map(|wall| wall.saturating_add(span.start));
        if profile.grid.row_width.is_none() {
            let steps = vec![None; profile.steps.len()];
            return Self { start, duration: profile.elapsed(), steps };
        }
        let written = |time: u64| {
            let since_start = time.min(span.end).saturating_sub(span.start);
            since_start.saturating_add(start.unwrap_or(0))
        };
        let bounds = |step: &std::ops::Range<u64>| [step.start, step.end].map(written);
        let steps = profile.steps.iter().map(|step| step.as_ref().map(bounds)).collect();
        Self { start, duration: Some(span.end - span.start), steps }
    }
}
