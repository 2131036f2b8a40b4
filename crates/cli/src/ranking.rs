//! Which rows a report shows, and in what order.

use proftally_table::{Column, Screen, Table};

use crate::time::{TimeRows, is_by_time};
use crate::{Format, Section, Session, TableOptions, usage};

const ROWS_FOR_A_PERSON: usize = 25;
const ROWS_OF_A_PAGE: usize = 1000;
#[cfg(feature = "profile")]
const FEWEST_ROWS_OF_A_TREE: usize = 16;
/// A headline, a blank line, the headings, and how many rows were left out.
const LINES_AROUND_ROWS: usize = 4;

/// `--top` and `--sort`, for a report in one form. The default shows every row as it comes.
#[derive(Clone, Debug, Default)]
pub(crate) struct Ranking {
    format: Option<Format>,
    top: Option<usize>,
    sort: Option<String>,
    /// The rows that fit a live view.
    room: Option<usize>,
    /// The lines of the terminal, if it is one.
    #[cfg_attr(not(feature = "profile"), expect(dead_code))]
    height: Option<usize>,
}

impl Ranking {
    pub(crate) fn new(shape: &TableOptions, format: Format, screen: Screen) -> Self {
        let (top, sort) = (shape.top, shape.sort.clone());
        Self { format: Some(format), top, sort, room: None, height: screen.height }
    }

    /// Has a table fill this many lines of a terminal, unless `--top` is given.
    pub(crate) fn fitted_to(&self, lines: Option<usize>) -> Self {
        Self {
            room: lines.map(|lines| lines.saturating_sub(LINES_AROUND_ROWS).max(1)),
            ..self.clone()
        }
    }

    /// The most rows of a table. One that `is_whole` is cut only by `--top`.
    pub(crate) fn top(&self, is_whole: bool) -> usize {
        match self.top {
            None if matches!(self.format, Some(Format::Text | Format::Markdown)) && !is_whole => {
                self.room.unwrap_or(ROWS_FOR_A_PERSON)
            }
            None if self.format == Some(Format::Html) && !is_whole => ROWS_OF_A_PAGE,
            None | Some(0) => usize::MAX,
            Some(top) => top,
        }
    }

    /// The rows of a tree that fit the terminal, unless `--top` is given.
    #[cfg(feature = "profile")]
    pub(crate) fn room_for_tree(&self) -> Option<usize> {
        // A tree has one more headline, and the command and the next prompt have a line each.
        let rows = self.height?.saturating_sub(LINES_AROUND_ROWS + 3).max(FEWEST_ROWS_OF_A_TREE);
        let is_open = self.top.is_none() && self.format == Some(Format::Text);
        is_open.then_some(self.room.map_or(rows, |room| room.saturating_sub(1).max(1)))
    }

    /// Whether the form promises the exact number of the rows that it leaves out.
    #[cfg(feature = "profile")]
    pub(crate) fn counts_every_row(&self) -> bool {
        self.format == Some(Format::Json)
    }

    /// The column of `--sort`. It is an error if the table has no such column.
    pub(crate) fn sort_column(&self, table: &Table) -> anyhow::Result<Option<usize>> {
        let Some(name) = &self.sort else { return Ok(None) };
        if let Some(column) = table.position(name) {
            return Ok(Some(column));
        }
        let names: Vec<&str> = table.columns().iter().map(Column::name).collect();
        Err(usage(format!("--sort {name}: the columns are {}", names.join(", "))))
    }

    /// Ranks and cuts a section's rows, which may be `time_rows`.
    pub(crate) fn apply(
        &self,
        section: &mut Section,
        time_rows: Option<&TimeRows>,
    ) -> anyhow::Result<()> {
        if let Some(rows) = time_rows.filter(|_| is_by_time(&section.table)) {
            return self.apply_by_time(section, rows);
        }
        let table = &mut section.table;
        let sort = self.sort_column(table)?;
        if let Some(column) = sort {
            table.sort(column);
        }
        table.truncate(self.top(section.is_whole));
        if sort.is_none()
            && matches!(self.format, Some(Format::Text | Format::Classic | Format::Markdown))
            && let Some(column) = section.reading_order.and_then(|name| table.position(name))
        {
            table.sort(column);
        }
        Ok(())
    }

    /// Every step has a row, in time order. `--top` picks the heaviest, and `--sort` reorders them.
    fn apply_by_time(&self, section: &mut Section, rows: &TimeRows) -> anyhow::Result<()> {
        rows.fill(section);
        let table = &mut section.table;
        let sort = self.sort_column(table)?;
        if let Some(column) = sort {
            table.sort(column);
        }
        table.truncate(self.top(true));
        if sort.is_none() {
            TimeRows::put_in_order(table);
        }
        // A comparison has changes both ways, which a table shows better.
        let is_whole = sort.is_none() && table.left_out() == 0 && section.measure != "change";
        if is_whole && self.format == Some(Format::Text) {
            section.chart = Some(rows.clone());
        }
        Ok(())
    }
}

impl Session {
    /// An empty table for a [`Section`], which holds on to little more than the rows that the
    /// report will show. `is_whole` is the section's.
    pub fn table(&self, columns: Vec<Column>, is_whole: bool) -> anyhow::Result<Table> {
        let table = Table::new(columns);
        let sort = self.ranking.sort_column(&table)?;
        // An empty step gets its row later, and may be one that `--sort` puts first.
        if is_by_time(&table) {
            return Ok(table);
        }
        Ok(table.limited(self.ranking.top(is_whole), sort))
    }
}
