//! Defines frames and stacks for the formats that spell their functions out.

use foldhash::HashMap;

use super::MAX_DEPTH;
use super::expansion::{Expansion, frame_size};
use crate::{Error, Frame, FrameId, Frames, Line, Needs, Sink, Stack, StackId};

/// What profilers call a function or an image that they do not know.
pub(super) const UNKNOWN: &[u8] = b"[unknown]";

pub(super) struct Definitions {
    /// Each frame, by all of its content.
    frames: HashMap<Box<[u8]>, FrameId>,
    frame_sizes: Vec<u64>,
    stacks: u32,
    needs_stacks: bool,
    expansion: Expansion,
    file_bytes: u64,
    key: Vec<u8>,
    stack: Vec<FrameId>,
}

impl Definitions {
    /// `file_bytes` sets the limit on what the file may [expand](Expansion) to.
    pub(super) fn new(needs: &Needs, file_bytes: u64) -> Self {
        Self {
            frames: HashMap::default(),
            frame_sizes: Vec::new(),
            stacks: 0,
            needs_stacks: needs.stacks,
            expansion: Expansion::default(),
            file_bytes,
            key: Vec::new(),
            stack: Vec::new(),
        }
    }

    /// The frame of one named function. Empty strings and line 0 are unknown.
    pub(super) fn function(
        &mut self,
        image: &[u8],
        line: Line<'_>,
        sink: &mut dyn Sink,
    ) -> Result<FrameId, Error> {
        let lines = if matches!(line.function, b"" | UNKNOWN) { &[] } else { &[line][..] };
        self.frame(&Frame { image, lines, is_final: true, ..Frame::default() }, sink)
    }

    /// The id of `frame`, which the sink gets if it is new.
    pub(super) fn frame(
        &mut self,
        frame: &Frame<'_>,
        sink: &mut dyn Sink,
    ) -> Result<FrameId, Error> {
        let size = frame_size(frame.lines, frame.image);
        self.expansion.add(size, self.file_bytes)?;
        self.key.clear();
        self.key.extend(frame.address.to_le_bytes());
        self.key.extend(frame.image_address.unwrap_or(u64::MAX).to_le_bytes());
        add_text(&mut self.key, frame.image);
        add_text(&mut self.key, frame.build_id);
        for line in frame.lines {
            add_text(&mut self.key, line.function);
            add_text(&mut self.key, line.file);
            self.key.extend(line.line.to_le_bytes());
        }
        if let Some(&id) = self.frames.get(&self.key[..]) {
            return Ok(id);
        }
        let id = FrameId(self.frame_sizes.len() as u32);
        sink.define_frame(id, frame);
        self.frames.insert(self.key[..].into(), id);
        self.frame_sizes.push(size);
        Ok(id)
    }

    /// Defines a stack of as many of `frames` as are needed. They start with the innermost, and
    /// need not end.
    pub(super) fn stack(
        &mut self,
        frames: impl Iterator<Item = FrameId>,
        sink: &mut dyn Sink,
    ) -> Result<Stack<'static>, Error> {
        self.stack.clear();
        self.stack.extend(frames.take(if self.needs_stacks { MAX_DEPTH + 1 } else { 1 }));
        if self.stack.len() > MAX_DEPTH {
            return Err(Error::Invalid(format!("a stack has over {MAX_DEPTH} frames, or no end")));
        }
        if self.stack.is_empty() {
            return Ok(Stack::None);
        }
        let size = self.stack.iter().map(|frame| self.frame_sizes[frame.0 as usize]).sum();
        self.expansion.add(size, self.file_bytes)?;
        let id = StackId(self.stacks);
        self.stacks += 1;
        sink.define_stack(id, &Frames::Defined(&self.stack));
        Ok(Stack::Defined(id))
    }
}

fn add_text(key: &mut Vec<u8>, text: &[u8]) {
    key.extend((text.len() as u32).to_le_bytes());
    key.extend_from_slice(text);
}
