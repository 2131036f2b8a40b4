//! One value, and how it reads for a person.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use proftally_names::{show_bytes, show_count, show_time};

/// One value in a row.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Cell {
    /// Not known: empty in CSV and `null` in JSON, never 0.
    Unknown,
    /// A name.
    Text(Arc<str>),
    /// A whole number, in base units.
    Integer(i128),
    /// A share or a ratio. It is written with at most four decimals.
    Real(f64),
    /// Yes or no.
    Flag(bool),
}

impl Cell {
    /// `part` as a percentage of `whole`; unknown when there is no whole.
    pub fn percent(part: u64, whole: u64) -> Self {
        (whole > 0).then(|| 100.0 * part as f64 / whole as f64).into()
    }

    /// The value, if it is a number.
    pub fn number(&self) -> Option<f64> {
        match *self {
            Self::Integer(number) => Some(number as f64),
            Self::Real(number) => Some(number),
            _ => None,
        }
    }

    /// Orders the values of one column, unknown ones first.
    pub fn compare(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Text(a), Self::Text(b)) => a.cmp(b),
            (Self::Integer(a), Self::Integer(b)) => a.cmp(b),
            (Self::Real(a), Self::Real(b)) => a.total_cmp(b),
            (Self::Flag(a), Self::Flag(b)) => a.cmp(b),
            _ => (*self != Self::Unknown).cmp(&(*other != Self::Unknown)),
        }
    }
}

/// The plain value, as in CSV.
impl fmt::Display for Cell {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unknown => Ok(()),
            Self::Text(text) => text.fmt(formatter),
            Self::Integer(number) => number.fmt(formatter),
            Self::Real(number) => rounded(*number).fmt(formatter),
            Self::Flag(flag) => flag.fmt(formatter),
        }
    }
}

pub(crate) fn rounded(number: f64) -> f64 {
    // Adding 0 turns -0 into 0.
    (number * 1e4).round() / 1e4 + 0.0
}

macro_rules! cell_from {
    ($variant:ident: $($source:ty),+) => {$(
        impl From<$source> for Cell {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )+};
}
cell_from!(Text: &str, String, Arc<str>);
cell_from!(Integer: i32, u32, i64, u64, i128);
cell_from!(Real: f64);
cell_from!(Flag: bool);

impl<T: Into<Cell>> From<Option<T>> for Cell {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Unknown, Into::into)
    }
}

/// What a column holds, which decides how text shows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Content {
    /// Text or a flag, shown as it is.
    Text,
    /// A flag that few rows have, which text shows only where it is set.
    Mark,
    /// A function's name, shortened to fit a terminal.
    Function,
    /// A path, of which text shows the last part.
    Path,
    /// A number that identifies, such as a pid or a line.
    Id,
    /// A count, with its thousands separated.
    Count,
    /// Bytes, in binary units.
    Bytes,
    /// Nanoseconds, in the unit that fits.
    Nanoseconds,
    /// Nanoseconds since a start, as seconds with every digit.
    Moment,
    /// A percentage.
    Percent,
    /// A ratio, with two decimals.
    Ratio,
    /// A row's depth in a tree. Text shows it by indenting the function.
    Depth,
}

impl Content {
    /// Whether text aligns it to the right.
    pub(crate) fn is_number(self) -> bool {
        !matches!(self, Self::Text | Self::Function | Self::Path)
    }

    /// A value as a person reads it, such as `1.50 MiB`. Control characters are escaped.
    pub fn show(self, value: impl Into<Cell>) -> String {
        match (self, value.into()) {
            (_, Cell::Unknown) => "-".to_owned(),
            (Self::Path, Cell::Text(path)) => crate::printable(crate::file_name(&path)).into(),
            (_, Cell::Text(text)) => crate::printable(&text).into(),
            (Self::Mark, Cell::Flag(false)) => String::new(),
            (_, Cell::Flag(flag)) => if flag { "yes" } else { "no" }.to_owned(),
            (Self::Count, Cell::Integer(number)) => show_count(number),
            (Self::Bytes, Cell::Integer(number)) => show_bytes(number),
            (Self::Nanoseconds, Cell::Integer(number)) => show_time(number),
            (Self::Moment, Cell::Integer(number)) => {
                let seconds = format!("{}.{:09}", number / 1_000_000_000, number % 1_000_000_000);
                format!("{}s", seconds.trim_end_matches('0').trim_end_matches('.'))
            }
            (Self::Percent, Cell::Real(share)) => format!("{share:.1}%"),
            (_, Cell::Real(ratio)) => format!("{ratio:.2}"),
            (_, Cell::Integer(number)) => number.to_string(),
        }
    }
}

/// Such as `1 wait` or `1,024 waits`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", Content::Count.show(count), if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_read_in_their_units() {
        assert_eq!(Content::Count.show(-1_002_030), "-1,002,030");
        assert_eq!(Content::Bytes.show(1023), "1023 B");
        assert_eq!(Content::Bytes.show(1_572_864), "1.50 MiB");
        assert_eq!(Content::Nanoseconds.show(20_400_000), "20.4 ms");
        assert_eq!(Content::Nanoseconds.show(7_200_000_000_000_u64), "7200 s");
    }

    #[test]
    fn a_share_of_nothing_is_unknown() {
        assert_eq!(Cell::percent(0, 0), Cell::Unknown);
        assert_eq!(Cell::percent(1, 3).to_string(), "33.3333");
    }
}
