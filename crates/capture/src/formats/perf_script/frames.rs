//! The lines of call chains. Most repeat, so each distinct one is parsed once.

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use memchr::memmem;

use super::header::Header;
use crate::formats::definitions::UNKNOWN;
use crate::{Frame, FrameId, Line, Sink, text};

const INLINED: &[u8] = b"inlined";
/// The fields that can follow a symbol where no DSO does.
const LATER_FIELDS: [&[u8]; 3] = [b" ilen:", b" insn:", b" ABI:"];

/// A distinct line, by its position in [`Frames`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct LineId(u32);

#[derive(Default)]
pub(super) struct Frames {
    lines: IndexMap<Box<[u8]>, Known, RandomState>,
    /// The frames that take several lines: inlined functions, and source lines.
    groups: HashMap<Box<[LineId]>, FrameId>,
    defined: u32,
    /// Some line has ended in its DSO.
    pub has_images: bool,
}

#[derive(Clone, Copy)]
struct Known {
    /// `None` for a source line.
    address: Option<u64>,
    is_inlined: bool,
    /// The frame of this line alone, once it is defined.
    frame: Option<FrameId>,
}

impl Frames {
    /// The line, if it is `ADDRESS SYMBOL+OFFSET (DSO)` or a part of that.
    #[inline]
    pub(super) fn address_line(&mut self, line: &[u8]) -> Option<LineId> {
        if let Some((index, _, known)) = self.lines.get_full(line) {
            return known.address.map(|_| LineId(index as u32));
        }
        // The sample of a thread named `cc1` starts like an address too.
        let symbol = Symbol::parse(line).filter(|_| Header::timed(line).is_none())?;
        self.has_images |= !symbol.image.is_empty();
        let is_inlined = symbol.image == INLINED;
        let known = Known { address: Some(symbol.address), is_inlined, frame: None };
        // What follows the DSO differs from sample to sample, and is not worth keeping.
        let kept =
            if line[symbol.end..].trim_ascii().is_empty() { line } else { &line[..symbol.end] };
        Some(self.add(kept, known))
    }

    /// The line, if it is what `-F +srcline` puts under an address.
    pub(super) fn source_line(&mut self, line: &[u8]) -> Option<LineId> {
        if let Some((index, _, known)) = self.lines.get_full(line) {
            return known.address.is_none().then_some(LineId(index as u32));
        }
        let is_inlined = Source::parse(line)?.is_inlined;
        Some(self.add(line, Known { address: None, is_inlined, frame: None }))
    }

    /// Takes the first frame from `lines`, which start with an address.
    #[inline]
    pub(super) fn take_frame(&mut self, lines: &mut &[LineId], sink: &mut dyn Sink) -> FrameId {
        let (group, rest) = lines.split_at(self.lines_of_first_frame(lines));
        *lines = rest;
        if let [only] = group {
            if let Some(frame) = self.known(*only).frame {
                return frame;
            }
            let frame = self.define(group, sink);
            self.lines[only.0 as usize].frame = Some(frame);
            return frame;
        }
        if let Some(&frame) = self.groups.get(group) {
            return frame;
        }
        let frame = self.define(group, sink);
        self.groups.insert(group.into(), frame);
        frame
    }

    /// perf lists inlined functions before the one that holds them, all at one address. It also
    /// calls a function inlined whose symbol has another name, and then no holder follows.
    #[inline]
    fn lines_of_first_frame(&self, lines: &[LineId]) -> usize {
        let first = self.known(lines[0]);
        let mut is_inlined = first.is_inlined;
        for (position, &line) in lines.iter().enumerate().skip(1) {
            let known = self.known(line);
            if known.address.is_none() {
                is_inlined |= known.is_inlined;
            } else if is_inlined && known.address == first.address {
                is_inlined = known.is_inlined;
            } else {
                return position;
            }
        }
        lines.len()
    }

    #[cold]
    fn define(&mut self, group: &[LineId], sink: &mut dyn Sink) -> FrameId {
        let mut frame = Frame { is_final: true, ..Frame::default() };
        let mut functions: Vec<Line<'_>> = Vec::new();
        for line in group {
            let (text, known) = self.lines.get_index(line.0 as usize).expect("a known line");
            if let Some(symbol) = known.address.and_then(|_| Symbol::parse(text)) {
                frame.address = symbol.address;
                if !matches!(symbol.image, INLINED | UNKNOWN | b"unknown") {
                    frame.image = symbol.image;
                }
                functions.push(Line { function: without_version(symbol.name), ..Line::default() });
            } else if let (Some(source), Some(function)) =
                (Source::parse(text), functions.last_mut())
            {
                (function.file, function.line) = (source.file, source.line);
            }
        }
        functions.retain(|line| !matches!(line.function, b"" | UNKNOWN));
        let id = FrameId(self.defined);
        self.defined += 1;
        sink.define_frame(id, &Frame { lines: &functions, ..frame });
        id
    }

