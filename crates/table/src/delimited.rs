//! The CSV form.

use std::fmt::Write as _;
use std::io::{self, Write};

use crate::names::escape;
use crate::{Cell, Column, Table};

impl Table {
    /// Writes a header and the rows, with plain numbers.
    pub fn write_csv(&self, output: &mut dyn Write) -> io::Result<()> {
        let mut writer = csv::Writer::from_writer(output);
        writer.write_record(self.columns().iter().map(Column::name)).map_err(io_error)?;
        let mut field = String::new();
        for row in self.rows() {
            for cell in row {
                field.clear();
                push_field(&mut field, cell);
                writer.write_field(&field).map_err(io_error)?;
            }
            writer.write_record(None::<&[u8]>).map_err(io_error)?;
        }
        writer.flush()
    }
}

fn push_field(field: &mut String, cell: &Cell) {
    let Cell::Text(text) = cell else {
        return write!(field, "{cell}").expect("a string takes any text");
    };
    // A spreadsheet would run it as a formula.
    if text.trim_start().starts_with(['=', '+', '-', '@']) {
        field.push('\'');
    }
    field.push_str(&escape(text, &['\n', '\t']));
}

/// Keeps the error's kind, by which the caller knows a closed pipe.
fn io_error(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}

#[cfg(test)]
mod tests {
    use crate::*;

    #[test]
    fn names_stay_text_and_unknowns_stay_empty() {
        let columns = vec![Column::key("name", Content::Text), Column::value("n", Content::Count)];
        let mut table = Table::new(columns);
        table.push(vec!["=1+1".into(), (-3).into()]);
        table.push(vec!["f(a, \"b\")\x1b[2J".into(), Cell::Unknown]);
        let mut csv = Vec::new();
        table.write_csv(&mut csv).unwrap();
        assert_eq!(csv, b"name,n\n'=1+1,-3\n\"f(a, \"\"b\"\")\\u{1b}[2J\",\n");
    }
}
