//! The text that `perf script` prints: a line for each sample, and under it a line for each frame.
//!
//! People paste it into bug reports, so it may have lost its tabs and gained other lines.

mod frames;
mod header;
mod reader;
mod tables;

use frames::Symbol;
use header::Header;
use reader::Reader;

use super::HEAD_LENGTH;
use crate::input::Input;
use crate::{Error, Needs, Outcome, Sink, text};

/// So many lines of other text may come before the first sample.
const MAX_PREAMBLE: usize = 20;
/// A tab, and an address padded to 16 digits.
const FRAME_INDENT: usize = 17;

#[derive(Clone, Copy, PartialEq)]
enum Layout {
    Timed,
    Untimed,
}

pub(super) fn recognizes(head: &[u8]) -> bool {
    layout(head).is_some()
}

fn layout(head: &[u8]) -> Option<Layout> {
    // The kernel's own tracer prints events in much the same way.
    if head.starts_with(b"# tracer:") {
        return None;
    }
    let is_content = |line: &&[u8]| !matches!(line.trim_ascii(), [] | [b'#', ..]);
    let lines: Vec<&[u8]> = text::lines(head).filter(is_content).collect();
    let is_frame = |line: &[u8]| {
        is_padded_frame(line) || Symbol::parse(line).is_some_and(|it| !it.image.is_empty())
    };
    // A stack that has lost its start may come first.
    let preamble = MAX_PREAMBLE + lines.iter().take_while(|line| is_frame(line)).count();
    for (index, line) in lines.iter().enumerate().take(preamble) {
        let Some(header) = Header::timed(line) else { continue };
        let has_frames = lines.get(index + 1).is_some_and(|next| is_frame(next));
        let has_task = header.tid.is_some() || header.cpu.is_some() || header.period.is_some();
        if has_frames || !header.frame.is_empty() || has_task && !header.event.is_empty() {
            return Some(Layout::Timed);
        }
    }
    let whole = || lines.iter().filter(|line| line.ends_with(b"\n"));
    let has_symbol = |line: &&&[u8]| {
        Symbol::parse(Header::untimed(line).frame).is_some_and(|it| {
            let start = if it.name.is_empty() { it.image } else { it.name };
            start.first().is_some_and(|first| !first.is_ascii_digit())
        })
    };
    // Source lines can double the number of lines.
    let has_symbols = whole().filter(has_symbol).count() * 2 >= whole().count().max(1)
        && whole().next().is_some_and(|first| has_symbol(&first));
    let has_chains = lines.iter().take(MAX_PREAMBLE).any(|line| is_padded_frame(line));
    (has_chains || has_symbols).then_some(Layout::Untimed)
}

fn is_padded_frame(line: &[u8]) -> bool {
    line.starts_with(b"\t")
        && line.get(FRAME_INDENT).is_some_and(u8::is_ascii_whitespace)
        && text::hex(line[..FRAME_INDENT].trim_ascii_start()).is_some()
}

pub(super) fn read(
    input: &mut Input<'_>,
    needs: &Needs,
    sink: &mut dyn Sink,
) -> Result<Outcome, Error> {
    let mut input = text::open(input)?;
    let head = input.peek(HEAD_LENGTH)?;
    let layout = layout(&head[..head.len().min(HEAD_LENGTH)]).ok_or(Error::UnknownFormat)?;
    let mut reader = Reader::new(layout, needs, sink);
    for number in 1.. {
        let offset = input.offset();
        let Some(line) = input.line()? else { break };
        if !line.ends_with(b"\n") && reader.is_cut(line, offset) {
            break;
        }
        if !reader.add_line(line, number, offset)? {
            break;
        }
    }
    Ok(reader.finish())
}
