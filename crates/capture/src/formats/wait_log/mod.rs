//! The wait log: a table of the moments at which threads begin and end their waits.
//!
//! Whether the rows are in time order is known only at the end, and a pipe cannot be read twice.
//! So each row is kept in a few bytes, for a second pass in case [`Ahead`] cannot serve.

mod ahead;
mod header;
mod names;
mod record;
mod repeats;
mod replay;
mod rows;
mod sums;
mod time;

use std::io;
use std::ops::ControlFlow;

use ahead::Ahead;
use header::{Cells, Header};
use names::Names;
use record::Record;
use repeats::Repeats;
use replay::Replay;
use rows::{Row, Rows};
use sums::Sums;

use super::{is_checkpoint_due, outcome};
use crate::input::{Input, MAX_LINE};
use crate::text::{self, invalid, quoted};
use crate::{Damage, Error, Kind, Needs, Outcome, SeriesId, Sink, waits};

/// How far down the header may be.
const MAX_TITLE_LINES: usize = 50;

/// Whether `test` accepts the first header, which is an error if it cannot be used.
pub(super) fn has_header(head: &[u8], test: fn(&Result<(), String>) -> bool) -> bool {
    let header = text::lines(head).take(MAX_TITLE_LINES + 1).find_map(Header::parse);
    header.is_some_and(|header| test(&header.map(drop)))
}

pub(super) fn read(
    input: &mut Input<'_>,
    needs: &Needs,
    sink: &mut dyn Sink,
) -> Result<Outcome, Error> {
    let mut input = text::open(input)?;
    let mut line = 0;
    let header = loop {
        line += 1;
        if let Some(header) = Header::parse(input.line()?.ok_or(Error::UnknownFormat)?) {
            break header.map_err(|cause| invalid(line, cause))?;
        }
    };
    sink.series(SeriesId(0), &waits::series(false));
    let mut outcome = outcome("wait log", Kind::Waits);
    if !needs.kinds.contains(&Kind::Waits) {
        return Ok(outcome);
    }
    let (names, repeats, rows) = Default::default();
    let wants_checkpoints = sink.next_checkpoint().is_some();
    let sends_each_wait = needs.times || wants_checkpoints;
    // Without a second thread, the second pass does the work.
    let ahead = if sends_each_wait { None } else { Ahead::start().ok() };
    let mut reader = Reader { header, line, names, repeats, rows, ahead, sink };
    outcome.damage = reader.read_rows(&mut input)?;
    let Reader { names, rows, ahead, .. } = reader;
    let Some((first, last)) = rows.span().filter(|_| !sink.is_done()) else { return Ok(outcome) };
    outcome.clock_start = Some(first);
    outcome.elapsed = Some(last - first);

    let mut sums = Sums::default();
    outcome.warnings = if let Some(ahead) = ahead {
        let replay;
        (replay, sums) = ahead.finish(names.objects());
        replay.finish(last, &mut sums)
    } else {
        let mut replay = Replay::new(names.objects().to_vec(), first, rows.is_in_order());
        let receiver: &mut dyn Sink = if sends_each_wait { sink } else { &mut sums };
        rows.in_order(wants_checkpoints, |row| {
            if wants_checkpoints && is_checkpoint_due(row.time - first, receiver) {
                replay.send_before(row.time, receiver);
                receiver.checkpoint(row.time - first);
            }
            if receiver.is_done() {
                return ControlFlow::Break(());
            }
            replay.push(row, receiver);
            ControlFlow::Continue(())
        })?;
        if receiver.is_done() {
            return Ok(outcome);
        }
        replay.finish(last, receiver)
    };
    sums.send(sink);
    Ok(outcome)
}

struct Reader<'a> {
    header: Header,
    /// The number of the latest line.
    line: u64,
    names: Names,
    repeats: Repeats,
    rows: Rows,
    /// For a caller that needs no times, as long as the rows are in order.
    ahead: Option<Ahead>,
    sink: &'a mut dyn Sink,
}

