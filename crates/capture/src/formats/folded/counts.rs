//! The number at the end of a line, which may have a fraction.

use super::{is_blank_or_comment, split};
use crate::Error;
use crate::text::{self, invalid, quoted};

/// The counts in this much of the file decide its unit.
pub(super) const SCALE_WINDOW: usize = 4 << 20;
/// The event and its unit, for counts with 0, 3, 6 and 9 decimals.
pub(super) const SCALES: [(&str, &str); 4] = [
    ("samples", "whole numbers"),
    ("millisamples", "thousandths"),
    ("microsamples", "millionths"),
    ("nanosamples", "billionths"),
];
/// A unit must leave room in 64 bits for the rest of the file, and for other files.
const MAX_SCALED_SUM: f64 = 1e16;

/// The stack, and its count in a unit that keeps this many decimals.
pub(super) fn parse(line: &[u8], decimals: u32) -> Result<(&[u8], Scaled), String> {
    let (stack, count) =
        split(line).ok_or_else(|| format!("{} is not a stack and a count", quoted(line)))?;
    let number = Decimal::parse(count).filter(|it| decimals > 0 || !it.may_be_thousands());
    let number =
        number.ok_or_else(|| format!("the count {} is not a plain number", quoted(count)))?;
    let scaled = number.scale(decimals);
    Ok((stack, scaled.ok_or_else(|| format!("the count {} is too large", quoted(count)))?))
}

/// How many decimals the counts in `text` need: 0, 3, 6 or 9.
pub(super) fn choose_decimals(text: &[u8]) -> Result<u32, Error> {
    let (mut needed, mut sum) = (0, 0.0);
    let (mut has_whole, mut has_sure_fraction, mut first_doubtful) = (false, false, None);
    let mut start = 0;
    for (number, end) in (1..).zip(memchr::memchr_iter(b'\n', text).chain([text.len()])) {
        let line = &text[start..end];
        start = end + 1;
        let count = split(line).and_then(|(_, count)| Some((count, Decimal::parse(count)?)));
        let Some((digits, count)) = count.filter(|_| !is_blank_or_comment(line)) else { continue };
        sum += count.whole as f64;
        if count.fraction.is_empty() {
            has_whole = true;
        } else if count.may_be_thousands() {
            first_doubtful = first_doubtful.or(Some((number, digits)));
            needed = needed.max(3);
        } else {
            has_sure_fraction = true;
            needed = needed
                .max(count.fraction.iter().rposition(|&it| it != b'0').map_or(0, |it| it + 1));
        }
    }
    if let Some((number, digits)) = first_doubtful.filter(|_| has_whole && !has_sure_fraction) {
        let cause = "could have a fraction or a thousands separator; write all counts alike";
        return Err(invalid(number, format!("the count {} {cause}", quoted(digits))));
    }
    let mut decimals = needed.next_multiple_of(3).min(9) as u32;
    while decimals > 0 && sum * f64::from(10u32.pow(decimals)) > MAX_SCALED_SUM {
        decimals -= 3;
    }
    Ok(decimals)
}

/// A count as it is written.
struct Decimal<'a> {
    whole: u64,
    /// The digits after the point.
    fraction: &'a [u8],
}

pub(super) struct Scaled {
    pub value: u64,
    pub is_rounded: bool,
}

impl<'a> Decimal<'a> {
    #[inline]
    fn parse(text: &'a [u8]) -> Option<Self> {
        let (whole, fraction) = text::split_once(text, b'.').unwrap_or((text, &[]));
        let whole = if whole.is_empty() { 0 } else { text::decimal(whole)? };
        fraction.iter().all(u8::is_ascii_digit).then_some(Self { whole, fraction })
    }

    /// `1.200` is over a thousand in some countries.
    fn may_be_thousands(&self) -> bool {
        self.fraction.len() == 3 && (1..1000).contains(&self.whole)
    }

    #[inline]
    fn scale(&self, decimals: u32) -> Option<Scaled> {
        let mut value = self.whole;
        for place in 0..decimals as usize {
            let digit = self.fraction.get(place).map_or(0, |digit| digit - b'0');
            value = value.checked_mul(10)?.checked_add(digit.into())?;
        }
        let dropped = self.fraction.get(decimals as usize..).unwrap_or_default();
        let rounds_up = dropped.first().is_some_and(|&digit| digit >= b'5');
        let is_rounded = dropped.iter().any(|&digit| digit != b'0');
        Some(Scaled { value: value.checked_add(rounds_up.into())?, is_rounded })
    }
}
