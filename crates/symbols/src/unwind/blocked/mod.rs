//! Walks the stack of a blocked thread, of which `/proc` gives only two registers.
//!
//! The tables lead up as long as they use the stack pointer. Where they need the frame pointer,
//! and no callee has saved it, [`function`] works out from the machine code how far above the stack
//! pointer it lies. That also serves code without tables. Where the code leaves the answer open,
//! [`search`] tries each possible one. Whatever does not come from the tables is checked against
//! the caller's code, and a walk that cannot be checked ends there.

mod aarch64;
mod function;
mod instruction;
mod layout;
mod leaf;
mod search;
mod sites;
#[cfg(test)]
mod tests;
mod text;
mod x86_64;

use self::layout::Span;
use self::sites::{Origin, Reach, Site, Sites};
use super::registers::{Arch, Registers};
use super::rule::{Dump, Formula, Rule};
use super::{AARCH64_SIGNAL, MAX_FRAMES, Position, StackEnd, Unwinder, is_aarch64_signal_frame};
use crate::{AddressSpace, CodeAddress, Machine};

#[derive(Clone, Default)]
pub(super) struct Cache(sites::Cache);

struct Walk<'a> {
    arch: Arch,
    sites: Sites<'a>,
    dump: Dump<'a>,
    address_mask: u64,
}

/// A frame, with its registers.
#[derive(Clone)]
struct Cursor {
    at: Position,
    registers: Registers,
    /// The address that stands for it in the stack.
    shown: CodeAddress,
}

/// Why a walk does not go on.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stop {
    End(StackEnd),
    /// What it found cannot be a caller.
    Refuted,
}

/// A register that a frame's rule needs, and that is unknown.
enum Lack {
    FramePointer,
    LinkRegister,
}

impl Unwinder {
    pub(super) fn unwind_blocked(
        &mut self,
        (machine, space): (&Machine, &AddressSpace),
        (at, registers): (Position, Registers),
        dump: Dump<'_>,
        out: &mut Vec<CodeAddress>,
    ) -> StackEnd {
        let (arch, sources) = (registers.arch, &machine.sources);
        let sites =
            Sites { arch, sources, space, rules: &mut self.rules, cache: &mut self.blocked.0 };
        let address_mask = super::address_mask(arch, space, dump.start);
        let mut walk = Walk { arch, sites, dump, address_mask };
        match walk.run(Cursor { shown: at.address, at, registers }, out, &mut self.stack_pointers) {
            Stop::End(end) => end,
            Stop::Refuted => StackEnd::NoUnwindInfo,
        }
    }
}

