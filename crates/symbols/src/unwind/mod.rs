//! Walks a copy of a thread's stack up to its first function.
//!
//! This is built on gimli, not framehop, which follows three registers and evaluates no
//! expression that reads memory, and so stops at a signal frame or a realigned stack.

mod beyond_dump;
mod blocked;
mod generated;
mod go;
mod registers;
mod rule;
mod rules;
mod startup;
mod tables;

use std::sync::LazyLock;

use foldhash::HashMap;

pub use self::registers::{Arch, Registers};
use self::rule::{Dump, Frame, Rule};
use self::rules::{RuleId, Rules};
use crate::{AddressSpace, CodeAddress, Machine};

/// Why a walk up a stack ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum StackEnd {
    /// It reached the thread's first function.
    Complete,
    /// It needed a part of the stack above the dump.
    DumpTooShort,
    /// Nothing tells how to leave the last frame.
    NoUnwindInfo,
}

/// perf's largest dump, 64 KiB, has room for no more return addresses than this.
const MAX_FRAMES: usize = 8192;
/// Address spaces come and go, so the cache is emptied at this size.
const MAX_CACHED: usize = 1 << 17;
/// A frame pointer that leads further is taken for something else: a usual stack's size.
const MAX_FRAME_SIZE: u64 = 8 << 20;

/// Unwinds the stacks of one [`Machine`]. Clone one for each thread: clones share the tables that
/// any of them has read, and each has a cache of its own.
#[derive(Clone, Default)]
pub struct Unwinder {
    rules: Rules,
    by_space_and_address: HashMap<(u64, u64), RuleId>,
    blocked: blocked::Cache,
    startup: startup::Startup,
    stack_pointers: Vec<u64>,
}

impl Unwinder {
    /// Appends the instruction pointer and its callers to `out`. `stack` is the memory from the
    /// stack pointer upwards. The walk ends at a frame that needs a register that is unknown.
    /// Without a frame pointer, as for a blocked thread, it also reads the functions' code.
    pub fn unwind(
        &mut self,
        machine: &Machine,
        space: &AddressSpace,
        registers: Registers,
        stack: &[u8],
        out: &mut Vec<CodeAddress>,
    ) -> StackEnd {
        self.unwind_with_chain(machine, space, registers, stack, &[], out)
    }

    /// The same, but the walk goes on above the dump as far as `chain` can be trusted. That is what
    /// the kernel found by frame pointers at the same moment, from the instruction pointer on.
    pub fn unwind_with_chain(
        &mut self,
        machine: &Machine,
        space: &AddressSpace,
        mut registers: Registers,
        stack: &[u8],
        chain: &[u64],
        out: &mut Vec<CodeAddress>,
    ) -> StackEnd {
        self.stack_pointers.clear();
        let arch = registers.arch;
        let ip = registers.get(arch.instruction_pointer());
        let (Some(ip), Some(start)) = (ip, registers.get(arch.stack_pointer())) else {
            out.extend(ip.map(CodeAddress::Instruction));
            return StackEnd::NoUnwindInfo;
        };
        let dump = Dump { start, bytes: stack };
        let mut at =
            Position { address: CodeAddress::Instruction(ip), floor: start, is_guess: false };
        let Some(first_record) = registers.get(arch.frame_pointer()) else {
            return self.unwind_blocked((machine, space), (at, registers), dump, out);
        };
        if let Some(caller) = self.leave_frameless_leaf((machine, space), (&at, &registers), stack)
        {
            out.push(at.address);
            (at, registers) = caller;
        }
        let address_mask = address_mask(arch, space, start);
        for _ in 0..MAX_FRAMES {
            let rule = match self.rule(machine, space, arch, at.address) {
                Some(id) => self.rules.get(id),
                None if at.is_guess => return StackEnd::NoUnwindInfo,
                None if at.address == CodeAddress::Return(0) => return StackEnd::Complete,
                None => &Rule::Missing,
            };
            let rule = if is_aarch64_signal_frame(arch, rule, &registers, &dump) {
                &*AARCH64_SIGNAL
            } else {
                rule
            };
            self.stack_pointers.push(at.floor);
            // No call precedes a trampoline: the kernel made its first byte the return address.
            out.push(if rule.is_signal() {
                CodeAddress::Instruction(at.address.raw())
            } else {
                at.address
            });
            let frame_pointer = registers.get(arch.frame_pointer());
            at = match at.leave(arch, rule, &mut registers, &dump, address_mask) {
                Ok(caller) => caller,
                Err(end @ (StackEnd::DumpTooShort | StackEnd::NoUnwindInfo)) => {
                    // Go's frame pointers also lead from the runtime's stack to the goroutine's.
                    let is_go = self.is_go((machine, space), arch, at.address);
                    let is_record = |&record: &u64| match is_go {
                        true => *rule == Rule::Missing || rule.saves_record_at(record, &registers),
                        false => {
                            end == StackEnd::DumpTooShort && rule.has_record_at(record, &registers)
                        }
                    };
                    let Some(record) = frame_pointer.filter(is_record) else { return end };
                    let callers =
                        beyond_dump::callers(chain, first_record, record, &dump, address_mask);
                    let callers = callers.iter().map(|caller| caller & address_mask);
                    return self.follow_chain((machine, space), arch, callers, out);
                }
                Err(StackEnd::Complete) if !chain.is_empty() => {
                    self.startup.note_whole(out);
                    return StackEnd::Complete;
                }
                Err(end) => return end,
            };
            registers.set(arch.instruction_pointer(), Some(at.address.raw()));
        }
        StackEnd::DumpTooShort
    }

