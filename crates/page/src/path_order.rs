//! Sorts many long lists of small numbers.

struct Keyed<'a> {
    key: u64,
    /// The steps after those in the key.
    rest: &'a [u32],
    position: u32,
}

/// The positions of `paths` after a stable sort by their steps. Each step must be below `limit`.
///
/// Comparing whole paths would miss the processor's cache at each comparison. So a path's next few
/// steps are packed into one key, and only paths with equal keys are read further.
pub fn path_order<'a>(paths: impl Iterator<Item = &'a [u32]>, limit: usize) -> Vec<u32> {
    // In a key a step counts from 1, and 0 stands for one past the path's end.
    let bits = limit.max(1).ilog2() + 1;
    let steps_per_key = (u64::BITS / bits) as usize;
    let last_step = (1 << bits) - 1;
    let mut all: Vec<_> =
        paths.zip(0..).map(|(rest, position)| Keyed { key: 0, rest, position }).collect();
    let mut unsorted = Vec::from_iter(std::iter::once(0..all.len()));
    while let Some(range) = unsorted.pop() {
        let mut start = range.start;
        let group = &mut all[range];
        for path in &mut *group {
            let (steps, rest) = path.rest.split_at(path.rest.len().min(steps_per_key));
            let key = steps.iter().fold(0_u64, |key, &step| key << bits | (u64::from(step) + 1));
            path.key = key.unbounded_shl(bits * (steps_per_key - steps.len()) as u32);
            path.rest = rest;
        }
        group.sort_unstable_by_key(|path| path.key);
        for equal in group.chunk_by_mut(|a, b| a.key == b.key) {
            if equal[0].key & last_step == 0 {
                equal.sort_unstable_by_key(|path| path.position);
            } else if equal.len() > 1 {
                unsorted.push(start..start + equal.len());
            }
            start += equal.len();
        }
    }
    all.iter().map(|path| path.position).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        /// Most steps are alike, so that paths share more steps than one key holds.
        #[test]
        fn equals_a_stable_sort(
            limit in prop::sample::select(vec![1, 2, 3, 4, 255, 256, 5000, u32::MAX]),
            dice in prop::collection::vec(prop::collection::vec(0..40_u32, 0..80), 0..60),
        ) {
            let step = |&die: &u32| if die < 2 { die % limit } else { limit - 1 };
            let paths: Vec<Vec<u32>> =
                dice.iter().chain(&dice).map(|dice| dice.iter().map(step).collect()).collect();
            let mut expected: Vec<u32> = (0..paths.len() as u32).collect();
            expected.sort_by_key(|&position| &paths[position as usize]);
            prop_assert_eq!(path_order(paths.iter().map(Vec::as_slice), limit as usize), expected);
        }
    }
}