impl Walk<'_> {
    fn run(
        &mut self,
        mut cursor: Cursor,
        out: &mut Vec<CodeAddress>,
        stack_pointers: &mut Vec<u64>,
    ) -> Stop {
        for _ in 0..MAX_FRAMES {
            stack_pointers.push(cursor.at.floor);
            let Some(site) = self.sites.get(cursor.at.address) else {
                out.push(cursor.shown);
                return Stop::Refuted;
            };
            let is_trampoline = self.rule(&cursor, &site).is_signal();
            out.push(if is_trampoline {
                CodeAddress::Instruction(cursor.shown.raw())
            } else {
                cursor.shown
            });
            cursor = match self.find_caller(&cursor, &site) {
                Ok(caller) => caller,
                Err(stop) => return stop,
            };
        }
        Stop::End(StackEnd::DumpTooShort)
    }

    fn find_caller(&mut self, cursor: &Cursor, site: &Site) -> Result<Cursor, Stop> {
        match self.lack(cursor, site) {
            None if site.origin == Origin::Code => Ok(self.checked_step(cursor, site)?.0),
            None => self.step(cursor, site),
            Some(Lack::LinkRegister) => self.search_caller_of_leaf(cursor, site),
            Some(Lack::FramePointer) => {
                let distance = self.distance_to_frame_pointer(site);
                let Some(exact) = distance.exact() else {
                    return self.search_frame_pointer(cursor, site, distance);
                };
                match self.checked_step(&self.with_frame_pointer(cursor, exact), site) {
                    // The frame has grown where the function's paths did not show it.
                    Err(Stop::Refuted) => {
                        self.search_frame_pointer(cursor, site, Span { most: None, ..distance })
                    }
                    result => Ok(result?.0),
                }
            }
        }
    }

    /// Leaves a frame by its rule, for an address that follows a call.
    fn step(&mut self, cursor: &Cursor, site: &Site) -> Result<Cursor, Stop> {
        let rule = self.rule(cursor, site);
        if *rule == Rule::Missing && site.origin != Origin::Generated {
            // Compiled code need not keep a frame pointer, and its callers would be skipped.
            return Err(Stop::End(StackEnd::NoUnwindInfo));
        }
        let (arch, mut registers) = (self.arch, cursor.registers.clone());
        let at = cursor.at.leave(arch, rule, &mut registers, &self.dump, self.address_mask);
        let at = at.map_err(Stop::End)?;
        if site.origin == Origin::Code && !rule.is_signal() {
            // The code was searched for no other saved registers.
            registers.forget_all_but(&[arch.stack_pointer(), arch.frame_pointer()]);
        }
        registers.set(arch.instruction_pointer(), Some(at.address.raw()));
        let caller = Cursor { shown: at.address, at, registers };
        match self.sites.get(caller.at.address) {
            Some(above) if above.call != Ok(None) || self.makes_no_call(&caller, &above) => {
                Ok(caller)
            }
            None if caller.at.address == CodeAddress::Return(0)
                && site.origin == Origin::Tables =>
            {
                Err(Stop::End(StackEnd::Complete))
            }
            _ => Err(Stop::Refuted),
        }
    }

    /// A step to a call that can have led to the frame's function.
    fn checked_step(&mut self, cursor: &Cursor, site: &Site) -> Result<(Cursor, Reach), Stop> {
        let caller = match self.step(cursor, site) {
            // A zero is too common to show that a frame was sized rightly.
            Err(Stop::End(StackEnd::Complete)) if site.rule != Rule::Outermost => {
                Err(Stop::Refuted)
            }
            result => result,
        }?;
        let above = self.sites.get(caller.at.address).ok_or(Stop::Refuted)?;
        let reach = match (above.place, above.call) {
            (Some((image, _)), Ok(Some(target))) if !self.makes_no_call(&caller, &above) => {
                self.sites.reach(image, target, site)
            }
            _ => Reach::Possibly,
        };
        if reach == Reach::Never { Err(Stop::Refuted) } else { Ok((caller, reach)) }
    }

    /// Signals' trampolines and Go's `goexit` are put on the stack as if they had made a call.
    fn makes_no_call(&self, cursor: &Cursor, site: &Site) -> bool {
        let is_go_exit = site.rule == Rule::Outermost && site.origin == Origin::Tables;
        is_go_exit && site.call == Ok(None) || self.rule(cursor, site).is_signal()
    }

    fn rule<'s>(&self, cursor: &Cursor, site: &'s Site) -> &'s Rule {
        let in_tables = if site.origin == Origin::Code { &Rule::Missing } else { &site.rule };
        if is_aarch64_signal_frame(self.arch, in_tables, &cursor.registers, &self.dump) {
            &AARCH64_SIGNAL
        } else {
            &site.rule
        }
    }

    fn lack(&self, cursor: &Cursor, site: &Site) -> Option<Lack> {
        let Rule::Frame(frame) = self.rule(cursor, site) else { return None };
        let is_unknown =
            |register| cursor.registers.require(register) == Err(StackEnd::NoUnwindInfo);
        let uses_frame_pointer = match &frame.cfa {
            Formula::Register(register, _) => *register == self.arch.frame_pointer(),
            // GCC realigns a frame first, and then saves the CFA beside the frame pointer.
            Formula::Expression(code) => code.first() == Some(&gimli::DW_OP_breg6.0),
            _ => false,
        };
        if uses_frame_pointer && is_unknown(self.arch.frame_pointer()) {
            Some(Lack::FramePointer)
        } else if frame.has_untouched_return_address() && is_unknown(frame.return_address) {
            Some(Lack::LinkRegister)
        } else {
            None
        }
    }

    fn distance_to_frame_pointer(&mut self, site: &Site) -> Span {
        let function = self.sites.function_of(site);
        let layout = function.zip(site.place).and_then(|(it, (_, address))| it.layout(address));
        layout.and_then(|layout| layout.stack_pointer.below_frame_pointer).unwrap_or(Span::ANY)
    }

    fn with_frame_pointer(&self, cursor: &Cursor, distance: i64) -> Cursor {
        let mut cursor = cursor.clone();
        let stack_pointer = cursor.registers.get(self.arch.stack_pointer());
        let frame_pointer = stack_pointer.map(|address| address.wrapping_add_signed(distance));
        cursor.registers.set(self.arch.frame_pointer(), frame_pointer);
        cursor
    }
}
