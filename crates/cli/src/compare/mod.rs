//! Reports of several runs: their medians, and their change since a baseline.

mod align;
mod changes;
pub(crate) mod commands;
mod medians;
mod runs;

use proftally_table::{Content, Table};

pub(crate) use align::{Rows, align, key_cell};
pub(crate) use changes::{changes, counterpart, drop_unchanged_rows};
pub(crate) use medians::medians;
pub(crate) use runs::middle;

use crate::{Report, Section};

/// A table with the columns that several runs of `table` are reported in.
pub(crate) fn empty_like(table: &Table, has_baseline: bool) -> Table {
    let columns = if has_baseline { changes::columns } else { medians::columns };
    Table::new(columns(table, Content::Count))
}

/// The section of this name in each report that has one.
pub(crate) fn sections_named<'a>(reports: &'a [Report], name: &str) -> Vec<&'a Section> {
    reports.iter().filter_map(|report| report.sections.iter().find(|it| it.name == name)).collect()
}
