//! The numbers that add up in a row.

use proftally_capture::Metric;

/// The metrics that hold at one moment, and so do not add up over the periods of a recording.
pub(crate) const LEVELS: [Metric; 7] = [
    Metric::PeakBytes,
    Metric::LiveObjects,
    Metric::LiveBytes,
    Metric::ExitedObjects,
    Metric::ExitedBytes,
    Metric::OpenWaits,
    Metric::OpenTime,
];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Values {
    pub(crate) count: u64,
    pub(crate) weight: u64,
    /// Only those that were ever given, so that plain samples take no room for them.
    metrics: Box<[Net]>,
}

/// What a metric gained less what it lost. A time step can lose what an earlier one gained.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Net {
    metric: Metric,
    is_negative: bool,
    magnitude: u64,
}

impl Net {
    fn new(metric: Metric, value: i128) -> Self {
        let magnitude = u64::try_from(value.unsigned_abs()).unwrap_or(u64::MAX);
        Self { metric, is_negative: value < 0, magnitude }
    }

    fn value(self) -> i128 {
        if self.is_negative { -i128::from(self.magnitude) } else { i128::from(self.magnitude) }
    }

    fn is_saturated(self) -> bool {
        self.magnitude == u64::MAX
    }
}

impl Values {
    #[inline]
    pub(crate) fn add(&mut self, count: u64, weight: u64, metrics: &[(Metric, u64)]) {
        self.count = self.count.saturating_add(count);
        self.weight = self.weight.saturating_add(weight);
        for &(metric, value) in metrics {
            self.change(metric, value.into());
        }
    }

    pub(crate) fn withdraw(&mut self, metrics: &[(Metric, u64)]) {
        for &(metric, value) in metrics {
            self.change(metric, -i128::from(value));
        }
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.add(other.count, other.weight, &[]);
        for net in &other.metrics {
            self.change(net.metric, net.value());
        }
    }

    /// The metric, or 0 where more was withdrawn than added.
    pub(crate) fn metric(&self, metric: Metric) -> u64 {
        u64::try_from(self.net(metric)).unwrap_or(0)
    }

    pub(crate) fn net(&self, metric: Metric) -> i128 {
        self.metrics.iter().find(|net| net.metric == metric).map_or(0, |net| net.value())
    }

    /// Only what it adds to the live heap, if anything.
    pub(crate) fn live_heap(&self) -> Option<Self> {
        let is_kept = |net: &&Net| is_live_heap(net.metric) && net.magnitude > 0;
        let metrics: Box<[Net]> = self.metrics.iter().filter(is_kept).copied().collect();
        (!metrics.is_empty()).then_some(Self { count: 0, weight: 0, metrics })
    }

    /// Sets the [`LEVELS`] to 0. If it held nothing else, it then [was emptied](Self::was_emptied).
    pub(crate) fn drop_levels(&mut self) {
        for net in self.metrics.iter_mut().filter(|net| LEVELS.contains(&net.metric)) {
            *net = Net::new(net.metric, 0);
        }
    }

    pub(crate) fn is_saturated(&self) -> bool {
        self.count == u64::MAX
            || self.weight == u64::MAX
            || self.metrics.iter().any(|net| net.is_saturated())
    }

    /// Whether all that it held was withdrawn, as when an open wait has ended.
    pub(crate) fn was_emptied(&self) -> bool {
        self.count == 0
            && self.weight == 0
            && !self.metrics.is_empty()
            && self.metrics.iter().all(|net| net.magnitude == 0)
    }

    fn change(&mut self, metric: Metric, change: i128) {
        if change == 0 {
            return;
        }
        match self.metrics.iter_mut().find(|net| net.metric == metric) {
            Some(net) if net.is_saturated() => {}
            Some(net) => *net = Net::new(metric, combine(metric, net.value(), change)),
            None => self.metrics = [&self.metrics[..], &[Net::new(metric, change)]].concat().into(),
        }
    }
}

/// Whether a metric says what the heap holds, so that each time step has only its change.
pub(crate) fn is_live_heap(metric: Metric) -> bool {
    matches!(
        metric,
        Metric::LiveBytes | Metric::LiveObjects | Metric::ExitedBytes | Metric::ExitedObjects
    )
}

/// Every metric adds up, except the longest wait.
pub(crate) fn combine(metric: Metric, a: i128, b: i128) -> i128 {
    if metric == Metric::LongestWait { a.max(b) } else { a + b }
}