impl Reader<'_> {
    fn read_rows(&mut self, input: &mut Input<'_>) -> Result<Option<Damage>, Error> {
        let mut record = Record::new(self.header.delimiter);
        loop {
            if self.sink.is_done() {
                return Ok(None);
            }
            let length = self.read_plain_rows(input.peek(1)?)?;
            input.advance(length);

            let (offset, first_line) = (input.offset(), self.line + 1);
            record.clear();
            while !record.is_closed() && record.text().len() <= MAX_LINE {
                let Some(line) = input.line()? else { break };
                self.line += 1;
                record.add_line(line);
            }
            let is_whole = record.text().ends_with(b"\n");
            let row = match record.text() {
                [] => return Ok(None),
                _ if !record.is_closed() => Err("a quote is never closed".into()),
                _ => self.parse_record(&record, is_whole),
            };
            match row {
                Ok(row) => row.map_or(Ok(()), |row| self.push(row))?,
                Err(cause) if is_whole || self.line > first_line => {
                    return Err(invalid(first_line, cause));
                }
                Err(cause) => {
                    return Ok(Some(Damage::new(offset, format!("the last row is cut: {cause}"))));
                }
            }
        }
    }

    /// Takes the whole lines at the start of `window` that hold a valid row and no quotes, and
    /// returns their length. Programs write little else, and it needs no CSV parser.
    fn read_plain_rows(&mut self, window: &[u8]) -> Result<usize, Error> {
        let mut rest = window;
        while let Some((row, length)) =
            self.repeats.find(rest, &self.header).or_else(|| self.parse_plain(rest))
        {
            self.push(row)?;
            self.line += 1;
            rest = &rest[length..];
        }
        Ok(window.len() - rest.len())
    }

    #[inline]
    fn push(&mut self, row: Row) -> io::Result<()> {
        self.rows.push(row)?;
        match &mut self.ahead {
            Some(ahead) if self.rows.is_in_order() => ahead.push(row, self.names.objects()),
            ahead => *ahead = None,
        }
        Ok(())
    }

    fn parse_plain(&mut self, text: &[u8]) -> Option<(Row, usize)> {
        let (cells, length) = self.header.split_plain(text)?;
        let row = self.parse_row(&cells).ok()?;
        self.repeats.remember(&text[..length], row, &self.header);
        Some((row, length))
    }

    /// Blank rows, comments and repeats of the header are no rows.
    fn parse_record(&mut self, record: &Record, is_whole: bool) -> Result<Option<Row>, String> {
        if record.cells().all(<[u8]>::is_empty) {
            return Ok(None);
        }
        let row = self.header.select(record, is_whole).and_then(|cells| {
            if !is_whole && self.looks_cut(&cells) {
                return Err("its last cell is shorter than in the rows above".into());
            }
            self.parse_row(&cells)
        });
        match row {
            Err(_) if is_comment(record) => Ok(None),
            Err(cause) => match Header::parse(record.text()) {
                Some(header) if header.as_ref() == Ok(&self.header) => Ok(None),
                Some(_) => Err("this header differs from the first".into()),
                None => Err(cause),
            },
            Ok(row) => Ok(Some(row)),
        }
    }

    /// People leave out the last line end, so only a last cell that seems incomplete is damage.
    fn looks_cut(&self, cells: &Cells<'_>) -> bool {
        match self.header.last_column() {
            Some(header::Column::Time) => {
                let time = time::parse(cells.time, &self.header).unwrap_or(0);
                self.rows.span().is_some_and(|(first, _)| time < first)
            }
            Some(header::Column::Thread) => self.names.only_begins_a_thread(cells.thread),
            Some(header::Column::Object) => self.names.only_begins_an_object(cells.object),
            _ => false,
        }
    }

    #[inline(always)]
    fn parse_row(&mut self, cells: &Cells<'_>) -> Result<Row, String> {
        let time = time::parse(cells.time, &self.header)?;
        let event = <[u8; 4]>::try_from(cells.event).map(|word| word.map(|byte| byte | 0x20));
        let is_wait = match event.as_ref() {
            Ok(b"wait") => true,
            Ok(b"wake") => false,
            _ => return Err(format!("the event {} is neither wait nor wake", quoted(cells.event))),
        };
        if cells.thread.is_empty() {
            return Err("the thread is missing".into());
        }
        let object = self.names.object(cells.kind, cells.object, self.sink)?;
        Ok(Row { time, thread: self.names.thread(cells.thread, self.sink), object, is_wait })
    }
}

/// A spreadsheet's `#REF!` in place of a time does not make a row a comment.
fn is_comment(record: &Record) -> bool {
    let is_event = |cell: &[u8]| [b"wait", b"wake"].iter().any(|it| cell.eq_ignore_ascii_case(*it));
    match record.text() {
        [b'#', b'A'..=b'Z' | b'#', ..] => !record.cells().any(is_event),
        text => text.starts_with(b"#"),
    }
}