    #[inline]
    fn known(&self, line: LineId) -> &Known {
        &self.lines[line.0 as usize]
    }

    fn add(&mut self, line: &[u8], known: Known) -> LineId {
        let entry = self.lines.entry(line.into());
        let id = LineId(entry.index() as u32);
        entry.or_insert(known);
        id
    }
}

/// `ADDRESS SYMBOL+OFFSET (DSO)`, of which only the address must be there.
pub(super) struct Symbol<'a> {
    address: u64,
    pub name: &'a [u8],
    pub image: &'a [u8],
    /// Where in the line these end.
    end: usize,
}

impl<'a> Symbol<'a> {
    pub(super) fn parse(line: &'a [u8]) -> Option<Self> {
        let digits = text::words(line).next().filter(|word| !word.starts_with(b"0x"))?;
        let address = text::hex(digits)?;
        let rest = &line.trim_ascii_start()[digits.len()..];
        let (name, image, length) = match find_image(rest) {
            Some((open, close)) => (&rest[..open], &rest[open + 1..close], close + 1),
            None => {
                let later = LATER_FIELDS.iter().filter_map(|field| memmem::find(rest, field));
                let length = later.min().unwrap_or(rest.len());
                (&rest[..length], &[][..], length)
            }
        };
        let [name, image] = [name.trim_ascii(), image].map(without_offset);
        Some(Self { address, name, image, end: line.len() - rest.len() + length })
    }
}

/// The parentheses around the DSO. Both it and the symbol can have others.
fn find_image(text: &[u8]) -> Option<(usize, usize)> {
    let mut after_offset = None;
    let mut like_path = None;
    for blank in memmem::find_iter(text, b" (") {
        let (before, inside) = (&text[..blank], &text[blank + 2..]);
        if before.ends_with(UNKNOWN) || without_offset(before).len() < before.len() {
            after_offset = after_offset.or(Some(blank + 1));
        } else if matches!(inside, [b'/' | b'[', ..]) || inside.starts_with(b"inlined)") {
            like_path = Some(blank + 1);
        }
    }
    let open = after_offset.or(like_path)?;
    let mut depth = 0;
    for at in memchr::memchr2_iter(b'(', b')', &text[open..]) {
        depth += if text[open + at] == b'(' { 1 } else { -1 };
        if depth == 0 {
            return Some((open, open + at));
        }
    }
    None
}

fn without_offset(text: &[u8]) -> &[u8] {
    let digits = text.iter().rev().take_while(|byte| byte.is_ascii_hexdigit()).count();
    text[..text.len() - digits].strip_suffix(b"+0x").unwrap_or(text)
}

/// `read` for `read@@GLIBC_2.2.5`, as a perf.data's function is called. `read@plt` is another.
fn without_version(name: &[u8]) -> &[u8] {
    let is_of_version = |byte: &u8| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'@' | b'_' | b'.');
    match text::split_once(name, b'@') {
        Some((function @ [_, ..], version @ [b'@' | b'A'..=b'Z', ..]))
            if version.iter().all(is_of_version) =>
        {
            function
        }
        _ => name,
    }
}

/// `FILE:LINE`, or `DSO[ADDRESS]` where that is not known.
struct Source<'a> {
    file: &'a [u8],
    line: u32,
    is_inlined: bool,
}

impl<'a> Source<'a> {
    fn parse(line: &'a [u8]) -> Option<Self> {
        let text = line.trim_ascii();
        let place = text.strip_suffix(b" (inlined)");
        let unknown = Self { file: &[], line: 0, is_inlined: place.is_some() };
        let place = place.unwrap_or(text);
        if let Some(open) = place.strip_suffix(b"]") {
            return text::hex(&open[memchr::memrchr(b'[', open)? + 1..]).map(|_| unknown);
        }
        let place = &place[..memmem::find(place, b" (discriminator").unwrap_or(place.len())];
        let (file, digits) = place.split_at(memchr::memrchr(b':', place)?);
        let number = text::decimal(&digits[1..])?.try_into().ok()?;
        Some(if file == b"??" { unknown } else { Self { file, line: number, ..unknown } })
    }
}
