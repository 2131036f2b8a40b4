//! Counts `+` and `-` lines by their bytes. A program's loops repeat a few of them millions of
//! times, and only the first of each needs parsing.

use std::mem;

use super::short_lines::{line_ends, short_line};

const SLOT_BITS: u32 = 12;

/// By the position of a line's end, the bytes of a word that it has. Longer lines get none.
const LINE_MASKS: [u64; 64] = {
    let mut masks = [0; 64];
    let mut end = 0;
    while end < 8 {
        masks[end] = u64::MAX >> (56 - 8 * end);
        end += 1;
    }
    masks
};

/// Recent lines, all of them well-formed and of known pairs. Each has one slot that it can be in.
pub(super) struct Repeats {
    slots: Box<[Slot; 1 << SLOT_BITS]>,
    /// The slots that are not [`EMPTY`].
    used: Vec<usize>,
}

#[derive(Clone, Copy)]
struct Slot {
    line: u64,
    /// How often it came since it was put here.
    repeats: u64,
}

/// These bytes have no line end, so no line matches them.
const EMPTY: Slot = Slot { line: u64::MAX, repeats: 0 };

impl Repeats {
    pub(super) fn new() -> Self {
        Self { slots: Box::new([EMPTY; 1 << SLOT_BITS]), used: Vec::new() }
    }

    /// Takes short, well-formed lines from the start of `window` and returns their length.
    ///
    /// A pair's first allocation goes into `counts` and `counted` at once. Later ones may wait for
    /// [`Self::settle`].
    pub(super) fn count_lines(
        &mut self,
        window: &[u8],
        counts: &mut [u64],
        counted: &mut Vec<usize>,
    ) -> usize {
        let mut taken = 0;
        // With the ends of several lines known, the processor works on those lines side by side.
        while let Some(bytes @ [b'+' | b'-', ..]) = window[taken..].first_chunk::<{ 64 + 8 }>()
            && let mut ends @ 1.. = line_ends(bytes)
        {
            let mut start = 0;
            while ends != 0 {
                let end = ends.trailing_zeros() as usize;
                let word = bytes[start % 64..].first_chunk().expect("eight more bytes follow");
                let line = u64::from_le_bytes(*word) & LINE_MASKS[(end - start) % 64];
                let at = (line.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SLOT_BITS)) as usize;
                if self.slots[at].line == line {
                    self.slots[at].repeats += 1;
                } else if self.admit(line, at, counts, counted).is_none() {
                    return taken + start;
                }
                start = end + 1;
                ends &= ends - 1;
            }
            taken += start;
        }
        taken
    }

    /// Adds all repeats to `counts`, and forgets the lines.
    pub(super) fn settle(&mut self, counts: &mut [u64]) {
        for at in self.used.drain(..) {
            mem::replace(&mut self.slots[at], EMPTY).settle(counts);
        }
    }

    /// Counts a line that is not in its slot, and puts it there. Returns `None` for any other line
    /// than a `+` or `-` of a known pair.
    #[cold]
    fn admit(
        &mut self,
        line: u64,
        at: usize,
        counts: &mut [u64],
        counted: &mut Vec<usize>,
    ) -> Option<()> {
        let (pair, _) = short_line(line.to_le_bytes())?;
        let count = counts.get_mut(pair)?;
        if line as u8 == b'+' {
            *count += 1;
            if *count == 1 {
                counted.push(pair);
            }
        }
        let former = mem::replace(&mut self.slots[at], Slot { line, repeats: 0 });
        if former.line == EMPTY.line {
            self.used.push(at);
        }
        former.settle(counts);
        Some(())
    }
}

impl Slot {
    fn settle(self, counts: &mut [u64]) {
        if self.repeats > 0 && self.line as u8 == b'+' {
            let (pair, _) = short_line(self.line.to_le_bytes()).expect("it was admitted");
            counts[pair] += self.repeats;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// So many pairs that they push each other out of their slots.
    const PAIRS: usize = 20_000;

    #[test]
    fn each_pair_gets_its_allocations_in_the_order_of_the_first_ones() {
        let order = || (0..PAIRS).map(|step| step * 7919 % PAIRS);
        let round = |pair: usize| format!("+ {pair:x}\n- {pair:x}\n").repeat(1 + pair % 3);
        let lines = order().chain(order()).map(round).collect::<String>();
        let text = lines.clone() + &"#".repeat(100);
        let (mut repeats, mut counts, mut counted) = (Repeats::new(), vec![0; PAIRS], Vec::new());
        assert_eq!(repeats.count_lines(text.as_bytes(), &mut counts, &mut counted), lines.len());
        repeats.settle(&mut counts);
        assert!(counted.into_iter().eq(order()));
        assert!(counts.into_iter().eq((0..PAIRS as u64).map(|pair| 2 * (1 + pair % 3))));
    }

    #[test]
    fn it_stops_before_any_other_line() {
        let others =
            ["+ 2\n", "- 2\n", "+ 1\0", "\0+ 1\n", "+ 1J", "+ 1 \n", "+ 000001\n", "c 1\n", "\n"];
        for (other, before) in others.iter().flat_map(|it| (0..40).map(move |lines| (it, lines))) {
            let text = "+ 1\n".repeat(before) + other + &"+ 1\n".repeat(40);
            let (mut repeats, mut counts) = (Repeats::new(), [0; 2]);
            let taken = repeats.count_lines(text.as_bytes(), &mut counts, &mut Vec::new());
            repeats.settle(&mut counts);
            assert_eq!((taken, counts), (4 * before, [0, before as u64]), "{other:?}");
        }
    }
}
