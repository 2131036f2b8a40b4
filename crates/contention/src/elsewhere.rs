//! How long threads were blocked outside the waits of a report, so that a report with little in it
//! is never taken for an all-clear.

use std::cmp::Reverse;

use proftally_capture::LockKind;
use proftally_profile::{Profile, Selection};
use proftally_table::{Content, Summary};

const UNKNOWN: &str = "time blocked outside these waits is not known; `hitprof --wall` shows all \
                       that threads wait for";
const NONE: &str = "no thread was found blocked outside these waits; `hitprof --wall` shows where \
                    the time went";

/// A line for people.
pub(crate) fn describe(profile: &Profile) -> String {
    measured(profile).unwrap_or(UNKNOWN.to_owned())
}

/// The same, if the recorder measured it.
pub(crate) fn measured(profile: &Profile) -> Option<String> {
    let blocked = profile.blocked_elsewhere()?;
    let mut parts = vec![
        (blocked.on_futexes, "on locks such as glibc's own (`contention --outside` shows them)"),
        (blocked.in_other_calls, "in sleeps, I/O and other calls (`hitprof --wall` shows them)"),
        (blocked.unidentified, "in sleeps that were not identified (they may be waits for locks)"),
    ];
    // A part under a hundredth of another is within that one's error.
    let largest = parts.iter().map(|&(time, _)| time).max().unwrap_or(0);
    parts.retain(|&(time, _)| time > largest / 100);
    if parts.is_empty() {
        return Some(NONE.to_owned());
    }
    parts.sort_by_key(|&(time, _)| Reverse(time));
    let describe = |(time, what)| format!("about {} {what}", Content::Nanoseconds.show(time));
    let parts: Vec<String> = parts.into_iter().map(describe).collect();
    Some(format!("outside these waits, threads were blocked for {}", parts.join(", and ")))
}

/// A line about the waits that are not counted as blocked only because their purpose is unknown.
pub(crate) fn bare_futexes(waits: &Selection<'_>) -> Option<String> {
    let is_bare = |kind: &str| kind == LockKind::Futex.name();
    let time = waits.filter(|entry| entry.text("kind").is_some_and(|it| is_bare(it))).weight();
    (time > 0).then(|| {
        let time = Content::Nanoseconds.show(time);
        format!("{time} on futexes of unknown purpose is not counted as blocked, but may be")
    })
}

pub(crate) fn summarize(profile: &Profile, summary: &mut Summary) {
    let blocked = profile.blocked_elsewhere();
    let all = blocked
        .map(|it| it.on_futexes.saturating_add(it.in_other_calls).saturating_add(it.unidentified));
    summary.set("unseen_blocked_ns", all);
    summary.set("unseen_futex_ns", blocked.map(|it| it.on_futexes));
}
