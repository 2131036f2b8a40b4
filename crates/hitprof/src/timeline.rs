//! A sample as `--timeline` shows it.

use proftally_cli::profiled::{Moment, TraceEvent};
use proftally_profile::{Profile, UNKNOWN};
use proftally_table::Cell;

/// A sample is an instant, named after its innermost function.
pub(crate) fn describe(profile: &Profile, sample: Moment<'_>) -> Option<TraceEvent> {
    // Wall-clock time is no span either, since a measure can be the sum of many short sleeps.
    let mut arguments = Vec::new();
    if let Some(state) = sample.entry.state() {
        arguments.extend([("state", state.name().into()), ("weight", sample.weight.into())]);
        for key in ["syscall", "resource"] {
            arguments.extend(sample.entry.text(key).map(|text| (key, Cell::from(&**text))));
        }
    }
    Some(TraceEvent {
        name: sample.functions().next().unwrap_or(UNKNOWN).to_owned(),
        category: profile.series()[sample.entry.series()].name.clone(),
        duration: None,
        arguments,
    })
}