    /// Where on the stack each frame of the last [`unwind`](Self::unwind) begins.
    pub fn stack_pointers(&self) -> &[u64] {
        &self.stack_pointers
    }

    /// The return address that a chain of frame pointers lacks after its first entry, if any.
    ///
    /// On aarch64 a call leaves the return address in the link register. A function that has not
    /// stored it in a frame record, as a leaf never does, hides its caller from the chain.
    pub fn missing_caller(
        &mut self,
        machine: &Machine,
        space: &AddressSpace,
        link_register: u64,
        user_chain: &[u64],
    ) -> Option<u64> {
        let arch = Arch::Aarch64;
        let ip = *user_chain.first()?;
        let id = self.rule(machine, space, arch, CodeAddress::Instruction(ip))?;
        if !matches!(self.rules.get(id), Rule::Frame(frame) if frame.has_untouched_return_address())
        {
            return None;
        }
        let caller = link_register & address_mask(arch, space, ip);
        let is_mapped = space.place(caller.checked_sub(1)?).image().is_some();
        (is_mapped && user_chain.get(1) != Some(&caller)).then_some(caller)
    }

    /// `None` where nothing is mapped.
    #[inline]
    fn rule(
        &mut self,
        machine: &Machine,
        space: &AddressSpace,
        arch: Arch,
        address: CodeAddress,
    ) -> Option<RuleId> {
        let key = (space.id(), address.within_instruction());
        let known = self.by_space_and_address.get(&key).copied();
        known.or_else(|| self.find_rule(machine, space, arch, address))
    }

    #[cold]
    fn find_rule(
        &mut self,
        machine: &Machine,
        space: &AddressSpace,
        arch: Arch,
        address: CodeAddress,
    ) -> Option<RuleId> {
        let mut find = |address| self.rules.find(&machine.sources, arch, space.place(address));
        let Some(id) = find(address.within_instruction()) else {
            // A trampoline may be the first thing in its map. That is no rule for the byte before.
            return find(address.raw());
        };
        if self.by_space_and_address.len() == MAX_CACHED {
            self.by_space_and_address.clear();
        }
        self.by_space_and_address.insert((space.id(), address.within_instruction()), id);
        Some(id)
    }
}

