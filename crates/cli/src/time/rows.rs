//! The rows of `--by time`: one for every step, in order.

use proftally_table::{Cell, Column, Content, Matching, Table};
use proftally_track::{Interval, Steps};

use crate::{Options, Section, Session};

pub(super) const START: &str = "start_ns";
pub(super) const END: &str = "end_ns";
/// A recording has no rows narrower than this by default. Each may cost the recorder a reading.
const NARROWEST_LIVE: u64 = 1_000_000;

/// The columns of the key `time`.
pub fn columns() -> [Column; 2] {
    [
        Column::key(START, Content::Moment).headed("start"),
        Column::key(END, Content::Moment).headed("end").matched(Matching::Ignored),
    ]
}

pub(crate) fn is_by_time(table: &Table) -> bool {
    table.position(START).is_some()
}

/// The steps that a report divides its time into.
#[derive(Clone, Debug)]
pub struct TimeRows {
    /// Their bounds.
    pub steps: Steps,
    /// The time of day of time 0, in nanoseconds since 1970.
    pub wall_start: Option<u64>,
}

impl Session {
    /// How wide the next run's steps are to be. Runs that are compared take the first one's width.
    pub fn interval(&self, options: &Options) -> Interval {
        let first = self.time_rows.as_ref().filter(|_| options.has_several_runs());
        match options.interval.or(first.map(|rows| rows.steps.width)) {
            Some(width) => Interval::Fixed(width),
            None => Interval::Round(if options.is_live() { NARROWEST_LIVE } else { 1 }),
        }
    }

    /// Notes the steps of the run that was loaded last.
    pub fn set_time_rows(&mut self, mut rows: TimeRows, options: &Options) {
        if options.has_several_runs()
            && let Some(earlier) = &self.time_rows
        {
            rows.steps.span.end = rows.steps.span.end.max(earlier.steps.span.end);
            rows.wall_start = None;
        }
        self.time_rows = Some(rows);
    }

    /// The steps of the report.
    pub fn time_rows(&self) -> Option<&TimeRows> {
        self.time_rows.as_ref()
    }
}

impl TimeRows {
    /// Sorts by time. The rows of one step keep their order.
    pub(crate) fn put_in_order(table: &mut Table) {
        if let Some(start) = table.position(START) {
            table.sort(start);
        }
    }

    /// Gives each step without a row one of zeros, if time is the section's only key.
    pub(crate) fn fill(&self, section: &mut Section) {
        let table = &section.table;
        let Some(start) = table.position(START).filter(|_| other_keys(table).is_empty()) else {
            return;
        };
        let mut starts: Vec<u64> = table.rows().filter_map(|row| time(&row[start])).collect();
        starts.sort_unstable();
        let mut empty: Vec<Cell> = Vec::new();
        for (index, column) in table.columns().iter().enumerate() {
            let known = table.rows().map(|row| &row[index]).find(|cell| **cell != Cell::Unknown);
            empty.push(match known {
                _ if column.is_key() => section.name.as_str().into(),
                Some(Cell::Flag(_)) => false.into(),
                _ if !column.adds_up() => Cell::Unknown,
                Some(Cell::Real(_)) if column.content() == Content::Percent => 0.0.into(),
                Some(Cell::Integer(_)) => 0.into(),
                None if table.is_empty() && is_amount(column) => 0.into(),
                _ => Cell::Unknown,
            });
        }
        for step in self.steps.iter().filter(|step| starts.binary_search(&step.start).is_err()) {
            empty[start..start + 2].clone_from_slice(&[step.start.into(), step.end.into()]);
            section.table.push(empty.clone());
        }
    }
}

fn is_amount(column: &Column) -> bool {
    matches!(column.content(), Content::Count | Content::Bytes | Content::Nanoseconds)
}

/// The positions of the keys that tell the rows of one step apart.
pub(super) fn other_keys(table: &Table) -> Vec<usize> {
    let is_other = |column: &Column| {
        column.is_key() && column.is_in_text() && ![START, END].contains(&column.name())
    };
    (0..table.columns().len()).filter(|&index| is_other(&table.columns()[index])).collect()
}

pub(super) fn time(cell: &Cell) -> Option<u64> {
    if let Cell::Integer(time) = *cell { time.try_into().ok() } else { None }
}
