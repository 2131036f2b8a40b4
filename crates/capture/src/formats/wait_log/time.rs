//! The time cell.

use super::header::Header;
use crate::text::{self, quoted};

/// The cell in nanoseconds.
#[inline]
pub(super) fn parse(cell: &[u8], header: &Header) -> Result<u64, String> {
    match text::decimal(cell).and_then(|time| time.checked_mul(header.time_unit)) {
        Some(time) => Ok(time),
        None => parse_fraction(cell, header),
    }
}

/// `1750.5`, `1750,5` or `1.7505e+03`.
#[cold]
fn parse_fraction(cell: &[u8], header: &Header) -> Result<u64, String> {
    let unusable = || format!("the time {} is not a plain number from 0 up", quoted(cell));
    let (number, exponent) = match memchr::memchr2(b'e', b'E', cell) {
        Some(at) => (&cell[..at], Some(&cell[at + 1..])),
        None => (cell, None),
    };
    let at = memchr::memchr2(b'.', b',', number).ok_or_else(unusable)?;
    let (whole, fraction) = (&number[..at], &number[at + 1..]);
    // Where semicolons divide the cells, thousands are often marked with a point.
    let marks_thousands = cell[at] == b',' || header.delimiter == b';' || header.time_unit == 1;
    let could_be_thousands = at <= 3 && fraction.len() == 3 && !whole.starts_with(b"0");
    if marks_thousands && could_be_thousands && exponent.is_none() {
        let advice = "could be thousands or a fraction; write whole numbers without separators";
        return Err(format!("the time {} {advice}", quoted(cell)));
    }
    let exponent: i16 = match exponent {
        Some(text) => String::from_utf8_lossy(text).parse().map_err(|_| unusable())?,
        None => 0,
    };
    if isize::from(exponent) > fraction.len() as isize {
        return Err(format!("the time {} is rounded; save it with all its digits", quoted(cell)));
    }
    let mut digits = [b"0", whole, fraction, b"000"].concat();
    let nanosecond_digits = 1 + whole.len() + header.time_unit.ilog10() as usize;
    let is_number = !whole.is_empty() && digits.iter().all(u8::is_ascii_digit);
    digits.truncate(nanosecond_digits.saturating_add_signed(exponent.into()).max(1));
    text::decimal(&digits).filter(|_| is_number).ok_or_else(unusable)
}
