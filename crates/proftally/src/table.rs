//! Rows as text, CSV or JSON, in the tools' own forms.

use std::io::{self, BufWriter, Write};
use std::sync::Arc;

use proftally_table::{self as table, Cell, Content, Screen, Summary};

use crate::Unit;

/// The value of a key, or of a table's cell.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Value {
    /// A whole number.
    Number(i128),
    /// A name.
    Text(Arc<str>),
    /// It is not known: empty in CSV and `null` in JSON, never 0.
    Unknown,
}

impl Value {
    /// The name, if it is one.
    pub fn as_text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }
}

impl From<u64> for Value {
    fn from(number: u64) -> Self {
        Self::Number(number.into())
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

/// A column's name, and how text shows its values. CSV and JSON have them as they are.
#[derive(Clone, Debug)]
pub struct Column(table::Column);

impl Column {
    /// Text, or a number that identifies.
    pub fn text(name: &str) -> Self {
        Self(table::Column::key(name, Content::Text))
    }

    /// A function's name. Text puts it last.
    pub fn function(name: &str) -> Self {
        Self(table::Column::key(name, Content::Function))
    }

    /// A count.
    pub fn number(name: &str) -> Self {
        Self::amount(name, Unit::Count)
    }

    /// A number in this unit, which text shows as `1.50 MiB` or `20.4 ms`.
    pub fn amount(name: &str, unit: Unit) -> Self {
        let content = match unit {
            Unit::Count => Content::Count,
            Unit::Nanoseconds => Content::Nanoseconds,
            Unit::Bytes => Content::Bytes,
        };
        Self(table::Column::value(name, content))
    }
}

/// The form of a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Aligned columns for people. The layout may change.
    Text,
    /// CSV with a header.
    Csv,
    /// One JSON object, whose `rows` has an object for each row.
    Json,
}

/// Rows under named columns. Names stay text in every form: no control character reaches a
/// terminal, and no formula a spreadsheet.
#[derive(Clone, Debug)]
pub struct Table(table::Table);

impl Table {
    /// A table with no rows.
    pub fn new(columns: impl IntoIterator<Item = Column>) -> Self {
        Self(table::Table::new(columns.into_iter().map(|column| column.0).collect()))
    }

    /// Adds a row.
    ///
    /// # Panics
    /// If it does not have one value for each column.
    pub fn push(&mut self, row: impl IntoIterator<Item = Value>) {
        let cell = |value: Value| match value {
            Value::Number(number) => Cell::Integer(number),
            Value::Text(text) => Cell::Text(text),
            Value::Unknown => Cell::Unknown,
        };
        self.0.push(row.into_iter().map(cell).collect());
    }

    /// Writes the headings and every row.
    pub fn write(&self, format: Format, output: impl Write) -> io::Result<()> {
        let mut output = BufWriter::new(output);
        match format {
            Format::Text => self.0.write_text(Screen::default(), &mut output)?,
            Format::Csv => self.0.write_csv(&mut output)?,
            Format::Json => self.0.write_json(&Summary::default(), &[], &mut output)?,
        }
        output.flush()
    }
}
