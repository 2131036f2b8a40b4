//! The `+ PAIR` and `- PAIR` lines, which are nearly all of a file.

use std::mem;

use super::repeats::Repeats;
use super::short_lines::short_line;
use crate::ledger::Ledger;

/// Allocations for each pair, and the heap that they make.
pub(super) struct Blocks {
    counts: Vec<u64>,
    /// The pairs whose count is not 0.
    counted: Vec<usize>,
    /// What `counts` still lacks. A ledger needs each line in its turn, so with one this is empty.
    repeats: Repeats,
    ledger: Option<Ledger>,
    /// Only where the heap is followed over time.
    frees: Option<Frees>,
}

/// Frees for each pair.
#[derive(Default)]
struct Frees {
    counts: Vec<u64>,
    /// The pairs whose count is not 0.
    counted: Vec<usize>,
}

/// What happened to one pair since it was last sent.
pub(super) struct Change {
    pub(super) pair: usize,
    pub(super) allocated: u64,
    /// The net change of its live blocks, where the heap is followed over time, and else 0.
    pub(super) live: i64,
}

impl Blocks {
    pub(super) fn new(follows_frees: bool, over_time: bool) -> Self {
        Self {
            counts: Vec::new(),
            counted: Vec::new(),
            repeats: Repeats::new(),
            ledger: follows_frees.then(Ledger::default),
            frees: over_time.then(Frees::default),
        }
    }

    pub(super) fn add_pair(&mut self, size: u64) {
        self.counts.push(0);
        if let Some(ledger) = &mut self.ledger {
            ledger.open(size);
        }
        if let Some(frees) = &mut self.frees {
            frees.counts.push(0);
        }
    }

    /// Books the short, well-formed lines at the start of `window` and returns their length.
    #[inline(never)]
    pub(super) fn book_lines(&mut self, window: &[u8]) -> usize {
        let mut rest = window;
        if self.ledger.is_none() {
            rest = &rest[self.repeats.count_lines(window, &mut self.counts, &mut self.counted)..];
        }
        while let Some(&bytes) = rest.first_chunk()
            && let Some((pair, length)) = short_line(bytes)
            && self.book(bytes[0], pair).is_some()
        {
            rest = &rest[length..];
        }
        window.len() - rest.len()
    }

    /// Books one `+` or `-`. Returns `None` for an unknown pair, or a free with no block to free.
    #[inline(always)]
    pub(super) fn book(&mut self, sign: u8, pair: usize) -> Option<()> {
        let allocates = sign == b'+';
        let count = self.counts.get_mut(pair)?;
        // No branch on the sign: the processor cannot guess it.
        *count += u64::from(allocates);
        if (*count == 1) & allocates {
            self.counted.push(pair);
        }
        match &mut self.ledger {
            Some(ledger) if allocates => ledger.allocate(pair, pair as u64),
            Some(ledger) => {
                ledger.free(pair, pair as u64).then_some(())?;
                if let Some(frees) = &mut self.frees {
                    frees.counts[pair] += 1;
                    if frees.counts[pair] == 1 {
                        frees.counted.push(pair);
                    }
                }
            }
            None => {}
        }
        Some(())
    }

    /// The changes since the last call.
    pub(super) fn take_changes(&mut self) -> impl Iterator<Item = Change> {
        self.repeats.settle(&mut self.counts);
        if let Some(frees) = &mut self.frees {
            self.counted.extend(frees.counted.drain(..).filter(|&pair| self.counts[pair] == 0));
        }
        self.counted.drain(..).map(|pair| {
            let allocated = mem::take(&mut self.counts[pair]);
            let freed = self.frees.as_mut().map(|frees| mem::take(&mut frees.counts[pair]));
            let live = freed.map_or(0, |freed| allocated as i64 - freed as i64);
            Change { pair, allocated, live }
        })
    }

    /// The heap, with an account for each pair.
    pub(super) fn ledger(&self) -> Option<&Ledger> {
        self.ledger.as_ref()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const PAIRS: usize = 5000;

    fn changes(blocks: &mut Blocks) -> Vec<(usize, u64)> {
        blocks.take_changes().map(|change| (change.pair, change.allocated)).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn many_lines_at_once_equal_one_at_a_time(
            ticks in prop::collection::vec(
                prop::collection::vec((any::<bool>(), prop_oneof![0..20_usize, 0..PAIRS]), 0..300),
                1..4,
            ),
        ) {
            let [mut fast, mut plain] = [(); 2].map(|()| Blocks::new(false, false));
            for _ in 0..PAIRS {
                fast.add_pair(1);
                plain.add_pair(1);
            }
            for tick in ticks {
                let mut text = String::new();
                for (allocates, pair) in tick {
                    let sign = if allocates { b'+' } else { b'-' };
                    plain.book(sign, pair).unwrap();
                    text += &format!("{} {pair:x}\n", char::from(sign));
                }
                prop_assert_eq!(fast.book_lines(format!("{text}c 1000\n").as_bytes()), text.len());
                prop_assert_eq!(changes(&mut fast), changes(&mut plain));
            }
        }
    }
}
