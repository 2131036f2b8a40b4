//! Walks a copy of a thread's stack up to its first function.
//!
//! This is built on gimli, not framehop, which follows three registers and evaluates no
//! expression that reads memory, and so stops at a signal frame or a realigned stack.

mod registers;
mod rule;
mod rules;
mod tables;

use foldhash::HashMap;

pub use self::registers::Arch;
pub(crate) use self::registers::Registers;
use self::rule::{Dump, Frame, Rule};
use self::rules::{RuleId, Rules};
pub(crate) use self::tables::FrameTables;
use crate::sources::Sources;
use crate::spaces::Spaces;
use crate::{CodeAddress, Space};

/// Why a walk up a stack ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum StackEnd {
    /// It reached the thread's first function.
    Complete,
    /// The stack is deeper than the part that was recorded.
    DumpTooShort,
    /// Nothing tells how to leave the last frame.
    NoUnwindInfo,
}

/// perf's largest dump, 64 KiB, has room for no more return addresses than this.
const MAX_FRAMES: usize = 8192;
/// Layouts come and go with processes, so the cache is emptied at this size.
const MAX_CACHED: usize = 1 << 17;
/// A frame pointer that leads further is taken for something else: a usual stack's size.
const MAX_FRAME_SIZE: u64 = 8 << 20;

#[derive(Default)]
pub(crate) struct Unwinder {
    rules: Rules,
    by_layout_and_address: HashMap<(u64, u64), RuleId>,
}

/// One walk.
pub(crate) struct Walk<'a> {
    pub(crate) unwinder: &'a mut Unwinder,
    pub(crate) sources: &'a Sources,
    pub(crate) spaces: &'a mut Spaces,
    pub(crate) space: Space,
    pub(crate) arch: Arch,
}

impl Walk<'_> {
    pub(crate) fn run(
        mut self,
        mut registers: Registers,
        stack: &[u8],
        out: &mut Vec<CodeAddress>,
    ) -> StackEnd {
        let arch = self.arch;
        let Some(ip) = registers.get(arch.instruction_pointer()) else {
            return StackEnd::NoUnwindInfo;
        };
        let mut address = CodeAddress::Instruction(ip);
        out.push(address);
        let Some(start) = registers.get(arch.stack_pointer()) else {
            return StackEnd::NoUnwindInfo;
        };
        let dump = Dump { start, bytes: stack };
        let layout = self.spaces.layout(self.space);
        let address_mask = self.address_mask(start);
        let mut rule = self.rule(layout, address);
        let mut floor = start;
        for _ in 0..MAX_FRAMES {
            let step = match self.step(rule, address, &mut registers, &dump, floor) {
                Ok(step) => step,
                Err(end) => return end,
            };
            let caller = step.caller & address_mask;
            if step.is_signal {
                // No call precedes the trampoline: the kernel made its first byte the return address.
                out.pop();
                out.push(CodeAddress::Instruction(address.raw()));
            }
            address = if step.is_signal {
                CodeAddress::Instruction(caller)
            } else {
                CodeAddress::Return(caller)
            };
            if caller == 0 {
                return if step.is_guess { StackEnd::NoUnwindInfo } else { StackEnd::Complete };
            }
            rule = self.rule(layout, address);
            if rule.is_none() && step.is_guess {
                return StackEnd::NoUnwindInfo;
            }
            out.push(address);
            registers.set(arch.instruction_pointer(), Some(caller));
            floor = step.floor;
        }
        StackEnd::DumpTooShort
    }

    /// Leaves one frame, none of which lies below `floor`.
    fn step(
        &self,
        rule: Option<RuleId>,
        address: CodeAddress,
        registers: &mut Registers,
        dump: &Dump<'_>,
        floor: u64,
    ) -> Result<Step, StackEnd> {
        let arch = self.arch;
        let signal;
        let frame = match rule.map(|id| self.unwinder.rules.get(id)) {
            Some(Rule::Outermost) => return Err(StackEnd::Complete),
            // Where aarch64's trampoline has tables, they describe no more than a frame record.
            Some(Rule::Frame(Frame { is_signal: true, .. }) | Rule::Missing) | None
                if arch == Arch::Aarch64 && is_aarch64_signal_frame(registers, dump) =>
            {
                signal = Frame::signal(arch);
                &signal
            }
            Some(Rule::Frame(frame)) if registers.get(arch.stack_pointer()).is_some() => frame,
            _ => return follow_frame_pointer(arch, registers, dump, floor),
        };
        let caller = frame.leave(arch, registers, dump)?;
        let top = registers.get(arch.stack_pointer()).unwrap_or(floor);
        // Only a leaf can do without stack, and only a signal's handler can be on another one.
        let is_leaf = matches!(address, CodeAddress::Instruction(_));
        if top > floor || top == floor && is_leaf || frame.is_signal {
            Ok(Step { caller, floor: top, is_signal: frame.is_signal, is_guess: false })
        } else {
            Err(StackEnd::NoUnwindInfo)
        }
    }

    /// `None` where nothing is mapped.
    fn rule(&mut self, layout: u64, address: CodeAddress) -> Option<RuleId> {
        let key = (layout, address.within_instruction());
        let cache = &mut self.unwinder.by_layout_and_address;
        if let Some(&id) = cache.get(&key) {
            return Some(id);
        }
        let place = self.spaces.find(self.space, key.1).or_else(|| {
            // A trampoline may be the first thing in its map.
            self.spaces.find(self.space, address.raw())
        })?;
        let id = self.unwinder.rules.find(self.sources, self.arch, place);
        if cache.len() == MAX_CACHED {
            cache.clear();
        }
        cache.insert(key, id);
        Some(id)
    }

    /// aarch64 signs a return address in the bits above those that addresses use.
    fn address_mask(&self, stack_pointer: u64) -> u64 {
        if self.arch != Arch::Aarch64 {
            return u64::MAX;
        }
        let mappings = self.spaces.mappings(self.space);
        let highest = mappings.and_then(|all| all.downwards_from(u64::MAX).next());
        u64::MAX
            >> (highest.map_or(0, |(range, _)| range.end - 1) | stack_pointer | 1).leading_zeros()
    }
}

