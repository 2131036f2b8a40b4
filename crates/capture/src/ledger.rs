//! Follows one process's heap, to tell what each account held at the peak and at the end.

use crate::Metric;

/// The metrics that a [`Ledger`] knows.
pub(crate) const METRICS: [Metric; 4] =
    [Metric::PeakBytes, Metric::LiveObjects, Metric::LiveBytes, Metric::Temporary];

/// One heap. An account holds the blocks that share a size and whatever else the caller keys by.
#[derive(Debug, Default)]
pub(crate) struct Ledger {
    accounts: Vec<Account>,
    live_bytes: u128,
    peak_bytes: u128,
    /// Counts the peaks so far. An account notes its share of the latest when it next changes, so
    /// a new peak costs nothing.
    peaks: u64,
    /// The block that the latest event allocated.
    newest: Option<u64>,
}

#[derive(Debug, Default)]
struct Account {
    size: u64,
    live: u64,
    live_at_peak: u64,
    peak_noted: u64,
    temporary: u64,
}

impl Account {
    #[inline]
    fn live_at(&self, peak: u64) -> u64 {
        if self.peak_noted == peak { self.live_at_peak } else { self.live }
    }
}

impl Ledger {
    /// Opens an account for blocks of `size` bytes. Accounts count up from 0.
    pub(crate) fn open(&mut self, size: u64) -> usize {
        self.accounts.push(Account { size, ..Account::default() });
        self.accounts.len() - 1
    }

    /// Books an allocation. `block` is its address, or the nearest thing that the capture has.
    #[inline]
    pub(crate) fn allocate(&mut self, account: usize, block: u64) {
        let account = self.before_change(account);
        account.live += 1;
        self.live_bytes += u128::from(account.size);
        self.newest = Some(block);
        if self.live_bytes > self.peak_bytes {
            self.peak_bytes = self.live_bytes;
            self.peaks += 1;
        }
    }

    /// Books a free. Returns `false`, and books nothing, if the account holds no block.
    #[inline]
    pub(crate) fn free(&mut self, account: usize, block: u64) -> bool {
        let is_temporary = self.newest.take() == Some(block);
        let account = self.before_change(account);
        if account.live == 0 {
            return false;
        }
        account.live -= 1;
        account.temporary += u64::from(is_temporary);
        self.live_bytes -= u128::from(account.size);
        true
    }

    /// The values of [`METRICS`] for an account, as things stand.
    pub(crate) fn metrics(&self, account: usize) -> [(Metric, u64); 4] {
        let account = &self.accounts[account];
        [
            (Metric::PeakBytes, account.live_at(self.peaks).saturating_mul(account.size)),
            (Metric::LiveObjects, account.live),
            (Metric::LiveBytes, account.live.saturating_mul(account.size)),
            (Metric::Temporary, account.temporary),
        ]
    }

    #[inline]
    fn before_change(&mut self, account: usize) -> &mut Account {
        let account = &mut self.accounts[account];
        account.live_at_peak = account.live_at(self.peaks);
        account.peak_noted = self.peaks;
        account
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const SIZES: [u64; 4] = [0, 8, 24, 100];

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn equals_a_snapshot_at_every_peak(events in prop::collection::vec((0..4usize, any::<bool>()), 0..60)) {
            let mut ledger = Ledger::default();
            for size in SIZES {
                ledger.open(size);
            }
            let (mut live, mut at_peak, mut temporary) = ([0u64; 4], [0; 4], [0; 4]);
            let bytes = |blocks: [u64; 4]| blocks.iter().zip(SIZES).map(|(n, size)| n * size).sum::<u64>();
            for (index, &(account, allocates)) in events.iter().enumerate() {
                if allocates {
                    ledger.allocate(account, account as u64);
                    live[account] += 1;
                } else {
                    prop_assert_eq!(ledger.free(account, account as u64), live[account] > 0);
                    live[account] = live[account].saturating_sub(1);
                    temporary[account] += u64::from(events[..index].last() == Some(&(account, true)));
                }
                if bytes(live) > bytes(at_peak) {
                    at_peak = live;
                }
            }
            for (i, size) in SIZES.into_iter().enumerate() {
                let expected = [at_peak[i] * size, live[i], live[i] * size, temporary[i]];
                prop_assert_eq!(ledger.metrics(i).map(|(_, value)| value), expected);
            }
        }
    }
}
