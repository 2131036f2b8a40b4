//! A sample as `--timeline` shows it.

use proftally_cli::profiled::{Moment, TraceEvent};
use proftally_profile::{Profile, UNKNOWN};

/// A sample is an instant, named after its innermost function.
pub(crate) fn describe(profile: &Profile, sample: Moment<'_>) -> Option<TraceEvent> {
    Some(TraceEvent {
        name: sample.functions().next().unwrap_or(UNKNOWN).to_owned(),
        category: profile.series()[sample.entry.series()].name.clone(),
        duration: None,
        arguments: Vec::new(),
    })
}
