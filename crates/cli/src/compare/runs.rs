//! One quantity over several runs.

/// The values, in order.
pub(super) struct Runs(Vec<i128>);

impl FromIterator<i128> for Runs {
    fn from_iter<I: IntoIterator<Item = i128>>(values: I) -> Self {
        let mut values: Vec<i128> = values.into_iter().collect();
        values.sort_unstable();
        Self(values)
    }
}

impl Runs {
    pub(super) fn median(&self) -> i128 {
        middle(&self.0).map_or(0, |(low, high)| (low + high) / 2)
    }

    /// The largest value less the smallest.
    pub(super) fn spread(&self) -> i128 {
        self.0.last().zip(self.0.first()).map_or(0, |(largest, smallest)| largest - smallest)
    }
}

/// The two middle items of a sorted list, which are one item if its length is odd.
pub(crate) fn middle<T>(sorted: &[T]) -> Option<(&T, &T)> {
    Some((sorted.get(sorted.len().checked_sub(1)? / 2)?, &sorted[sorted.len() / 2]))
}
