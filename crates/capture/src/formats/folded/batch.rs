//! Some lines' stacks, on their way from text to the ids of their frames and on to the sink.

use foldhash::HashMap;

use super::counts::Scaled;
use super::frames;
use crate::{Frame, FrameId, Line, Measure, Owner, SeriesId, Sink, Stack};

/// With less text, waking the other thread takes a noticeable part of a batch's time.
const TEXT_BYTES: usize = 512 << 10;
const MAX_STACKS: usize = 8192;

#[derive(Default)]
pub(super) struct Batch {
    /// The stacks, back to back.
    text: Vec<u8>,
    stacks: Vec<Counted>,
    /// The same stacks, once [`FrameIds::assign`] has seen them.
    frames: Vec<FrameId>,
    /// The frames that no earlier batch has.
    new_frames: Vec<(FrameId, Box<[u8]>)>,
}

struct Counted {
    text_end: usize,
    frames_end: usize,
    count: Scaled,
}

impl Batch {
    pub(super) fn clear(&mut self) {
        self.text.clear();
        self.stacks.clear();
        self.frames.clear();
        self.new_frames.clear();
    }

    pub(super) fn is_full(&self) -> bool {
        self.text.len() >= TEXT_BYTES || self.stacks.len() >= MAX_STACKS
    }

    pub(super) fn push(&mut self, stack: &[u8], count: Scaled) {
        self.text.extend_from_slice(stack);
        self.stacks.push(Counted { text_end: self.text.len(), frames_end: 0, count });
    }

    /// Sends the stacks, adds those with a rounded count to `rounded`, and returns whether the sink
    /// wants more.
    pub(super) fn send(&self, sink: &mut dyn Sink, rounded: &mut u64) -> bool {
        for (id, name) in &self.new_frames {
            let lines = [Line { function: name, ..Line::default() }];
            let lines = if **name == *b"[unknown]" { &[] } else { &lines[..] };
            sink.define_frame(*id, &Frame { lines, is_final: true, ..Frame::default() });
        }
        let mut start = 0;
        for Counted { frames_end, count, .. } in &self.stacks {
            if sink.is_done() {
                return false;
            }
            *rounded += u64::from(count.is_rounded);
            let stack = Stack::Frames(&self.frames[start..*frames_end]);
            let measure = Measure::new(SeriesId(0), Owner::Unknown, count.value, count.value);
            sink.measure(&Measure { stack, ..measure });
            start = *frames_end;
        }
        !sink.is_done()
    }
}

/// Numbers the names in the order in which they first appear.
///
/// The alignment keeps it out of the cache lines that the reading thread writes to.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct FrameIds(HashMap<Box<[u8]>, FrameId>);

impl FrameIds {
    pub(super) fn assign(&mut self, batch: &mut Batch) {
        let mut start = 0;
        for stack in &mut batch.stacks {
            for name in frames::names(&batch.text[start..stack.text_end]) {
                let id = self.0.get(name).copied().unwrap_or_else(|| {
                    let id = FrameId(self.0.len() as u32);
                    self.0.insert(name.into(), id);
                    batch.new_frames.push((id, name.into()));
                    id
                });
                batch.frames.push(id);
            }
            (start, stack.frames_end) = (stack.text_end, batch.frames.len());
        }
    }
}
