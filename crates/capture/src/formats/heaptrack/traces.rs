//! The tables of strings, code addresses and traces. Their indexes count from 1; 0 is none.

use std::mem;

use crate::formats::expansion::frame_size;
use crate::text::{self, split_once};
use crate::{Frame, FrameId, Frames, Line, Sink, Stack, StackId};

/// heaptrack itself stops at 64. Without a limit, a chain of traces would cost its square.
const MAX_TRACE_DEPTH: u32 = 4096;

/// A trace names only its innermost frame and its parent, so the format is this much denser than
/// one that lists whole stacks.
const TRACE_DENSITY: u64 = 16;

/// The most bytes in the names of one address, which is defined before the whole is checked.
const MAX_FRAME_SIZE: u64 = 64 << 20;

pub(super) struct Traces {
    has_string_lengths: bool,
    needs_stacks: bool,
    strings: Vec<Box<[u8]>>,
    string_bytes: u64,
    last_frame: u32,
    /// The size of each frame, if stacks are needed.
    frame_sizes: Vec<u64>,
    /// The size of the frames and stacks that were added since it was last taken.
    new_size: u64,
    nodes: Vec<Node>,
    stacks: u32,
    scratch: Vec<FrameId>,
}

#[derive(Clone, Copy, Default)]
struct Node {
    frame: u32,
    parent: u32,
    depth: u32,
    /// The size of the whole stack.
    size: u64,
    is_used: bool,
    stack: Option<StackId>,
}

impl Traces {
    pub(super) fn new(format: u64, needs_stacks: bool) -> Self {
        Self {
            has_string_lengths: format >= 3,
            needs_stacks,
            strings: vec![Box::default()],
            string_bytes: 0,
            last_frame: 0,
            frame_sizes: vec![0],
            new_size: 0,
            nodes: vec![Node::default()],
            stacks: 0,
            scratch: Vec::new(),
        }
    }

    pub(super) fn add_string(&mut self, mut string: &[u8]) -> Option<()> {
        if self.has_string_lengths {
            let (length, rest) = split_once(string, b' ')?;
            string = rest.get(..usize::try_from(text::hex(length)?).ok()?)?;
        }
        self.string_bytes += string.len() as u64;
        self.strings.push(string.into());
        Some(())
    }

    /// The length of all strings so far.
    pub(super) fn string_bytes(&self) -> u64 {
        self.string_bytes
    }

    /// `ADDRESS MODULE [FUNCTION [FILE LINE]]...`, the innermost inlined function first.
    pub(super) fn add_address(
        &mut self,
        fields: impl Iterator<Item = Option<u64>>,
        sink: &mut dyn Sink,
    ) -> Option<()> {
        if self.needs_stacks {
            let fields: Vec<u64> = fields.collect::<Option<_>>()?;
            let (&[address, module], lines) = fields.split_first_chunk()?;
            let mut lines: Vec<_> =
                lines.chunks(3).map(|line| self.line(line)).collect::<Option<_>>()?;
            lines.retain(|line| *line != Line::default());
            let image = self.string(module)?;
            let frame = Frame { address, image, lines: &lines, is_final: true, ..Frame::default() };
            let size = frame_size(&lines, image);
            if size > MAX_FRAME_SIZE {
                return None;
            }
            if self.last_frame == 0 {
                sink.define_frame(FrameId(0), &Frame { is_final: true, ..Frame::default() });
            }
            sink.define_frame(FrameId(self.last_frame + 1), &frame);
            self.frame_sizes.push(size);
            self.new_size += size;
        }
        self.last_frame = self.last_frame.checked_add(1)?;
        Some(())
    }

    pub(super) fn add_trace(&mut self, frame: u64, parent: u64) -> Option<()> {
        let parent = self.check(parent)?;
        let depth = self.nodes[parent as usize].depth + 1;
        let is_defined = self.last_frame > 0 && frame <= self.last_frame.into();
        let frame_size = self.frame_sizes.get(frame as usize).copied().unwrap_or(0);
        let size = self.nodes[parent as usize].size + frame_size;
        let node = Node { frame: frame as u32, parent, depth, size, ..Node::default() };
        (is_defined && depth <= MAX_TRACE_DEPTH).then(|| self.nodes.push(node))
    }

    /// The index of a trace that blocks are allocated at, if it is defined.
    pub(super) fn refer_to(&mut self, trace: u64) -> Option<u32> {
        let trace = self.check(trace)?;
        let node = &mut self.nodes[trace as usize];
        if !mem::replace(&mut node.is_used, true) {
            self.new_size += node.size / TRACE_DENSITY;
        }
        Some(trace)
    }

    /// The size of the frames and stacks that were added since the last call.
    pub(super) fn take_new_size(&mut self) -> u64 {
        mem::take(&mut self.new_size)
    }

    /// The index of a trace, if it is defined.
    fn check(&self, trace: u64) -> Option<u32> {
        u32::try_from(trace).ok().filter(|&trace| (trace as usize) < self.nodes.len())
    }

    /// The stack of a checked trace, defined at its first use.
    pub(super) fn stack(&mut self, trace: u32, sink: &mut dyn Sink) -> Stack<'static> {
        if !self.needs_stacks || trace == 0 {
            return Stack::None;
        }
        let mut node = self.nodes[trace as usize];
        if let Some(id) = node.stack {
            return Stack::Defined(id);
        }
        self.scratch.clear();
        while node.depth > 0 {
            self.scratch.push(FrameId(node.frame));
            node = self.nodes[node.parent as usize];
        }
        let id = StackId(self.stacks);
        self.stacks += 1;
        sink.define_stack(id, &Frames::Defined(&self.scratch));
        self.nodes[trace as usize].stack = Some(id);
        Stack::Defined(id)
    }

    fn line(&self, fields: &[u64]) -> Option<Line<'_>> {
        let field = |index| fields.get(index).copied().unwrap_or(0);
        Some(Line {
            function: self.string(field(0))?,
            file: self.string(field(1))?,
            line: u32::try_from(field(2)).unwrap_or(0),
            ..Line::default()
        })
    }

    fn string(&self, index: u64) -> Option<&[u8]> {
        self.strings.get(usize::try_from(index).ok()?).map(|string| &**string)
    }
}
