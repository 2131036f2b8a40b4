//! Follows a thread's chain of frames, and finds the call of the evaluation loop that runs each.
//!
//! That call has a variable on the native stack: a `_PyCFrame` up to 3.11, and from 3.12 on an
//! entry frame within the chain. In 3.10 it runs one frame, and later any number.

use super::CPython;
use super::offsets::Field;
use crate::interpreters::{Frame, Memory, Walk};
use crate::mix::mix;

/// `FRAME_OWNED_BY_CSTACK`, and from 3.14 on `FRAME_OWNED_BY_INTERPRETER`.
const OWNER_OF_ENTRY_FRAMES: u8 = 3;
/// So many frames are passed without being kept, in search of the last one's entry frame.
const MOST_PASSED: usize = 2048;

/// The name of a code object's file. The next frame of a walk is likely to have the same.
#[derive(Clone, Copy)]
struct File {
    address: u64,
    digest: u64,
}

/// From 3.14 on, the low bits of a reference say how it is counted.
pub(super) fn without_tag(reference: u64) -> u64 {
    reference & !3
}

impl CPython {
    /// Returns `None` if the frames end before the outermost one.
    #[inline(always)]
    pub(super) fn follow_frames(
        &self,
        memory: &mut impl Memory,
        thread: u64,
        frames: &mut [Frame],
        walk: &mut Walk,
    ) -> Option<()> {
        let mut call = match self.minor {
            ..=12 => self.field(memory, thread, Field::ThreadCall)?,
            _ => 0,
        };
        let mut address = match self.minor {
            11 | 12 => self.field(memory, call, Field::CallFrame)?,
            _ => self.field(memory, thread, Field::ThreadFrame)?,
        };
        let (mut anchored, mut is_full) = (0, false);
        let mut last_file = None;
        for _ in 0..2 * frames.len() + MOST_PASSED {
            if address == 0 {
                return (!is_full).then_some(());
            }
            let is_entry_frame = self.minor >= 12
                && self.byte_field(memory, address, Field::FrameOwner)? >= OWNER_OF_ENTRY_FRAMES;
            if !is_entry_frame {
                let code = self.code_of(memory, address)?;
                if walk.depth == frames.len() {
                    is_full = true;
                } else if !self.is_shim(memory, code)? {
                    frames[walk.depth] = self.frame(memory, address, code, &mut last_file)?;
                    (walk.depth, walk.outermost) = (walk.depth + 1, address);
                }
            }
            let is_first_of_call = match self.minor {
                10 => true,
                11 => self.byte_field(memory, address, Field::FrameIsEntry)? != 0,
                _ => is_entry_frame,
            };
            if is_first_of_call {
                for frame in &mut frames[anchored..walk.depth] {
                    frame.anchor = if is_entry_frame { address } else { call };
                }
                anchored = walk.depth;
                if is_full {
                    return None;
                }
                if !is_entry_frame {
                    call = self.field(memory, call, Field::CallPrevious).unwrap_or(0);
                }
            }
            address = self.field(memory, address, Field::FramePrevious)?;
        }
        None
    }

    /// A frame that is half made, or is none at all, has no code object.
    #[inline(always)]
    pub(super) fn code_of(&self, memory: &mut impl Memory, frame: u64) -> Option<u64> {
        let code = without_tag(self.field(memory, frame, Field::FrameCode)?);
        (self.field(memory, code, Field::ObjectType)? == self.code_type).then_some(code)
    }

    /// From 3.13 on, a frame of the interpreter's own checks what `__init__` returns. It has that
    /// name for its file too, and tracebacks leave it out.
    #[inline(always)]
    fn is_shim(&self, memory: &mut impl Memory, code: u64) -> Option<bool> {
        if self.minor < 13 {
            return Some(false);
        }
        let name = self.field(memory, code, Field::CodeName)?;
        Some(name == self.field(memory, code, Field::CodeFile)?)
    }