struct Step {
    caller: u64,
    /// No part of the caller's frame lies below this.
    floor: u64,
    is_signal: bool,
    /// Nothing said that the frame pointer's register held one.
    is_guess: bool,
}

/// Generated code has no tables, but its runtimes keep a chain of frame pointers.
fn follow_frame_pointer(
    arch: Arch,
    registers: &mut Registers,
    dump: &Dump<'_>,
    floor: u64,
) -> Result<Step, StackEnd> {
    let is_plausible = |&at: &u64| at % 8 == 0 && at.wrapping_sub(floor) < MAX_FRAME_SIZE;
    let record = registers.get(arch.frame_pointer()).filter(is_plausible);
    let record = record.ok_or(StackEnd::NoUnwindInfo)?;
    let (outer, caller) = (dump.word(record)?, dump.word(record.wrapping_add(8))?);
    let floor = record.wrapping_add(16);
    registers.forget_all();
    registers.set(arch.frame_pointer(), Some(outer));
    // On aarch64 the record may be anywhere in its frame, so only the chain leads on from here.
    registers.set(arch.stack_pointer(), (arch == Arch::X86_64).then_some(floor));
    Ok(Step { caller, floor, is_signal: false, is_guess: true })
}

/// A signal frame starts the vector registers with a mark,
/// and saves the frame pointer twice: with the other registers, and in a frame record.
fn is_aarch64_signal_frame(registers: &Registers, dump: &Dump<'_>) -> bool {
    const MARK_OFFSET: u64 = 592;
    const FPSIMD_MAGIC_AND_SIZE: u64 = 0x210_4650_8001;
    const X29_OFFSET: u64 = 312 + 29 * 8;
    let word = |register, offset| dump.word(registers.get(register)?.wrapping_add(offset)).ok();
    let (sp, fp) = (Arch::Aarch64.stack_pointer(), Arch::Aarch64.frame_pointer());
    word(sp, MARK_OFFSET) == Some(FPSIMD_MAGIC_AND_SIZE)
        && word(fp, 0).is_none_or(|saved| Some(saved) == word(sp, X29_OFFSET))
}
