//! Sorts the lengths of waits into buckets, from which percentiles are read.
//!
//! The preload library compiles this file too, so it uses nothing but `core`.

/// The waits that agree in their six highest bits: exact below 64 ns, then 32 to a doubling.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct WaitBucket(u16);

impl WaitBucket {
    /// The bucket of a wait of this length.
    #[inline]
    pub fn of(nanoseconds: u64) -> Self {
        let shift = nanoseconds.max(32).ilog2() - 5;
        Self(shift as u16 * 32 + (nanoseconds >> shift) as u16)
    }

    /// Counts up from 0, with the lengths.
    #[inline]
    pub fn number(self) -> u16 {
        self.0
    }

    /// Its shortest wait.
    #[inline]
    pub fn shortest(self) -> u64 {
        u64::from(self.0 - self.shift() * 32) << self.shift()
    }

    /// Its longest wait.
    #[inline]
    pub fn longest(self) -> u64 {
        self.shortest() | ((1 << self.shift()) - 1)
    }

    /// How many low bits of a length make no difference.
    #[inline]
    fn shift(self) -> u16 {
        (self.0 / 32).saturating_sub(1)
    }
}

#[cfg(test)]
mod tests {
    use super::WaitBucket;

    #[test]
    fn wait_buckets_are_a_32nd_of_a_doubling_and_cover_every_length_once() {
        let numbers = [0, 31, 32, 63, 64, 65, 66].map(|length| WaitBucket::of(length).number());
        assert_eq!(numbers, [0, 31, 32, 63, 64, 64, 65]);
        assert_eq!(WaitBucket::of(1 << 20).longest(), (1 << 20) + (1 << 15) - 1);
        let mut bucket = WaitBucket::of(0);
        while let Some(length) = bucket.longest().checked_add(1) {
            assert_eq!(WaitBucket::of(length - 1), bucket);
            let next = WaitBucket::of(length);
            assert_eq!((next.number(), next.shortest()), (bucket.number() + 1, length));
            bucket = next;
        }
        assert_eq!(bucket.number(), 58 * 32 + 63);
    }
}
