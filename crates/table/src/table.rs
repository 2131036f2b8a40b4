//! Rows of cells, ranked and cut.

use crate::{Cell, Column};

/// A limited table takes at least this many rows beyond its limit before it sorts them again.
const SORT_BATCH: usize = 1024;

/// Rows of cells under named columns.
#[derive(Clone, Debug, Default)]
pub struct Table {
    columns: Vec<Column>,
    rows: Vec<Row>,
    limit: Option<Limit>,
    left_out: usize,
}

#[derive(Clone, Debug)]
struct Row {
    /// How many rows were pushed before it.
    number: usize,
    cells: Box<[Cell]>,
}

#[derive(Clone, Copy, Debug)]
struct Limit {
    top: usize,
    sort: Option<usize>,
}

impl Table {
    /// A table with no rows.
    pub fn new(columns: Vec<Column>) -> Self {
        Self { columns, ..Self::default() }
    }

    /// Says that the table will be sorted by `sort`, if given, and then truncated to `top` rows.
    /// It can then drop the other rows as they are pushed, so that its memory follows `top`.
    pub fn limited(self, top: usize, sort: Option<usize>) -> Self {
        Self { limit: Some(Limit { top, sort }), ..self }
    }

    /// Adds a row.
    ///
    /// # Panics
    /// If it does not have one cell for each column.
    pub fn push(&mut self, row: Vec<Cell>) {
        assert_eq!(row.len(), self.columns.len(), "one cell for each column");
        self.rows.push(Row { number: self.rows.len() + self.left_out, cells: row.into() });
        if let Some(Limit { top, sort }) = self.limit
            && self.rows.len().saturating_sub(top) >= top.max(SORT_BATCH)
        {
            if let Some(column) = sort {
                self.sort(column);
            }
            self.truncate(top);
        }
    }

    /// Counts rows that come after all the others, and that were never built.
    pub fn leave_out(&mut self, rows: usize) {
        self.left_out += rows;
    }

    /// Adds the rows of a table with the same columns.
    pub fn append(&mut self, other: Self) {
        assert_eq!(other.columns.len(), self.columns.len(), "the same columns");
        self.rows.extend(other.rows);
        self.left_out += other.left_out;
    }

    /// Adds columns at the right that have the same value in every row.
    pub fn add_constants(&mut self, constants: &[(Column, Cell)]) {
        self.columns.extend(constants.iter().map(|(column, _)| column.clone()));
        for row in &mut self.rows {
            let added = constants.iter().map(|(_, cell)| cell);
            row.cells = row.cells.iter().chain(added).cloned().collect();
        }
    }

    /// The columns.
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// The rows.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = &[Cell]> {
        self.rows.iter().map(|row| &*row.cells)
    }

    /// Whether it has no rows.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// For each row, how many were pushed before it. This leads back to the data that it shows.
    pub fn row_numbers(&self) -> impl Iterator<Item = usize> {
        self.rows.iter().map(|row| row.number)
    }

    /// How many rows were cut.
    pub fn left_out(&self) -> usize {
        self.left_out
    }

    /// The index of the column with this name, or this heading in text.
    pub fn position(&self, name: &str) -> Option<usize> {
        let columns = || self.columns.iter();
        let by_name = columns().position(|column| column.name() == name);
        by_name.or_else(|| columns().position(|column| column.heading.as_deref() == Some(name)))
    }

    /// Sorts by a column, keys ascending and values descending. Equal rows keep their order.
    pub fn sort(&mut self, column: usize) {
        if self.columns[column].is_key() {
            self.rows.sort_by(|a, b| a.cells[column].compare(&b.cells[column]));
        } else {
            self.rows.sort_by(|a, b| b.cells[column].compare(&a.cells[column]));
        }
    }

    /// Keeps the rows that pass a test. The others do not count as left out.
    pub fn retain(&mut self, test: impl Fn(&[Cell]) -> bool) {
        self.rows.retain(|row| test(&row.cells));
    }

    /// Keeps the first `top` rows.
    pub fn truncate(&mut self, top: usize) {
        self.left_out += self.rows.len().saturating_sub(top);
        self.rows.truncate(top);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Content;

    #[test]
    fn a_limited_table_holds_few_rows_and_ends_with_the_right_ones() {
        let mut table = Table::new(vec![Column::value("n", Content::Count)]).limited(3, Some(0));
        for number in 0..10_000 {
            table.push(vec![(number % 4000).into()]);
            assert!(table.rows().len() < 3 + SORT_BATCH);
        }
        table.sort(0);
        table.truncate(3);
        assert_eq!(table.row_numbers().collect::<Vec<_>>(), [3999, 7999, 3998]);
        assert_eq!(table.left_out(), 9997);
    }
}
