//! The table of `perf report -T`, and its raw form.

use std::borrow::Cow;
use std::io::{self, Write};

use foldhash::HashMap;
use proftally_table::printable;

use crate::values::{Event, Row, Values};

#[derive(Clone, Copy)]
pub(crate) struct Layout {
    pub(crate) is_raw: bool,
    pub(crate) has_names: bool,
    pub(crate) has_totals: bool,
}

/// A cell. Numbers stay numbers until they are written, since there can be millions.
#[derive(Clone, Copy)]
enum Field<'a> {
    Id(i32),
    Count(u64),
    Text(&'a str),
}

/// A line of the table: a thread as perf knows it, or the total.
struct Line<'a> {
    ids: [Field<'a>; 2],
    name: Cow<'a, str>,
}

impl Layout {
    pub(crate) fn write(
        self,
        values: &Values,
        rows: &[&Row],
        output: &mut dyn Write,
    ) -> io::Result<()> {
        let events: Vec<&Event> = values.read_order.iter().map(|&it| &values.events[it]).collect();
        let (mut lines, mut counts) = by_ids(values, rows);
        if self.has_totals {
            lines.push(Line { ids: [Field::Text("total"), Field::Text("-")], name: "".into() });
            counts.extend(events.iter().map(|event| event.total.map_or(0, |total| total.value)));
        }
        let names: Vec<_> = events.iter().map(|event| printable(&event.name)).collect();
        let numbers: Vec<_> = events.iter().map(|event| format!("{:x}", event.number)).collect();
        let count = |event: usize, count: u64| match events[event].is_supported {
            true => Field::Count(count),
            false => Field::Text("<not supported>"),
        };

        let mut heading = vec!["PID", "TID"];
        match self.is_raw {
            true => heading.extend(["Name", "Raw", "Count"]),
            false => heading.extend(names.iter().map(|name| &**name)),
        }
        if self.has_names {
            heading.push("Thread");
        }
        let mut fields: Vec<_> = heading.iter().copied().map(Field::Text).collect();
        for (line, counts) in lines.iter().zip(counts.chunks(events.len().max(1))) {
            let counts = counts.iter().enumerate().map(|(event, &it)| (event, count(event, it)));
            let name = self.has_names.then_some(Field::Text(&line.name));
            if self.is_raw {
                for (event, count) in counts {
                    let rest = [Field::Text(&names[event]), Field::Text(&numbers[event]), count];
                    fields.extend(line.ids.into_iter().chain(rest).chain(name));
                }
            } else {
                fields
                    .extend(line.ids.into_iter().chain(counts.map(|(_, count)| count)).chain(name));
            }
        }
        self.write_aligned(&fields, heading.len(), output)?;
        if values.is_sampled() {
            writeln!(output, "# estimated from sample periods")?;
        }
        Ok(())
    }

    fn write_aligned(
        self,
        fields: &[Field<'_>],
        columns: usize,
        output: &mut dyn Write,
    ) -> io::Result<()> {
        let mut digits = itoa::Buffer::new();
        let mut widths = vec![0; columns];
        for (field, column) in fields.iter().zip((0..columns).cycle()) {
            widths[column] = widths[column].max(field.text(&mut digits).len());
        }
        if self.has_names {
            // Names come last and to the left, so that they may have blanks.
            widths[columns - 1] = 0;
        }
        let mut text = Vec::new();
        for (index, line) in fields.chunks(columns).enumerate() {
            text.clear();
            for (field, width) in line.iter().zip(&widths) {
                let field = field.text(&mut digits);
                text.resize(text.len() + 2 + width.saturating_sub(field.len()), b' ');
                text.extend_from_slice(field.as_bytes());
            }
            if index == 0 {
                text[0] = b'#';
            }
            text.truncate(text.trim_ascii_end().len());
            text.push(b'\n');
            output.write_all(&text)?;
        }
        Ok(())
    }
}

impl<'a> Field<'a> {
    fn text(self, digits: &'a mut itoa::Buffer) -> &'a str {
        match self {
            Self::Id(id) => digits.format(id),
            Self::Count(count) => digits.format(count),
            Self::Text(text) => text,
        }
    }
}

/// The lines, and their counts one line after the other. perf adds up threads that had the same ids.
fn by_ids<'a>(values: &Values, rows: &[&'a Row]) -> (Vec<Line<'a>>, Vec<u64>) {
    let width = values.read_order.len();
    let (mut lines, mut counts) = (Vec::new(), Vec::new());
    let mut known = HashMap::default();
    for row @ Row { key, .. } in rows {
        let line = match values.has_reused_ids {
            true => *known.entry((key.capture, key.pid, key.tid)).or_insert(lines.len()),
            false => lines.len(),
        };
        if line == lines.len() {
            let ids = [key.pid, key.tid].map(|id| Field::Id(id.unwrap_or(-1)));
            lines.push(Line { ids, name: printable(key.thread.as_deref().unwrap_or("[unknown]")) });
            counts.resize(lines.len() * width, 0_u64);
        }
        for (sum, &event) in counts[line * width..].iter_mut().zip(&values.read_order) {
            *sum = sum.saturating_add(row.count(event).map_or(0, |count| count.value));
        }
    }
    (lines, counts)
}
