//! What kinds of waits there are, and how they rank.

use std::cmp::Reverse;

use proftally_capture::Metric;
use proftally_profile::{
    Entry, Group, Grouper, Grouping, Profile, Selection, Standout, Thread, UNKNOWN,
};

pub(crate) fn is_blocking(entry: Entry<'_>) -> bool {
    entry.is_blocking()
}

/// Takes out the waits for work, which are long whenever there is none.
pub(crate) fn drop_idle<'a>(_: &'a Profile, standouts: &mut Vec<(&'a Standout, Entry<'a>)>) {
    standouts.retain(|&(_, entry)| is_blocking(entry));
}

/// The nanoseconds spent blocked on locks.
pub(crate) fn blocked(selection: &Selection<'_>) -> u64 {
    selection.entries().filter(|&entry| is_blocking(entry)).map(Entry::weight).sum()
}

/// The same, unless a wait does not say what kind it is.
pub(crate) fn blocked_if_known(selection: &Selection<'_>) -> Option<u64> {
    selection.entries().all(|entry| entry.text("kind").is_some()).then(|| blocked(selection))
}

/// Whether it is a wait, finished or not, rather than only a hold.
pub(crate) fn is_wait(entry: Entry<'_>) -> bool {
    entry.count() > 0 || entry.weight() > 0 || entry.metric(Metric::OpenWaits) > 0
}

pub(crate) fn has_label(profile: &Profile, key: &str) -> bool {
    profile.entries().any(|entry| entry.text(key).is_some())
}

pub(crate) fn has_threads(profile: &Profile) -> bool {
    profile.entries().any(|entry| entry.thread().name.is_some() || entry.thread().tid.is_some())
}

/// The groups by blocked time, then by all waiting, then by hold time.
pub(crate) fn ranked<'a>(
    profile: &'a Profile,
    selection: &Selection<'a>,
    grouping: Grouping<'a>,
) -> Vec<Group<'a>> {
    let mut groups = Grouper::new(profile, grouping).group(selection);
    groups.sort_by_cached_key(|group| {
        let own = &group.own;
        Reverse((blocked(own), own.weight(), own.metric(Metric::HoldTime)))
    });
    groups
}

/// Such as `worker (4711)`.
pub(crate) fn thread_name(thread: &Thread) -> String {
    match (&thread.name, thread.tid) {
        (Some(name), Some(tid)) => format!("{name} ({tid})"),
        (Some(name), None) => name.to_string(),
        (None, tid) => tid.map_or(UNKNOWN.to_owned(), |tid| tid.to_string()),
    }
}

/// Such as `mutex queue_lock`.
pub(crate) fn object_name(entry: Entry<'_>) -> String {
    let parts: Vec<&str> =
        ["kind", "object"].iter().filter_map(|key| Some(&**entry.text(key)?)).collect();
    if parts.is_empty() { UNKNOWN.to_owned() } else { parts.join(" ") }
}