    #[inline(always)]
    fn frame(
        &self,
        memory: &mut impl Memory,
        address: u64,
        code: u64,
        last_file: &mut Option<File>,
    ) -> Option<Frame> {
        let instruction = if self.minor == 10 {
            self.int_field(memory, address, Field::FrameInstruction)?.into()
        } else {
            let pointer = self.field(memory, address, Field::FrameInstruction)?;
            pointer.wrapping_sub(self.bytecode(memory, address, code)?) as i64 >> 1
        };
        let key = mix(self.identity(memory, code, last_file)?, instruction as u64) | 1;
        Some(Frame { key, anchor: Frame::NO_ANCHOR, code, instruction })
    }

    /// Without the GIL, 3.14 gives each thread a copy of the instructions to specialise.
    #[inline(always)]
    fn bytecode(&self, memory: &mut impl Memory, frame: u64, code: u64) -> Option<u64> {
        if self.minor < 14 || !self.is_free_threaded {
            return Some(self.offsets.of(code, Field::CodeInstructions));
        }
        let copy = self.int_field(memory, frame, Field::FrameCopy)? as u32;
        // The array starts with its length.
        let copies = self.field(memory, code, Field::CodeCopies)?;
        memory.word(copies.wrapping_add(8 + 8 * u64::from(copy)))
    }

    /// Tells a code object from those that had its address before, as most modules' bodies do.
    #[inline(always)]
    fn identity(
        &self,
        memory: &mut impl Memory,
        code: u64,
        last_file: &mut Option<File>,
    ) -> Option<u64> {
        let first_line = self.int_field(memory, code, Field::CodeFirstLine)?;
        let lines = self.field(memory, code, Field::CodeLines)?;
        let identity = mix(mix(mix(0, code), first_line as u64), lines);
        if self.minor >= 12
            && let version @ 1.. = self.int_field(memory, code, Field::CodeVersion)? as u32
        {
            return Some(mix(identity, version.into()));
        }
        // The strings' addresses are used again too, so their content must tell. A name
        // is interned, and has its hash after its length.
        let name = self.field(memory, code, Field::CodeName)?;
        let name_hash = memory.word(self.offsets.of(name, Field::TextLength).wrapping_add(8))?;
        let file = self.field(memory, code, Field::CodeFile)?;
        let path = match *last_file {
            Some(File { address, digest }) if address == file => digest,
            _ => last_file.insert(self.file(memory, file)?).digest,
        };
        // Code without a name of its own, such as `<module>`, is the most alike and the briefest.
        let is_nameless = self.byte_field(memory, name, Field::AsciiContent)? == b'<';
        let size = self.field(memory, lines, Field::BytesLength)?;
        let start = self.offsets.of(lines, Field::BytesContent);
        let table = digest(memory, start, size.min(if is_nameless { 256 } else { 16 }))?;
        Some([name_hash, path, size, table].into_iter().fold(identity, mix))
    }

    #[inline(always)]
    fn file(&self, memory: &mut impl Memory, address: u64) -> Option<File> {
        let length = self.field(memory, address, Field::TextLength)?;
        let path = digest(memory, self.offsets.of(address, Field::AsciiContent), length.min(512))?;
        Some(File { address, digest: mix(path, length) })
    }
}

#[inline(always)]
fn digest(memory: &mut impl Memory, start: u64, length: u64) -> Option<u64> {
    let mut hash = 0;
    // Four words at a time take one check of the address, and need not wait for the hash so far.
    for index in 0..length / 32 {
        let bytes: [u8; 32] = memory.array(start.wrapping_add(32 * index))?;
        let words = bytes.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word));
        hash = mix(hash, words.fold(0, mix));
    }
    for index in length / 32 * 4..length / 8 {
        hash = mix(hash, memory.word(start.wrapping_add(8 * index))?);
    }
    // The last word overlaps the one before it, or the object's header.
    Some(mix(hash, memory.word(start.wrapping_add(length).wrapping_sub(8))?))
}
