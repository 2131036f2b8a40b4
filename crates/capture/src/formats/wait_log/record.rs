//! One CSV record, which quotes can stretch over several lines.

use csv_core::{ReadFieldResult, Reader, ReaderBuilder, Terminator};

pub(super) struct Record {
    parser: Reader,
    text: Vec<u8>,
    /// The cells without their quotes, end to end.
    content: Vec<u8>,
    ends: Vec<usize>,
    is_closed: bool,
}

impl Record {
    pub(super) fn new(delimiter: u8) -> Self {
        let parser =
            ReaderBuilder::new().delimiter(delimiter).terminator(Terminator::Any(b'\n')).build();
        Self { parser, text: Vec::new(), content: Vec::new(), ends: Vec::new(), is_closed: false }
    }

    pub(super) fn clear(&mut self) {
        self.parser.reset();
        self.text.clear();
        self.content.clear();
        self.ends.clear();
        self.is_closed = false;
    }

    pub(super) fn add_line(&mut self, line: &[u8]) {
        self.text.extend_from_slice(line);
        self.parse(line);
        if !line.ends_with(b"\n") {
            self.parse(b"\n");
        }
        self.is_closed |= self.text == b"\n";
    }

    /// Whether the latest line ended outside quotes.
    pub(super) fn is_closed(&self) -> bool {
        self.is_closed
    }

    /// The lines as they were written.
    pub(super) fn text(&self) -> &[u8] {
        &self.text
    }

    /// The cells, without the blanks around them.
    pub(super) fn cells(&self) -> impl Iterator<Item = &[u8]> {
        let starts = [&0].into_iter().chain(&self.ends);
        starts.zip(&self.ends).map(|(&start, &end)| self.content[start..end].trim_ascii())
    }

    fn parse(&mut self, mut text: &[u8]) {
        let mut filled = self.content.len();
        self.content.resize(filled + text.len(), 0);
        while !text.is_empty() {
            let (result, read, written) = self.parser.read_field(text, &mut self.content[filled..]);
            text = &text[read..];
            filled += written;
            if let ReadFieldResult::Field { record_end } = result {
                self.ends.push(filled);
                self.is_closed = record_end;
            }
        }
        self.content.truncate(filled);
    }
}
