//! Events that take turns on the processor's counters.

use super::Series;

/// How long an event was enabled, and for how much of that time it had a hardware counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Multiplexing {
    /// Nanoseconds that the event was enabled.
    pub enabled: u64,
    /// Nanoseconds that it was really counting.
    pub running: u64,
}

impl Multiplexing {
    /// `None` if the event ran for all but 2% of the time. Counters are read one after another, so
    /// their times differ a little even when none is shared.
    pub fn new(enabled: u64, running: u64) -> Option<Self> {
        (running < enabled - enabled / 50).then_some(Self { enabled, running })
    }

    /// Estimates what `weight` would be had the event run all the time.
    pub fn scale(self, weight: u64) -> u64 {
        if self.running == 0 {
            return weight;
        }
        let (enabled, running) = (u128::from(self.enabled), u128::from(self.running));
        u64::try_from((u128::from(weight) * enabled + running / 2) / running).unwrap_or(u64::MAX)
    }

    /// What a user should know about those of `all` that were multiplexed.
    #[doc(hidden)]
    pub fn warnings(all: &[Series]) -> Vec<String> {
        let mut warnings = Vec::new();
        let mut shares = Vec::new();
        for series in all {
            let Some(Self { enabled, running }) = series.multiplexing else { continue };
            if running == 0 {
                warnings.push(format!("{} never got a hardware counter", series.name));
            } else {
                let percent = 100.0 * running as f64 / enabled as f64;
                shares.push(format!("{} {percent:.0}%", series.name));
            }
        }
        if !shares.is_empty() {
            warnings.push(format!(
                "these events had a hardware counter for only a part of the time, so their \
                 weights are scaled up and their hits are not: {}",
                shares.join(", ")
            ));
        }
        warnings
    }
}
