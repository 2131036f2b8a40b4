//! A count with the times that say how much of it was really counted.

use proftally_capture::Multiplexing;

/// What one thread or group counted of one event.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Count {
    pub(crate) value: u64,
    /// Nanoseconds that the event was enabled, and really counting. Both are 0 if unknown.
    pub(crate) enabled: u64,
    pub(crate) running: u64,
    /// The value scaled to the enabled time.
    scaled: u64,
    /// It is whole, or a sum of whole counts that were each scaled by their own times.
    is_scaled: bool,
    /// Some of it is a sum of sample periods.
    pub(crate) is_sampled: bool,
    /// The recorder could only estimate some of it.
    pub(crate) is_rough: bool,
}

impl Count {
    pub(crate) fn read(value: u64, enabled: u64, running: u64) -> Self {
        Self { value, enabled, running, scaled: value, ..Self::default() }
    }

    pub(crate) fn sampled(period: u64) -> Self {
        Self { is_sampled: true, ..Self::read(period, 0, 0) }
    }

    pub(crate) fn add(&mut self, more: Self) {
        self.value = self.value.saturating_add(more.value);
        self.enabled = self.enabled.saturating_add(more.enabled);
        self.running = self.running.saturating_add(more.running);
        self.scaled = self.scaled.saturating_add(more.scaled);
        self.is_scaled |= more.is_scaled;
        self.is_sampled |= more.is_sampled;
        self.is_rough |= more.is_rough;
    }

    /// The part of it that `share` gives of each number.
    pub(crate) fn share(self, share: impl Fn(u64) -> u64) -> Self {
        let [value, enabled, running, scaled] =
            [self.value, self.enabled, self.running, self.scaled].map(share);
        Self { value, enabled, running, scaled, ..self }
    }

    /// Scales one thread's whole count. Groups add up scaled counts, as their threads' rates differ.
    pub(crate) fn scale(mut self) -> Self {
        if !self.is_scaled && 0 < self.running && self.running < self.enabled {
            let running = u128::from(self.running);
            let scaled =
                (u128::from(self.value) * u128::from(self.enabled) + running / 2) / running;
            self.scaled = scaled.try_into().unwrap_or(u64::MAX);
        }
        Self { is_scaled: true, ..self }
    }

    /// Scales a sum of sample periods, of an event that had a hardware counter for a part of the time.
    pub(crate) fn scale_samples(self, multiplexing: Multiplexing) -> Self {
        Self { scaled: multiplexing.scale(self.value), ..self }
    }

    /// `None` for an event that never got its turn on a counter.
    pub(crate) fn scaled(self) -> Option<u64> {
        (self.running > 0 || self.enabled == 0).then_some(self.scaled)
    }

    pub(crate) fn is_saturated(self) -> bool {
        [self.value, self.enabled, self.running, self.scaled].contains(&u64::MAX)
    }

    pub(crate) fn is_estimate(self) -> bool {
        self.is_sampled || self.is_rough || self.scaled() != Some(self.value)
    }

    /// The enabled and running times, where the capture has them.
    pub(crate) fn times(self) -> Option<(u64, u64)> {
        (self.enabled > 0).then_some((self.enabled, self.running))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_adds_up_its_threads_scaled_counts() {
        let mut group = Count::read(100, 1000, 250).scale();
        group.add(Count::read(10, 1000, 1000).scale());
        assert_eq!((group.value, group.scaled(), group.is_estimate()), (110, Some(410), true));
    }

    #[test]
    fn an_event_that_never_ran_is_not_zero() {
        assert_eq!(Count::read(0, 1000, 0).scale().scaled(), None);
        assert_eq!(Count::read(0, 1000, 1000).scale().scaled(), Some(0));
    }

    #[test]
    fn huge_counts_do_not_wrap() {
        let mut count = Count::read(u64::MAX / 2, u64::MAX, 1).scale();
        count.add(count);
        assert!(count.is_saturated());
    }
}
