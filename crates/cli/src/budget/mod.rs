//! `--budget`: limits on a run's totals, alone or against a baseline.

mod culprits;
mod interval;
mod judge;
mod verdict;

use std::fmt;
use std::str::FromStr;

use proftally_table::{Column, Content, Table};

pub(crate) use judge::{Side, judge};
pub(crate) use verdict::{State, Verdict};

use crate::options::parse_time;
use crate::time::is_by_time;
use crate::{Options, usage};

const WALL: &str = "wall_ns";
const PEAK_RSS: &str = "peak_rss_bytes";

/// One `NAME=LIMIT`.
#[derive(Clone, Debug)]
pub struct Budget {
    name: String,
    /// What it means depends on the value's unit.
    limit: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Limit {
    /// In the value's own unit.
    Absolute(f64),
    /// In percent of the baseline's value.
    Growth(f64),
}

impl FromStr for Budget {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // An event's name can have an equals sign of its own.
        match text.rsplit_once('=').map(|(name, limit)| (name.trim(), limit.trim())) {
            Some((name, limit)) if !name.is_empty() && !limit.is_empty() => {
                Ok(Self { name: name.to_owned(), limit: limit.to_owned() })
            }
            _ => Err("expected NAME=LIMIT, as in wall_ns=2s or wall_ns=+5%"),
        }
    }
}

impl fmt::Display for Budget {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}={}", self.name, self.limit)
    }
}

impl Budget {
    /// The column, the event or the figure of the command that it limits.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether it limits the growth since a baseline.
    pub fn is_relative(&self) -> bool {
        self.limit.starts_with(['+', '-']) && self.limit.ends_with('%')
    }

    /// The unit, if it limits a figure of the command and not of the rows.
    fn unit_of_command(&self) -> Option<Content> {
        match self.name() {
            WALL => Some(Content::Nanoseconds),
            PEAK_RSS => Some(Content::Bytes),
            _ => None,
        }
    }

    fn limit_in(&self, unit: Content) -> Result<Limit, String> {
        let text = self.limit.as_str();
        let number = |text: &str| text.parse::<f64>().ok().filter(|it| it.is_finite());
        let size = || parse_size::parse_size(text).ok().map(|size| size as f64);
        let (limit, example) = match unit {
            _ if self.is_relative() => {
                let percent = number(&text[..text.len() - 1]).ok_or("expected +5%, say")?;
                return Ok(Limit::Growth(percent));
            }
            Content::Nanoseconds => {
                let time = || parse_time(text).ok().map(|time| time.as_nanos() as f64);
                (number(text).or_else(time), "250ms")
            }
            Content::Bytes => (number(text).or_else(size), "64MiB"),
            Content::Percent => (number(text.trim_end_matches('%')), "20%"),
            _ if text.ends_with(['B', 'b']) => (None, "1000"),
            _ => (number(text).or_else(size), "1000"),
        };
        // `+5` would otherwise pass for a growth of five.
        let limit = limit.filter(|_| !text.starts_with('+')).map(Limit::Absolute);
        limit.ok_or_else(|| format!("expected a limit such as {example}, or a growth such as +5%"))
    }

    /// Refuses, before any work is done, a budget that a report in `columns` cannot be held to.
    pub(crate) fn check(&self, options: &Options, columns: &[Column]) -> anyhow::Result<()> {
        let refuse = |why: &str| usage(format!("--budget {self}: {why}"));
        if self.is_relative() && options.baselines.is_empty() {
            return Err(refuse("a growth needs a --baseline"));
        }
        if options.every.is_some() || is_by_time(&Table::new(columns.to_vec())) {
            return Err(refuse("it judges a whole run, and not --every or --by time"));
        }
        if self.name == WALL && options.ends_before_the_command() {
            return Err(refuse("it needs a command that runs to its own end"));
        }
        let column = values(columns).find(|column| column.name() == self.name);
        // The events, and with them their units, are known only from the data.
        let has_events = columns.iter().any(|column| column.name() == "event");
        let units = match (self.unit_of_command(), column.map(Column::content)) {
            (Some(unit), _) => vec![unit],
            (_, None | Some(Content::Count)) if has_events => {
                vec![Content::Count, Content::Nanoseconds, Content::Bytes]
            }
            (_, Some(unit)) => vec![unit],
            (_, None) => return Err(refuse(&format!("the values are {}", names(columns)))),
        };
        let limit = units.iter().map(|&unit| self.limit_in(unit)).reduce(Result::or);
        limit.map_or(Ok(()), |limit| limit.map(drop).map_err(|why| refuse(&why)))
    }
}

/// The columns that hold numbers.
fn values(columns: &[Column]) -> impl Iterator<Item = &Column> {
    let is_number = |column: &&Column| !matches!(column.content(), Content::Text | Content::Mark);
    columns.iter().filter(|column| !column.is_key()).filter(is_number)
}

/// What a budget can name, as a list for a person.
fn names(columns: &[Column]) -> String {
    Vec::from_iter(values(columns).map(Column::name).chain([WALL, PEAK_RSS])).join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_is_read_in_the_values_unit() {
        let limit = |text: &str, unit| text.parse::<Budget>().unwrap().limit_in(unit).ok();
        assert_eq!(limit("x=64MiB", Content::Bytes), Some(Limit::Absolute(67_108_864.0)));
        assert_eq!(limit("x=5m", Content::Nanoseconds), Some(Limit::Absolute(3e11)));
        assert_eq!(limit("x=5M", Content::Count), Some(Limit::Absolute(5e6)));
        assert_eq!(limit("x=2", Content::Nanoseconds), Some(Limit::Absolute(2.0)));
        assert_eq!(limit("x=20%", Content::Percent), Some(Limit::Absolute(20.0)));
        assert_eq!(limit("cpu/a=1/=-2.5%", Content::Count), Some(Limit::Growth(-2.5)));
        for text in ["x=2%", "x=+5", "x=2s", "x=5MB", "x=+nan%", "x=inf"] {
            assert_eq!(limit(text, Content::Count), None, "{text}");
        }
    }
}
