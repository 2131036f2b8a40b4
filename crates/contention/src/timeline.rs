//! A wait as `--timeline` shows it.

use proftally_capture::Metric;
use proftally_cli::profiled::{Moment, TraceEvent};
use proftally_profile::Profile;

/// A wait is a span, and a hold is left out.
pub(crate) fn describe(_: &Profile, wait: Moment<'_>) -> Option<TraceEvent> {
    let entry = wait.entry;
    // An open wait shares its entry with any of no length, but is its thread's last.
    let is_open = entry.metric(Metric::OpenWaits) > 0 && wait.is_last_of_thread;
    if !is_open && entry.count() == 0 {
        return None;
    }
    let kind = entry.text("kind").map_or("wait", |kind| kind);
    Some(TraceEvent {
        name: match entry.text("object") {
            Some(object) => format!("{kind} {object}"),
            None => kind.to_owned(),
        },
        category: kind.to_owned(),
        duration: Some(if is_open { entry.metric(Metric::OpenTime) } else { wait.weight }),
        arguments: vec![("holder", entry.text("holder").cloned().into()), ("open", is_open.into())],
    })
}
