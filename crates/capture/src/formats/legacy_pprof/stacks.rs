//! The stacks of a legacy profile, and the names that the profile itself gives their addresses.

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use memchr::memmem;

use crate::formats::MAX_DEPTH;
use crate::formats::expansion::{Expansion, frame_size};
use crate::{Chain, Error, Frame, FrameId, Kind, Line, Measure, Needs, Sink, Stack, text};

/// What the addresses of a stack point to.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Addresses {
    /// Each is a return address.
    #[default]
    Returns,
    /// The first is an interrupted instruction, and the others are return addresses.
    InstructionFirst,
    /// They are the keys of the names, as they stand.
    Exact,
}

/// A function at an address. An empty file and line 0 are unknown.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Function {
    pub name: Box<[u8]>,
    pub file: Box<[u8]>,
    pub line: u32,
}

impl Function {
    /// A function at `FILE:LINE`, or in a file alone.
    pub(super) fn at(name: &[u8], place: &[u8]) -> Self {
        let colon = memchr::memrchr(b':', place).filter(|&colon| {
            place[colon + 1..].iter().all(|&byte| byte.is_ascii_digit() || byte == b'-')
        });
        let (file, line) = match colon {
            Some(colon) => (&place[..colon], text::decimal(&place[colon + 1..]).unwrap_or(0)),
            None => (place, 0),
        };
        Self { name: name.into(), file: file.into(), line: line.try_into().unwrap_or(0) }
    }
}

/// An address and its functions, the innermost inlined one first.
type Named = (u64, Vec<Function>);

#[derive(Default)]
pub(super) struct Stacks {
    pub addresses: Addresses,
    all: Vec<Listed>,
    named: IndexSet<Named, RandomState>,
    /// From a table of names: the position in `named` of each address.
    table: HashMap<u64, usize>,
    /// The frames that the sink knows, with their sizes, by position in `named`.
    defined: HashMap<usize, (FrameId, u64)>,
    expansion: Expansion,
    /// About how much of the file the stacks that were sent take.
    sent_bytes: u64,
}

/// A stack, innermost frame first.
struct Listed {
    addresses: Vec<u64>,
    /// The frames that Go lists below the addresses, as positions in `named`. They replace the
    /// addresses: Go adds inlined calls, and leaves out its allocator's and scheduler's frames.
    go_frames: Vec<usize>,
}

impl Stacks {
    /// Adds a stack, and returns its number.
    pub(super) fn add(&mut self, addresses: Vec<u64>) -> usize {
        self.all.push(Listed { addresses, go_frames: Vec::new() });
        self.all.len() - 1
    }

    /// Adds the stack of the addresses after a line's `@`.
    pub(super) fn parse(&mut self, text: &[u8]) -> Option<usize> {
        let addresses: Vec<_> = text::words(text).map(text::hex).collect::<Option<_>>()?;
        (addresses.len() <= MAX_DEPTH).then(|| self.add(addresses))
    }

    /// Takes a comment of the form `0xCALL [NAME+0xOFFSET FILE:LINE]` for the next frame of the
    /// latest stack. Any other comment is passed over.
    pub(super) fn add_go_frame(&mut self, comment: &[u8]) {
        if let (Some(frame), Some(stack)) = (parse_go_frame(comment), self.all.last_mut())
            && stack.go_frames.len() < MAX_DEPTH
        {
            stack.go_frames.push(self.named.insert_full(frame).0);
        }
    }

    /// Adds an entry of the profile's table of names.
    pub(super) fn name(&mut self, address: u64, functions: Vec<Function>) {
        self.table.insert(address, self.named.insert_full((address, functions)).0);
    }

    /// Sends a measure of `kind` with as much of its stack as is needed.
    pub(super) fn send(
        &mut self,
        kind: Kind,
        measure: Measure<'_>,
        stack: usize,
        needs: &Needs,
        sink: &mut dyn Sink,
    ) -> Result<(), Error> {
        if !needs.kinds.contains(&kind) || sink.is_done() {
            return Ok(());
        }
        let depth = if needs.stacks { MAX_DEPTH } else { (kind == Kind::Samples).into() };
        let Listed { addresses, go_frames } = &self.all[stack];
        let addresses = &addresses[..addresses.len().min(depth)];
        if go_frames.is_empty() && self.table.is_empty() {
            let starts_at_return = self.addresses == Addresses::Returns;
            let chain = Chain { user: addresses, starts_at_return, ..Chain::default() };
            let stack = if addresses.is_empty() { Stack::None } else { Stack::Chain(chain) };
            sink.measure(&Measure { stack, ..measure });
            return Ok(());
        }
        let mut positions = go_frames[..go_frames.len().min(depth)].to_vec();
        if go_frames.is_empty() {
            for (depth, &address) in addresses.iter().enumerate() {
                let position = self.look_up(address, depth);
                positions.push(
                    position.unwrap_or_else(|| self.named.insert_full((address, Vec::new())).0),
                );
            }
        }
        self.sent_bytes += 8 * positions.len() as u64;
        let frames = positions.into_iter().map(|position| self.define(position, sink));
        let frames: Vec<FrameId> = frames.collect::<Result<_, _>>()?;
        let stack = if frames.is_empty() { Stack::None } else { Stack::Frames(&frames) };
        sink.measure(&Measure { stack, ..measure });
        Ok(())
    }

    /// pprof names a caller by its return address less one, and the first address as it stands.
    fn look_up(&self, address: u64, depth: usize) -> Option<usize> {
        let call = address.wrapping_sub(1);
        let keys = match self.addresses {
            Addresses::Exact => [address, address],
            _ if depth == 0 => [address, call],
            _ => [call, address],
        };
        keys.iter().find_map(|key| self.table.get(key)).copied()
    }

    fn define(&mut self, position: usize, sink: &mut dyn Sink) -> Result<FrameId, Error> {
        if let Some(&(id, size)) = self.defined.get(&position) {
            self.expansion.add(size, self.sent_bytes)?;
            return Ok(id);
        }
        let (address, functions) = &self.named[position];
        let lines: Vec<Line<'_>> = (functions.iter())
            .map(|it| Line { function: &it.name, file: &it.file, line: it.line, ..Line::default() })
            .collect();
        let (id, size) = (FrameId(self.defined.len() as u32), frame_size(&lines, &[]));
        self.expansion.add(size, self.sent_bytes)?;
        let frame = Frame { address: *address, lines: &lines, is_final: true, ..Frame::default() };
        sink.define_frame(id, &frame);
        self.defined.insert(position, (id, size));
        Ok(id)
    }
}

fn parse_go_frame(comment: &[u8]) -> Option<Named> {
    let comment = comment.trim_ascii();
    let digits = text::words(comment).next().filter(|word| word.starts_with(b"0x"))?;
    let address = text::hex(digits).filter(|&address| address != 0)?;
    let rest = comment[digits.len()..].trim_ascii_start();
    if rest.is_empty() {
        return Some((address, Vec::new()));
    }
    let (name, rest) = rest.split_at(memmem::find(rest, b"+0x")?);
    let place = rest.iter().position(u8::is_ascii_whitespace).map_or(&[][..], |at| &rest[at..]);
    Some((address, vec![Function::at(name, place.trim_ascii())]))
}
