//! Follows one process's heap, to tell what each account held at the peak and at the end.

use proftally_peak::{Change, Heap};

use crate::Metric;

/// The metrics that a [`Ledger`] knows.
pub(crate) const METRICS: [Metric; 4] =
    [Metric::PeakBytes, Metric::LiveObjects, Metric::LiveBytes, Metric::Temporary];

/// What so many blocks of one size add to the live heap.
pub(crate) fn live_metrics(blocks: u64, size: u64) -> [(Metric, u64); 2] {
    [(Metric::LiveObjects, blocks), (Metric::LiveBytes, blocks.saturating_mul(size))]
}

/// One heap. An account holds the blocks that share a size and whatever else the caller keys by.
#[derive(Debug, Default)]
pub(crate) struct Ledger {
    accounts: Vec<Account>,
    heap: Heap,
    /// The block that the latest event allocated.
    newest: Option<u64>,
}

#[derive(Debug, Default)]
struct Account {
    size: u64,
    blocks: proftally_peak::Account,
    temporary: u64,
}

impl Ledger {
    /// Opens an account for blocks of `size` bytes. Accounts count up from 0.
    pub(crate) fn open(&mut self, size: u64) -> usize {
        self.accounts.push(Account { size, ..Account::default() });
        self.accounts.len() - 1
    }

    /// Records an allocation. `block` is its address, or the nearest thing that the capture has.
    #[inline]
    pub(crate) fn allocate(&mut self, account: usize, block: u64) {
        let account = &mut self.accounts[account];
        account.blocks.apply(Change::Allocate, self.heap.apply(Change::Allocate, account.size));
        self.newest = Some(block);
    }

    /// Records a free. Returns `false`, and records nothing, if the account holds no block.
    #[inline]
    pub(crate) fn free(&mut self, account: usize, block: u64) -> bool {
        let is_temporary = self.newest.take() == Some(block);
        let account = &mut self.accounts[account];
        if account.blocks.live == 0 {
            return false;
        }
        account.temporary += u64::from(is_temporary);
        account.blocks.apply(Change::Free, self.heap.apply(Change::Free, account.size));
        true
    }

    /// How many blocks an account holds.
    pub(crate) fn live(&self, account: usize) -> u64 {
        self.accounts[account].blocks.live
    }

    /// Those of [`Self::metrics`] that no time step has a part of.
    pub(crate) fn metrics_of_whole_run(&self, account: usize) -> [(Metric, u64); 2] {
        let [peak, _, _, temporary] = self.metrics(account);
        [peak, temporary]
    }

    /// The values of [`METRICS`] for an account, as things stand.
    pub(crate) fn metrics(&self, account: usize) -> [(Metric, u64); 4] {
        let account = &self.accounts[account];
        let at_peak = account.blocks.live_at(self.heap.peak_bytes);
        [
            (Metric::PeakBytes, at_peak.saturating_mul(account.size)),
            (Metric::LiveObjects, account.blocks.live),
            (Metric::LiveBytes, account.blocks.live.saturating_mul(account.size)),
            (Metric::Temporary, account.temporary),
        ]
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
