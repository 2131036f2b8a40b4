//! Finds when each of some sleeps was woken, from the sum of their waits for a CPU.
//!
//! On a busy machine most wake-ups get a CPU at once, and a few wait far longer than they slept.
//! So the sum is taken off the longest sleeps, until they are level. Taking it in proportion would
//! leave a short sleep with a long wait looking like a long sleep, which is one of another place.

use super::sleeps::Sleep;

/// Each sleep comes with the most that it can have waited, and leaves with its part of `runnable`.
/// Returns the sum of those parts.
pub(super) fn share_waits(sleeps: &mut [Sleep], runnable: u64) -> u64 {
    let length = |sleep: &Sleep| sleep.during.end - sleep.during.start;
    let wait = |sleep: &Sleep, level: u64| length(sleep).saturating_sub(level).min(sleep.runnable);
    let (mut low, mut high) = (0, sleeps.iter().map(length).max().unwrap_or(0));
    while low < high {
        let level = low.midpoint(high);
        if sleeps.iter().map(|sleep| wait(sleep, level)).sum::<u64>() > runnable {
            low = level + 1;
        } else {
            high = level;
        }
    }
    for sleep in &mut *sleeps {
        sleep.runnable = wait(sleep, high);
    }
    sleeps.iter().map(|sleep| sleep.runnable).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each sleep is its length, and how long after its start it was last seen blocked.
    fn waits(sleeps: &[(u64, u64)], runnable: u64) -> Vec<u64> {
        let sleep = |&(length, seen): &(u64, u64)| Sleep {
            during: 0..length,
            runnable: length - seen,
            run_length: 0,
            site: None,
        };
        let mut sleeps: Vec<Sleep> = sleeps.iter().map(sleep).collect();
        share_waits(&mut sleeps, runnable);
        sleeps.iter().map(|sleep| sleep.runnable).collect()
    }

    #[test]
    fn equal_sleeps_come_out_equal_whatever_they_waited() {
        assert_eq!(waits(&[(100, 0), (9100, 0), (105, 0), (600, 0)], 9505), [0, 9000, 5, 500]);
    }

    #[test]
    fn no_wait_begins_before_the_thread_was_last_seen_blocked() {
        assert_eq!(waits(&[(9000, 8900), (600, 0)], 500), [100, 400]);
        assert_eq!(waits(&[(9000, 8900)], 500), [100]);
    }
}
