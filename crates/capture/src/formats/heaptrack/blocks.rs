//! The `+ PAIR` and `- PAIR` lines, which are nearly all of a file.

use std::mem;

use crate::ledger::Ledger;

/// Allocations for each pair, and the heap that they make.
pub(super) struct Blocks {
    counts: Vec<u64>,
    /// The pairs whose count is not 0.
    counted: Vec<usize>,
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

/// The pair and the length of a `+` or `-` line that ends within `bytes`.
///
/// All eight bytes are handled at once, because a loop over the digits would mispredict its end.
#[inline]
fn short_line(bytes: [u8; 8]) -> Option<(usize, usize)> {
    const ONES: u64 = 0x0101_0101_0101_0101;
    const TOPS: u64 = 0x80 * ONES;
    let word = u64::from_le_bytes(bytes);
    let has_sign = (word as u16).wrapping_sub(u16::from_le_bytes(*b"+ ")) & !2 == 0;
    let differs = word ^ (u64::from(b'\n') * ONES);
    let line_end = ((differs.wrapping_sub(ONES) & !differs & TOPS).trailing_zeros() / 8) as usize;
    if !has_sign || !(3..8).contains(&line_end) {
        return None;
    }
    // The digits move to the top bytes, where the lower ones act as leading zeros.
    let unused_bits = 64 - 8 * (line_end - 2);
    let digits = (word >> 16) << unused_bits;
    let at_least = |byte: u8| ((digits & !TOPS) + u64::from(0x80 - byte) * ONES) & TOPS;
    let letters = at_least(b'a') & !at_least(b'g');
    let valid = (at_least(b'0') & !at_least(b':') | letters) & !digits;
    if valid != TOPS << unused_bits {
        return None;
    }
    let nibbles = ((digits & (0x0f * ONES)) + (letters >> 7) * 9).swap_bytes();
    let pairs = (nibbles | nibbles >> 4) & 0x00ff_00ff_00ff_00ff;
    let halves = (pairs | pairs >> 8) & 0x0000_ffff_0000_ffff;
    Some(((halves | halves >> 16) as u32 as usize, line_end + 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_lines_agree_with_the_standard_library() {
        for template in [b"+ 0\n+ 1\n", b"- 9f\n- 2", b"+ a0b1c\n", b"+ 123456"] {
            for (at, byte) in (0..8).flat_map(|at| (0..=255).map(move |byte| (at, byte))) {
                let mut bytes = *template;
                bytes[at] = byte;
                let text = String::from_utf8_lossy(&bytes);
                let expected = text.split_once('\n').and_then(|(line, _)| {
                    let digits = line.strip_prefix("+ ").or(line.strip_prefix("- "))?;
                    let pair = usize::from_str_radix(digits, 16).ok()?;
                    (!digits.contains(|c: char| c == '+' || c.is_uppercase()))
                        .then_some((pair, line.len() + 1))
                });
                assert_eq!(short_line(bytes), expected, "{text:?}");
            }
        }
    }
}
