//! Names a recording after its content, so that merge order cannot change the name.

use std::hash::Hasher;
use std::sync::Arc;

use proftally_capture::Outcome;
use siphasher::sip::SipHasher13;

use crate::values::Values;

/// Saved profiles hold this name, so its bytes and its hash function must never change.
pub(super) fn of_recording(outcome: &Outcome, total: &Values) -> Arc<str> {
    if let [name] = &outcome.periods_of[..] {
        return name.as_str().into();
    }
    let mut hasher = SipHasher13::new();
    for time in [outcome.clock_start, outcome.wall_start, outcome.elapsed] {
        hasher.write(&u64::from(time.is_some()).to_le_bytes());
        if let Some(time) = time {
            hasher.write(&time.to_le_bytes());
        }
    }
    hasher.write(&total.count.to_le_bytes());
    hasher.write(&total.weight.to_le_bytes());
    format!("{:016x}", hasher.finish()).into()
}

/// A process whose pid was used before has an origin of its own, which keeps the two apart.
pub(super) fn of_process(recording: &Arc<str>, generation: u32) -> Arc<str> {
    if generation == 0 { Arc::clone(recording) } else { format!("{recording}.{generation}").into() }
}
