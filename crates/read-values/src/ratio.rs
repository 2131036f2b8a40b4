//! One event's count for each of another's, such as instructions per cycle.

use proftally_table::{Cell, Column, Content};

use crate::count::Count;
use crate::values::Values;

/// Shown in text whenever both events were counted.
const USUAL: [(&str, Content); 3] = [
    ("instructions/cycles", Content::Ratio),
    ("branch-misses/branches", Content::Percent),
    ("cache-misses/cache-references", Content::Percent),
];

const SECOND: f64 = 1e9;

pub(crate) struct Ratio {
    pub(crate) name: String,
    numerator: usize,
    denominator: usize,
    factor: f64,
    content: Content,
}

impl Ratio {
    /// `A/B`, where the names may have slashes of their own, as in `cpu_core/cycles/`.
    pub(crate) fn find(name: &str, values: &Values) -> Option<Self> {
        let (numerator, denominator) = name.match_indices('/').find_map(|(slash, _)| {
            values.find_event(&name[..slash]).zip(values.find_event(&name[slash + 1..]))
        })?;
        let is_time = |event: usize| values.events[event].content == Content::Nanoseconds;
        // A rate reads better by the second than by the nanosecond.
        let factor = if is_time(denominator) && !is_time(numerator) { SECOND } else { 1.0 };
        Some(Self {
            name: name.to_owned(),
            numerator,
            denominator,
            factor,
            content: Content::Ratio,
        })
    }

    pub(crate) fn usual(values: &Values) -> impl Iterator<Item = Self> {
        USUAL.into_iter().filter_map(|(name, content)| {
            let factor = if content == Content::Percent { 100.0 } else { 1.0 };
            let ratio = Self { factor, content, ..Self::find(name, values)? };
            (ratio.of(|event| values.events[event].total) != Cell::Unknown).then_some(ratio)
        })
    }

    pub(crate) fn column(&self) -> Column {
        let unit = if self.factor == SECOND { " (/s)" } else { "" };
        Column::value(&self.name, self.content).headed(&format!("{}{unit}", self.name))
    }

    /// The ratio of two scaled counts; unknown without either, or where it would divide by 0.
    pub(crate) fn of(&self, count: impl Fn(usize) -> Option<Count>) -> Cell {
        let scaled = |event| count(event)?.scaled();
        let both = scaled(self.numerator).zip(scaled(self.denominator).filter(|&it| it > 0));
        both.map(|(above, below)| self.factor * above as f64 / below as f64).into()
    }
}
