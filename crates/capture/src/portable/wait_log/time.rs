//! The time cell.

use super::header::Header;
use crate::portable::text::{self, quoted};

/// The cell in nanoseconds.
#[inline]
pub(super) fn parse(cell: &[u8], header: &Header) -> Result<u64, String> {
    match text::decimal(cell).and_then(|time| time.checked_mul(header.time_unit)) {
        Some(time) => Ok(time),
        None => parse_fraction(cell, header),
    }
}

#[cold]
fn parse_fraction(cell: &[u8], header: &Header) -> Result<u64, String> {
    let unusable = || format!("the time {} is not a plain number from 0 up", quoted(cell));
    let at = memchr::memchr2(b'.', b',', cell).ok_or_else(unusable)?;
    let (whole, fraction) = (&cell[..at], &cell[at + 1..]);
    if !fraction.iter().all(u8::is_ascii_digit) {
        return Err(unusable());
    }
    // Where semicolons divide the cells, thousands are often marked with a point.
    let marks_thousands = cell[at] == b',' || header.delimiter == b';' || header.time_unit == 1;
    if marks_thousands && fraction.len() == 3 && matches!(whole, [b'1'..=b'9', ..]) && at <= 3 {
        let advice = "could be thousands or a fraction; write whole numbers without separators";
        return Err(format!("the time {} {advice}", quoted(cell)));
    }
    let thousandths = fraction.iter().chain(b"000").take(3);
    let thousandths = thousandths.fold(0, |sum, digit| sum * 10 + u64::from(digit - b'0'));
    text::decimal(whole)
        .and_then(|whole| whole.checked_mul(header.time_unit))
        .and_then(|time| time.checked_add(thousandths * header.time_unit / 1000))
        .ok_or_else(unusable)
}
