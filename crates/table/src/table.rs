//! Columns and rows.

use crate::{Cell, Content};

/// A column's name and how it is displayed.
#[derive(Clone, Debug)]
pub struct Column {
    name: String,
    content: Content,
    is_key: bool,
    adds_up: bool,
    pub(crate) heading: Option<String>,
    pub(crate) has_bar: bool,
}

impl Column {
    /// A column that tells rows apart.
    pub fn key(name: &str, content: Content) -> Self {
        Self { is_key: true, ..Self::statistic(name, content) }
    }

    /// A value that cannot be added to another row's, such as a percentile.
    pub fn statistic(name: &str, content: Content) -> Self {
        Self { adds_up: false, ..Self::value(name, content) }
    }

    /// A value that adds up over rows.
    pub fn value(name: &str, content: Content) -> Self {
        let heading = Some(name.to_owned());
        Self {
            name: name.to_owned(),
            content,
            is_key: false,
            adds_up: true,
            heading,
            has_bar: false,
        }
    }

    /// Gives it another heading in text.
    pub fn headed(self, heading: &str) -> Self {
        Self { heading: Some(heading.to_owned()), ..self }
    }

    /// Leaves it out of text.
    pub fn not_in_text(self) -> Self {
        Self { heading: None, ..self }
    }

    /// Draws a bar beside each value on a terminal.
    pub fn with_bar(self) -> Self {
        Self { has_bar: true, ..self }
    }

    /// Its name in CSV and JSON.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its heading in text.
    pub fn heading(&self) -> &str {
        self.heading.as_deref().unwrap_or(&self.name)
    }

    /// What it holds.
    pub fn content(&self) -> Content {
        self.content
    }

    /// Whether it tells rows apart.
    pub fn is_key(&self) -> bool {
        self.is_key
    }

    /// Whether the values of several rows can be added.
    pub fn adds_up(&self) -> bool {
        self.adds_up
    }
}

/// Rows of cells under named columns.
#[derive(Clone, Debug, Default)]
pub struct Table {
    columns: Vec<Column>,
    rows: Vec<Vec<Cell>>,
}

impl Table {
    /// A table with no rows.
    pub fn new(columns: Vec<Column>) -> Self {
        Self { columns, rows: Vec::new() }
    }

    /// Adds a row.
    ///
    /// # Panics
    /// If it does not have one cell for each column.
    pub fn push(&mut self, row: Vec<Cell>) {
        assert_eq!(row.len(), self.columns.len(), "one cell for each column");
        self.rows.push(row);
    }

    /// Adds the rows of a table with the same columns.
    pub fn append(&mut self, other: Self) {
        other.rows.into_iter().for_each(|row| self.push(row));
    }

    /// The columns.
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// The rows.
    pub fn rows(&self) -> &[Vec<Cell>] {
        &self.rows
    }

    /// The index of the column with this name, or this heading in text.
    pub fn position(&self, name: &str) -> Option<usize> {
        let columns = || self.columns.iter();
        let by_name = columns().position(|column| column.name == name);
        by_name.or_else(|| columns().position(|column| column.heading.as_deref() == Some(name)))
    }

    /// Sorts by a column, keys ascending and values descending. Equal rows keep their order.
    pub fn sort(&mut self, column: usize) {
        if self.columns[column].is_key {
            self.rows.sort_by(|a, b| a[column].compare(&b[column]));
        } else {
            self.rows.sort_by(|a, b| b[column].compare(&a[column]));
        }
    }

    /// Keeps the first `limit` rows, and returns how many were left out.
    pub fn truncate(&mut self, limit: usize) -> usize {
        let left_out = self.rows.len().saturating_sub(limit);
        self.rows.truncate(limit);
        left_out
    }
}
