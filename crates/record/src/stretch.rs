//! The time that a reading of sums covers.

use std::ops::Range;

/// The nanoseconds between the reading at `previous` and one that was `due`, and was taken at
/// `actual`. One that is only a little late counts as punctual, so that nothing of a busy time
/// step is put into an idle one after it.
pub fn stretch_until(previous: u64, due: Option<u64>, actual: u64) -> Range<u64> {
    match due {
        Some(due) if previous < due && due <= actual && actual - due < (due - previous) / 2 => {
            previous..due
        }
        _ => previous..actual.max(previous),
    }
}
