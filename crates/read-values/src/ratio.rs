//! One event's count for each of another's, such as instructions per cycle.

use proftally_table::{Cell, Column, Content, printable};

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
    /// The type of core that it is for, where the name stands for a ratio on each.
    pmu: Option<String>,
    pub(crate) numerator: usize,
    denominator: usize,
    factor: f64,
    content: Content,
}

/// The two events of `A/B`, where each is `NAME` or `PMU/TERMS/MODIFIERS`.
pub(crate) fn operands(ratio: &str) -> [&str; 2] {
    let parts: Vec<_> = ratio.split('/').collect();
    let is_modifiers = |text: &str| text.chars().all(|letter| "ukhpPIGHDe".contains(letter));
    let first_length = match parts[..] {
        [pmu, terms, modifiers, _, ..] if is_modifiers(modifiers) => {
            pmu.len() + terms.len() + modifiers.len() + 2
        }
        _ => parts[0].len(),
    };
    [&ratio[..first_length], ratio.get(first_length + 1..).unwrap_or_default()]
}

impl Ratio {
    /// `A/B`, where the names may have slashes of their own, as in `cpu_core/cycles/`. On a hybrid
    /// processor there is a ratio for each type of core, and none across them.
    pub(crate) fn find(name: &str, values: &Values) -> Vec<Self> {
        let mut splits = name.match_indices('/').map(|(slash, _)| {
            (values.find_events(&name[..slash]), values.find_events(&name[slash + 1..]))
        });
        let (numerators, denominators) = splits
            .find(|(above, below)| !above.is_empty() && !below.is_empty())
            .unwrap_or_default();
        let is_hybrid = numerators.len() > 1 || denominators.len() > 1;
        let is_time = |event: usize| values.events[event].content == Content::Nanoseconds;
        let mut ratios = Vec::new();
        for &(numerator, pmu_above) in &numerators {
            for &(denominator, pmu_below) in &denominators {
                // Other PMUs, such as `msr` beside `cpu`, are no types of core.
                let is_core =
                    |pmu: &str| is_hybrid || pmu.starts_with("cpu_") || pmu.starts_with("armv");
                if pmu_above.zip(pmu_below).is_some_and(|(a, b)| a != b && is_core(a) && is_core(b))
                {
                    continue;
                }
                // A rate reads better by the second than by the nanosecond.
                let is_rate = is_time(denominator) && !is_time(numerator);
                ratios.push(Self {
                    name: name.to_owned(),
                    pmu: pmu_above.or(pmu_below).filter(|_| is_hybrid).map(Into::into),
                    numerator,
                    denominator,
                    factor: if is_rate { SECOND } else { 1.0 },
                    content: Content::Ratio,
                });
            }
        }
        ratios
    }

    pub(crate) fn usual(values: &Values) -> Vec<Self> {
        let mut ratios = Vec::new();
        for (name, content) in USUAL {
            let factor = if content == Content::Percent { 100.0 } else { 1.0 };
            for ratio in Self::find(name, values) {
                if ratio.of(|event| values.events[event].total) != Cell::Unknown {
                    ratios.push(Self { factor, content, ..ratio });
                }
            }
        }
        ratios
    }

    /// Whether it belongs beside this event, which one of another type of core does not.
    pub(crate) fn goes_with(&self, event: &str) -> bool {
        self.pmu.as_deref().is_none_or(|pmu| event.split('/').next() == Some(pmu))
    }

    pub(crate) fn column(&self) -> Column {
        let name = match &self.pmu {
            Some(pmu) => format!("{} {}", printable(pmu), self.name),
            None => self.name.clone(),
        };
        let unit = if self.factor == SECOND { " (/s)" } else { "" };
        Column::value(&name, self.content).headed(&format!("{name}{unit}"))
    }

    /// The ratio of two scaled counts; unknown without either, or where it would divide by 0.
    pub(crate) fn of(&self, count: impl Fn(usize) -> Option<Count>) -> Cell {
        let scaled = |event| count(event)?.scaled();
        let both = scaled(self.numerator).zip(scaled(self.denominator).filter(|&it| it > 0));
        both.map(|(above, below)| self.factor * above as f64 / below as f64).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn operands_may_have_slashes_of_their_own() {
        for pair in [
            ["instructions", "cycles:u"],
            ["cpu_core/instructions/", "cpu_core/cycles/"],
            ["cpu/event=0xc0/u", "task-clock"],
            ["page-faults", "cpu/cycles/u"],
        ] {
            assert_eq!(operands(&pair.join("/")), pair);
        }
    }
}
