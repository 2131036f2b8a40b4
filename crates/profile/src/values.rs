//! The numbers that add up in a row.

use proftally_capture::Metric;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Values {
    pub(crate) count: u64,
    pub(crate) weight: u64,
    /// Only those that are not 0, so that plain samples take no room for them.
    metrics: Box<[(Metric, u64)]>,
}

impl Values {
    #[inline]
    pub(crate) fn add(&mut self, count: u64, weight: u64, metrics: &[(Metric, u64)]) {
        self.count = self.count.saturating_add(count);
        self.weight = self.weight.saturating_add(weight);
        for &(metric, value) in metrics.iter().filter(|(_, value)| *value > 0) {
            match self.metrics.iter_mut().find(|(known, _)| *known == metric) {
                Some((_, total)) => *total = combine(metric, *total, value),
                None => self.metrics = [&self.metrics[..], &[(metric, value)]].concat().into(),
            }
        }
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.add(other.count, other.weight, &other.metrics);
    }

    pub(crate) fn metric(&self, metric: Metric) -> u64 {
        self.metrics.iter().find(|(known, _)| *known == metric).map_or(0, |&(_, value)| value)
    }

    pub(crate) fn is_saturated(&self) -> bool {
        let metrics = self.metrics.iter().map(|&(_, value)| value);
        metrics.chain([self.count, self.weight]).any(|value| value == u64::MAX)
    }
}

pub(crate) fn combine(metric: Metric, a: u64, b: u64) -> u64 {
    if metric == Metric::LongestWait { a.max(b) } else { a.saturating_add(b) }
}

/// Numbers a duration's bucket: exact below 64 ns, then 32 buckets to a doubling.
pub(crate) fn wait_bucket(nanoseconds: u64) -> u16 {
    let shift = nanoseconds.max(32).ilog2() - 5;
    (shift as u16) * 32 + (nanoseconds >> shift) as u16
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wait_buckets_are_a_32nd_of_a_doubling() {
        assert_eq!([0, 31, 32, 63, 64, 65, 66].map(wait_bucket), [0, 31, 32, 63, 64, 64, 65]);
        assert_eq!(wait_bucket(1 << 21) - wait_bucket(1 << 20), 32);
        assert_eq!(wait_bucket((1 << 20) + (1 << 15) - 1), wait_bucket(1 << 20));
        assert_eq!(wait_bucket(u64::MAX), 58 * 32 + 63);
    }
}
