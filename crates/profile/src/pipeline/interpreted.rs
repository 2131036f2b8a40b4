//! Puts an interpreter's frames in their places among the native ones, instead of its own.

use std::sync::Arc;

use foldhash::HashMap;
use proftally_capture::{self as capture, Anchor, Chain, InterpretedLine, InterpretedStack};
use proftally_symbols::{AddressSpace, CodeAddress, Machine};

use super::name::Locations;

#[derive(Default)]
pub(super) struct Interleaver {
    /// The location of each line.
    lines: HashMap<Arc<InterpretedLine>, u32>,
    native: Vec<u32>,
}

/// A call chain that has no dump any more.
pub(super) struct Unwound<'a> {
    pub(super) chain: &'a Chain<'a>,
    pub(super) space: &'a AddressSpace,
    pub(super) pid: i32,
    /// Where each of its user frames began in its dump.
    pub(super) stack_pointers: &'a [u64],
}

impl Interleaver {
    /// Call it when the locations are renumbered.
    pub(super) fn forget_locations(&mut self) {
        self.lines.clear();
    }

    /// Adds the `interpreted` frames to `stack`, which has the locations of the chain.
    pub(super) fn interleave(
        &mut self,
        stack: &mut Vec<u32>,
        (unwound, interpreted): (&Unwound<'_>, &InterpretedStack),
        locations: &mut Locations,
        machine: &mut Machine,
    ) {
        let addresses = unwound.chain.user;
        self.native.clear();
        self.native.extend(stack.drain(stack.len() - addresses.len()..));
        let mut frames = interpreted.frames.iter().peekable();
        let mut keeps_own = interpreted.keeps_innermost;
        for index in 0..=addresses.len() {
            while let Some((line, _)) = frames.next_if(|(_, anchor)| unwound.host(*anchor) <= index)
            {
                let define = || locations.defined_line(interpreted.image, line, machine);
                stack.push(*self.lines.entry(line.clone()).or_insert_with(define));
                keeps_own = false;
            }
            if let Some(&address) = addresses.get(index)
                && (keeps_own || !unwound.is_in(interpreted, address, machine))
            {
                stack.push(self.native[index]);
            }
        }
    }
}

impl Unwound<'_> {
    /// The index of the native frame. It is past the last one if the chain ends too early to tell.
    fn host(&self, anchor: Anchor) -> usize {
        let depth = self.chain.user.len();
        let index = match anchor {
            Anchor::Frame(index) => index,
            Anchor::StackAddress(address) => {
                let above = self.stack_pointers.iter().position(|&start| start > address);
                above.map_or(depth, |above| above.saturating_sub(1))
            }
        };
        index.min(depth)
    }

    fn is_in(&self, interpreted: &InterpretedStack, address: u64, machine: &Machine) -> bool {
        let place = machine.locate(self.space, self.pid, CodeAddress::Instruction(address));
        let path = place.image().map_or(&[][..], |image| machine.image_path(image));
        path.rsplit(|&byte| byte == b'/').next().is_some_and(interpreted.is_interpreter)
    }
}

impl Locations {
    fn defined_line(&mut self, image: &str, place: &InterpretedLine, machine: &mut Machine) -> u32 {
        let mut line = capture::Line::default();
        (line.function, line.file, line.line) = (&place.function, &place.file, place.line);
        let lines = [line];
        let mut frame = capture::Frame::default();
        (frame.image, frame.lines, frame.is_final) = (image.as_bytes(), &lines, true);
        self.defined(&frame, machine)
    }
}
