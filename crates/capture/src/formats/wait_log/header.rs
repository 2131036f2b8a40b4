//! The header row, and how it divides the other rows into cells.

use super::record::Record;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Column {
    Time,
    Thread,
    Event,
    Kind,
    Object,
}

/// A row's cells, without the blanks around them. Those of absent columns are empty.
pub(super) struct Cells<'a> {
    pub time: &'a [u8],
    pub thread: &'a [u8],
    pub event: &'a [u8],
    pub kind: &'a [u8],
    pub object: &'a [u8],
}

impl<'a> From<[&'a [u8]; 5]> for Cells<'a> {
    fn from([time, thread, event, kind, object]: [&'a [u8]; 5]) -> Self {
        Self { time, thread, event, kind, object }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Header {
    pub delimiter: u8,
    /// Nanoseconds in a unit of the time column.
    pub time_unit: u64,
    /// `None` for a column that is not ours.
    columns: Vec<Option<Column>>,
}

impl Header {
    /// `None` if the line names too few of our columns to be a header; an error if it is one, but
    /// cannot be used.
    pub(super) fn parse(line: &[u8]) -> Option<Result<Self, String>> {
        let line = line.strip_prefix(b"#").unwrap_or(line);
        let lower_case = line.to_ascii_lowercase();
        ["thread", "event"]
            .iter()
            .find_map(|name| memchr::memmem::find(&lower_case, name.as_bytes()))?;
        [b',', b';', b'\t', b'|'].into_iter().find_map(|delimiter| {
            let mut record = Record::new(delimiter);
            record.add_line(line);
            let names: Vec<_> = record.cells().map(plain_name).collect();
            let has = |wanted: &str| names.iter().any(|name| name == wanted);
            let has_time = names.iter().any(|name| name.starts_with("time"));
            let ours =
                ["thread", "event", "kind", "object"].into_iter().filter(|it| has(it)).count();
            // The reports of read-values name a thread, an event and times too.
            let is_report = has("value") && has("timeenabled");
            (ours + usize::from(has_time) >= 3 && (has_time || has("event")) && !is_report).then(
                || match line.trim_ascii().contains(&b'\r') {
                    true => Err("lines end in CR alone; save the file with LF or CRLF".into()),
                    false => Self::from_names(&names, delimiter),
                },
            )
        })
    }

    fn from_names(names: &[String], delimiter: u8) -> Result<Self, String> {
        let mut header = Self { delimiter, time_unit: 0, columns: Vec::new() };
        for name in names {
            let column = match name.as_str() {
                "timeus" | "timeµs" | "timeμs" | "timens" => {
                    header.time_unit = if name == "timens" { 1 } else { 1000 };
                    Some(Column::Time)
                }
                "thread" => Some(Column::Thread),
                "event" => Some(Column::Event),
                "kind" => Some(Column::Kind),
                "object" => Some(Column::Object),
                _ => None,
            };
            if let Some(column) = column.filter(|_| header.columns.contains(&column)) {
                let name = format!("{column:?}").to_lowercase();
                return Err(format!("the header has two {name} columns; keep one"));
            }
            header.columns.push(column);
        }
        if header.time_unit == 0 {
            return Err("a wait log needs a column time_us or time_ns, to tell the unit".into());
        }
        match [(Column::Thread, "thread"), (Column::Event, "event")]
            .iter()
            .find(|(column, _)| !header.columns.contains(&Some(*column)))
        {
            Some((_, name)) => Err(format!("a wait log needs a column {name}")),
            None => Ok(header),
        }
    }

    pub(super) fn last_column(&self) -> Option<Column> {
        *self.columns.last()?
    }

    /// The cells and the length of the first line, if it is whole, has no quotes and has exactly
    /// the header's columns.
    #[inline]
    pub(super) fn split_plain<'a>(&self, text: &'a [u8]) -> Option<(Cells<'a>, usize)> {
        let mut cells: [&[u8]; 5] = [&[]; 5];
        let mut start = 0;
        for (index, column) in self.columns.iter().enumerate() {
            let end = start + self.cell_length(&text[start..])?;
            let expected = if index + 1 == self.columns.len() { b'\n' } else { self.delimiter };
            if text[end] != expected {
                return None;
            }
            if let Some(column) = column {
                cells[*column as usize] = text[start..end].trim_ascii();
            }
            start = end + 1;
        }
        Some((cells.into(), start))
    }

    /// The first cell and all that follows it, if that is the time's column.
    #[inline]
    pub(super) fn split_time<'a>(&self, text: &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
        self.columns.first().filter(|&&first| first == Some(Column::Time))?;
        Some(text.split_at(self.cell_length(text)?))
    }

    /// The distance to the next delimiter, quote or line end. Cells are too short for `memchr`.
    #[inline]
    fn cell_length(&self, text: &[u8]) -> Option<usize> {
        const ONES: u64 = 0x0101_0101_0101_0101;
        text.as_chunks().0.iter().enumerate().find_map(|(index, &bytes)| {
            let equal = |byte: u8| {
                let differs = u64::from_le_bytes(bytes) ^ (u64::from(byte) * ONES);
                differs.wrapping_sub(ONES) & !differs & (0x80 * ONES)
            };
            let found = equal(self.delimiter) | equal(b'\n') | equal(b'"');
            (found != 0).then(|| index * 8 + found.trailing_zeros() as usize / 8)
        })
    }

    /// Our cells of a record. A whole one may leave out empty cells at its end.
    pub(super) fn select<'a>(
        &self,
        record: &'a Record,
        is_whole: bool,
    ) -> Result<Cells<'a>, String> {
        let (expected, found) = (self.columns.len(), record.cells().count());
        let has_more = record.cells().skip(expected).any(|cell| !cell.is_empty());
        if has_more || (found < expected && !is_whole) {
            return Err(format!("it has {found} cells where the header has {expected}"));
        }
        let mut cells: [&[u8]; 5] = [&[]; 5];
        for (column, cell) in self.columns.iter().zip(record.cells()) {
            if let Some(column) = column {
                cells[*column as usize] = cell;
            }
        }
        Ok(cells.into())
    }
}

/// A name in lower case, with only its letters and digits: `Time (us)` is `time_us`.
pub(super) fn plain_name(name: &[u8]) -> String {
    String::from_utf8_lossy(name).to_lowercase().chars().filter(|c| c.is_alphanumeric()).collect()
}
