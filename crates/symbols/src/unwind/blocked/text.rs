//! An image's machine code: where its functions are, and what is known of each.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use gimli::UnwindContext;

use super::function::{Function, Hint};
use super::instruction::{Bytes, Effect, Flow, Target};
use crate::ImageId;
use crate::elf::{ElfFile, Functions};
use crate::sources::Sources;
use crate::unwind::registers::Arch;
use crate::unwind::rule::{Formula, Frame, Rule};
use crate::unwind::rules::Code;
use crate::unwind::tables;

const MAX_FUNCTION_SIZE: u64 = 1 << 20;
/// Calls to code without tables or symbols are looked for in its window of this size, and in half
/// of each neighbour. Fixed windows give every thread that unwinds the same answers.
const WINDOW: u64 = 8 << 20;

/// Addresses are ELF addresses.
#[derive(Clone)]
pub(super) struct Text {
    arch: Arch,
    image: ImageId,
    pub(super) code: Arc<Code>,
    /// Where functions start, in ascending order, by window. Only code without tables needs them.
    starts: HashMap<u64, Vec<u64>>,
    /// By the part that was asked for.
    functions: HashMap<Range<u64>, Option<Arc<Function>>>,
}

impl Text {
    pub(super) fn new(arch: Arch, image: ImageId, code: Arc<Code>) -> Self {
        let (starts, functions) = (HashMap::default(), HashMap::default());
        Self { arch, image, code, starts, functions }
    }

    pub(super) fn function(&mut self, sources: &Sources, address: u64) -> Option<Arc<Function>> {
        let described = self.code.go.as_ref().and_then(|go| Some(go.function(address)?.addresses));
        let described = described.or_else(|| self.code.tables.function(address));
        let part = described.or_else(|| self.between_starts(sources, address))?;
        if let Some(known) = self.functions.get(&part) {
            return known.clone();
        }
        let function = self.analyse(part.clone()).map(Arc::new);
        self.functions.insert(part, function.clone());
        function
    }

    /// The target of the call that returns to `address`; `Ok(None)` if there is no such call.
    pub(super) fn call_before(&self, address: u64) -> Result<Option<Target>, Unreadable> {
        // A direct call first, since its offset can look like a short indirect one.
        let lengths: &[u64] = if self.arch == Arch::X86_64 { &[5, 2, 3, 4, 6, 7] } else { &[4] };
        let segment = self.code.segments.code_around(address.wrapping_sub(1)).ok_or(Unreadable)?;
        let bytes = self.read(address.saturating_sub(8).max(segment.start)..address)?;
        for &length in lengths {
            if let Some(instruction) = bytes.decode(self.arch, address.wrapping_sub(length))
                && instruction.length == length
                && let Flow::Call(target) = instruction.flow
                && !matches!(target, Target::Direct(to) if self.code.segments.code_around(to).is_none())
            {
                return Ok(Some(target));
            }
        }
        Ok(None)
    }

    fn analyse(&self, part: Range<u64>) -> Option<Function> {
        if part.end.checked_sub(part.start)? > MAX_FUNCTION_SIZE {
            return None;
        }
        let mut parts = vec![self.read(part.clone()).ok()?];
        let mut context = UnwindContext::new();
        let mut hint = |address| match tables::rule(&self.code.tables, address, &mut context) {
            Some(Rule::Frame(Frame { cfa: Formula::Register(register, depth), .. }))
                if register == self.arch.stack_pointer() =>
            {
                Hint::Depth(depth)
            }
            Some(_) => Hint::HasFrame,
            None => Hint::NoTables,
        };
        // A `.cold` part starts within its function's frame, unless a `nop` comes first.
        let second = parts[0].instructions(self.arch).find(|(_, it)| it.flow != Flow::Padding);
        let is_cold = match hint(second.map_or(part.start, |(address, _)| address)) {
            Hint::Depth(depth) => depth > 8,
            Hint::HasFrame => true,
            Hint::NoTables => false,
        };
        if is_cold {
            // Compilers write its tables right after those of the rest of the function.
            let hot = self.code.tables.function_described_before(part.start)?;
            let hot = Some(hot).filter(|hot| hot.end - hot.start <= MAX_FUNCTION_SIZE)?;
            parts.insert(0, self.read(hot).ok()?);
        }
        Some(Function::analyse(self.arch, &parts, hint))
    }

    fn between_starts(&mut self, sources: &Sources, address: u64) -> Option<Range<u64>> {
        let segment = self.code.segments.code_around(address)?;
        let window = address - (address - segment.start) % WINDOW;
        if !self.starts.contains_key(&window) {
            self.starts.insert(window, self.find_starts(sources, window, &segment));
        }
        let starts = &self.starts[&window];
        let (before, after) = starts.split_at(starts.partition_point(|&start| start <= address));
        let start = *before.last().filter(|start| segment.contains(start))?;
        Some(start..after.first().map_or(segment.end, |&next| next.min(segment.end)))
    }

    /// The symbols, and in a stripped file whatever is called or has its address taken.
    fn find_starts(&self, sources: &Sources, window: u64, segment: &Range<u64>) -> Vec<u64> {
        let Ok(binary) = sources.open(self.image) else { return Vec::new() };
        let files: Vec<_> = binary.files().filter_map(ElfFile::parse).collect();
        let functions = Functions::reusing(&files, &mut None);
        let mut starts: Vec<u64> = functions.starts().collect();
        let around = (window.saturating_sub(WINDOW / 2) & !3).max(segment.start)
            ..window.saturating_add(WINDOW + WINDOW / 2).min(segment.end);
        if functions.is_stripped()
            && let Ok(bytes) = self.read(around)
        {
            for (_, instruction) in bytes.instructions(self.arch) {
                match (instruction.flow, instruction.effects[0]) {
                    (Flow::Call(Target::Direct(address)), _)
                    | (_, Some(Effect::Address { address, .. })) => starts.push(address),
                    _ => {}
                }
            }
        }
        starts.sort_unstable();
        starts.dedup();
        starts
    }

    fn read(&self, range: Range<u64>) -> Result<Bytes, Unreadable> {
        let offset = self.code.segments.offset_of(range.start).ok_or(Unreadable)?;
        let mut bytes = vec![0; range.end.saturating_sub(range.start) as usize];
        self.code.contents.read_exact_at(&mut bytes, offset).map_err(|_| Unreadable)?;
        Ok(Bytes { start: range.start, bytes })
    }
}

/// The file does not hold the code, as a debug file does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Unreadable;