/// aarch64 signs a return address in the bits above those that addresses use.
fn address_mask(arch: Arch, space: &AddressSpace, valid_address: u64) -> u64 {
    if arch != Arch::Aarch64 {
        return u64::MAX;
    }
    let highest = space.mappings().highest_address().unwrap_or(0);
    u64::MAX >> (highest | valid_address | 1).leading_zeros()
}

/// How far a walk has come.
#[derive(Clone)]
struct Position {
    address: CodeAddress,
    /// No part of this frame lies below here.
    floor: u64,
    /// It was reached by a register that need not have held a frame pointer.
    is_guess: bool,
}

impl Position {
    #[inline]
    fn leave(
        &self,
        arch: Arch,
        rule: &Rule,
        registers: &mut Registers,
        dump: &Dump<'_>,
        address_mask: u64,
    ) -> Result<Self, StackEnd> {
        let frame = match rule {
            Rule::Outermost => return Err(StackEnd::Complete),
            Rule::Frame(frame) if registers.get(arch.stack_pointer()).is_some() => frame,
            _ => return self.follow_frame_pointer(arch, registers, dump, address_mask),
        };
        let caller = frame.leave(arch, registers, dump)? & address_mask;
        let floor = registers.get(arch.stack_pointer()).unwrap_or(self.floor);
        // Only a leaf can do without stack, and only a signal's handler can be on another one.
        let may_be_leaf = matches!(self.address, CodeAddress::Instruction(_));
        let address = if frame.is_signal {
            CodeAddress::Instruction(caller)
        } else if floor > self.floor || floor == self.floor && may_be_leaf {
            CodeAddress::Return(caller)
        } else {
            return Err(StackEnd::NoUnwindInfo);
        };
        Ok(Self { address, floor, is_guess: false })
    }

    /// Generated code has no tables, but its runtimes keep a chain of frame pointers.
    fn follow_frame_pointer(
        &self,
        arch: Arch,
        registers: &mut Registers,
        dump: &Dump<'_>,
        address_mask: u64,
    ) -> Result<Self, StackEnd> {
        let is_plausible = |&at: &u64| at % 8 == 0 && at.wrapping_sub(self.floor) < MAX_FRAME_SIZE;
        let record = registers.get(arch.frame_pointer()).filter(is_plausible);
        let record = record.ok_or(StackEnd::NoUnwindInfo)?;
        let (outer, caller) = (dump.word(record)?, dump.word(record.wrapping_add(8))?);
        let floor = record.wrapping_add(16);
        registers.forget_all();
        registers.set(arch.frame_pointer(), Some(outer));
        // On aarch64 the record may be anywhere in its frame, so only the chain leads on from here.
        registers.set(arch.stack_pointer(), (arch == Arch::X86_64).then_some(floor));
        Ok(Self { address: CodeAddress::Return(caller & address_mask), floor, is_guess: true })
    }
}

static AARCH64_SIGNAL: LazyLock<Rule> = LazyLock::new(|| Rule::Frame(Frame::signal(Arch::Aarch64)));

/// aarch64's trampoline has no tables, or they describe no more than a frame record. But a signal
/// frame starts the vector registers with a mark, and saves the frame pointer in two places.
fn is_aarch64_signal_frame(
    arch: Arch,
    rule: &Rule,
    registers: &Registers,
    dump: &Dump<'_>,
) -> bool {
    const MARK_OFFSET: u64 = 592;
    const FPSIMD_MAGIC_AND_SIZE: u64 = 0x210_4650_8001;
    const X29_OFFSET: u64 = 312 + 29 * 8;
    let word = |register, offset| dump.word(registers.get(register)?.wrapping_add(offset)).ok();
    let (sp, fp) = (arch.stack_pointer(), arch.frame_pointer());
    arch == Arch::Aarch64
        && (*rule == Rule::Missing || rule.is_signal())
        && word(sp, MARK_OFFSET) == Some(FPSIMD_MAGIC_AND_SIZE)
        && word(fp, 0).is_none_or(|saved| Some(saved) == word(sp, X29_OFFSET))
}
