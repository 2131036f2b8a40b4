//! The JSON form.

use std::io::{self, Write};

use serde::{Serialize, Serializer};
use serde_json::ser::Formatter;

use crate::cell::rounded;
use crate::names::is_control;
use crate::{Cell, Column, Table};

const SCHEMA: u32 = 1;

/// Named facts about a whole report, in the order they were set.
#[derive(Clone, Debug, Default)]
pub struct Summary(serde_json::Map<String, serde_json::Value>);

impl Summary {
    /// Sets a fact.
    pub fn set(&mut self, name: &str, value: impl Into<Cell>) {
        let value = serde_json::to_value(value.into()).unwrap_or_default();
        self.0.insert(name.to_owned(), value);
    }

    /// Sets a list of smaller summaries, such as one for each event.
    pub fn set_list(&mut self, name: &str, items: impl IntoIterator<Item = Self>) {
        self.0.insert(name.to_owned(), items.into_iter().map(|item| item.0).collect());
    }
}

impl Table {
    /// Writes one object with the schema's version, the summary, the rows and the warnings.
    pub fn write_json(
        &self,
        summary: &Summary,
        warnings: &[String],
        output: &mut dyn Write,
    ) -> io::Result<()> {
        write!(output, "{{\"schema\":{SCHEMA},\n\"summary\":")?;
        write_json_value(output, &summary.0)?;
        write!(output, ",\n\"rows\":[")?;
        for (index, row) in self.rows().enumerate() {
            output.write_all(if index == 0 { b"\n" } else { b",\n" })?;
            write_json_value(output, &Row(self.columns(), row))?;
        }
        write!(output, "],\n\"warnings\":")?;
        write_json_value(output, &warnings)?;
        writeln!(output, "}}")
    }
}

/// Writes any value as JSON that holds no control character.
pub fn write_json_value<W: Write + ?Sized>(
    output: &mut W,
    value: &impl Serialize,
) -> io::Result<()> {
    Ok(value.serialize(&mut serde_json::Serializer::with_formatter(output, EscapeControls))?)
}

struct Row<'a>(&'a [Column], &'a [Cell]);

impl Serialize for Row<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(Column::name).zip(self.1))
    }
}

impl Serialize for Cell {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Cell::Unknown => serializer.serialize_none(),
            Cell::Text(text) => serializer.serialize_str(text),
            Cell::Integer(number) => serializer.serialize_i128(*number),
            Cell::Real(number) => serializer.serialize_f64(rounded(*number)),
            Cell::Flag(flag) => serializer.serialize_bool(*flag),
        }
    }
}

/// JSON itself allows the control characters above ASCII's, which a terminal would obey.
struct EscapeControls;

impl Formatter for EscapeControls {
    fn write_string_fragment<W>(&mut self, writer: &mut W, fragment: &str) -> io::Result<()>
    where
        W: ?Sized + Write,
    {
        let mut start = 0;
        for (at, control) in fragment.char_indices().filter(|&(_, c)| is_control(c)) {
            write!(writer, "{}\\u{:04x}", &fragment[start..at], u32::from(control))?;
            start = at + control.len_utf8();
        }
        writer.write_all(&fragment.as_bytes()[start..])
    }
}

#[cfg(test)]
mod tests {
    use crate::*;

    #[test]
    fn names_read_back_exactly_and_hold_no_control_character() {
        let name = "a\u{9b}2J\x1b\"é";
        let mut table = Table::new(vec![Column::key("name", Content::Text)]);
        table.push(vec![name.into()]);
        let mut json = Vec::new();
        table.write_json(&Summary::default(), &[], &mut json).unwrap();
        let json = String::from_utf8(json).unwrap();
        assert!(!json.contains(['\u{9b}', '\x1b']));
        let value: serde_json::Value = serde_json::from_str(&json).unwrap();
        assert_eq!(value["rows"][0]["name"], name);
    }
}
