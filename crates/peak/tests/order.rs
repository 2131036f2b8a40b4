//! The accounts against a copy of the heap that is taken at every peak.

use proftally_peak::{Account, Change, Heap};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const SIZES: [u64; 3] = [8, 24, 100];

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn changes_may_reach_their_accounts_in_any_order(
        events in prop::collection::vec((0..SIZES.len(), any::<bool>(), any::<u8>()), 0..60),
    ) {
        let bytes = |blocks: [u64; 3]| blocks.iter().zip(SIZES).map(|(n, size)| n * size).sum::<u64>();
        let (mut heap, mut pending) = (Heap::default(), Vec::new());
        let (mut live, mut at_peak) = ([0; 3], [0; 3]);
        for (index, frees, arrival) in events {
            let change = if frees && live[index] > 0 { Change::Free } else { Change::Allocate };
            live[index] = if change == Change::Free { live[index] - 1 } else { live[index] + 1 };
            if bytes(live) > bytes(at_peak) {
                at_peak = live;
            }
            pending.push((arrival, index, change, heap.apply(change, SIZES[index])));
        }
        pending.sort_by_key(|&(arrival, ..)| arrival);
        let mut accounts = [Account::default(); 3];
        for (_, index, change, position) in pending {
            accounts[index].apply(change, position);
        }
        prop_assert_eq!(heap.peak_bytes, bytes(at_peak).into());
        prop_assert_eq!(accounts.map(|account| account.live), live);
        prop_assert_eq!(accounts.map(|account| account.live_at(heap.peak_bytes)), at_peak);
    }
}
