//! Reads `+ PAIR` and `- PAIR` lines of at most eight bytes, without a loop over their bytes.

const ONES: u64 = 0x0101_0101_0101_0101;

/// The pair and the length of a `+` or `-` line that ends within `bytes`.
///
/// All eight bytes are handled at once, because a loop over the digits would mispredict its end.
#[inline]
pub(super) fn short_line(bytes: [u8; 8]) -> Option<(usize, usize)> {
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

/// A bit for each of 64 bytes that can end such a line: `\n` is the only one there without bit 5.
#[inline]
pub(super) fn line_ends(bytes: &[u8]) -> u64 {
    /// Multiplying by it gathers the lowest bit of each byte in the top byte.
    const GATHER: u64 = 0x0102_0408_1020_4080;
    let mut ends = 0;
    for (index, &word) in bytes[..64].as_chunks().0.iter().enumerate() {
        let marks = !u64::from_le_bytes(word) >> 5 & ONES;
        ends |= (marks.wrapping_mul(GATHER) >> 56) << (8 * index);
    }
    ends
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
