//! Decides whether a process that was attached to is stuck, so that its report need not wait.

use std::collections::BTreeMap;
use std::time::Duration;

use proftally_capture::Metric;
use proftally_profile::{Entry, Profile};

use crate::open_waits;
use crate::waits::is_blocking;

/// A wait that has lasted this long since we attached is stuck even without a cycle. That leaves
/// time to write the report within a second.
pub(crate) const PATIENCE: Duration = Duration::from_millis(600);

/// Why the recording should end now, if it should.
pub(crate) fn reason(profile: &Profile) -> Option<String> {
    let elapsed = profile.elapsed()?;
    let is_unmoved = |time: u64| elapsed >= PATIENCE.as_nanos() as u64 && time >= elapsed / 4 * 3;
    let unmoved = profile.entries().filter(|it| is_unmoved(it.metric(Metric::OpenTime)));
    let finding = if open_waits::has_cycle(profile) {
        "the process is deadlocked"
    } else if !open_waits::deadlocks(profile).is_empty() {
        "a lock is held by a thread that has ended"
    } else if unmoved.clone().any(is_blocking) {
        "a thread has been waiting for a lock since we attached"
    } else if has_a_process_at_a_standstill(unmoved) {
        "every thread has been waiting for another since we attached"
    } else {
        return None;
    };
    Some(format!("{finding}, so the recording ends here; --duration watches for longer"))
}

/// Whether all threads of a process are in waits that only another of them could end.
fn has_a_process_at_a_standstill<'a>(waits: impl Iterator<Item = Entry<'a>>) -> bool {
    let mut waiting = BTreeMap::new();
    waits.filter(|&entry| !open_waits::has_timeout(entry)).any(|entry| {
        let Some(threads) = entry.number("process_threads") else { return false };
        let count = waiting.entry(entry.thread().process_identity()).or_insert(0);
        *count += 1;
        *count == threads
    })
}
