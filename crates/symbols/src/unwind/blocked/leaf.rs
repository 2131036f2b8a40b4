//! Leaves a sampled function that has neither tables nor, at that moment, a frame.
//!
//! Generated code calls many of these, such as V8's builtins. The chain of frame pointers skips
//! their caller, which is the function that the user wants to know.

use super::sites::{Origin, Sites};
use super::{Cursor, Walk};
use crate::unwind::registers::Registers;
use crate::unwind::rule::{Dump, Formula, Frame, Rule};
use crate::unwind::{Position, Unwinder, address_mask};
use crate::{AddressSpace, Machine};

/// A return address and a saved frame pointer. The size of a larger frame is not to be trusted,
/// since V8's functions pop their own arguments.
const MAX_DEPTH: i64 = 16;

impl Unwinder {
    /// The caller and its registers, if the innermost function is of that kind.
    pub(in crate::unwind) fn leave_frameless_leaf(
        &mut self,
        (machine, space): (&Machine, &AddressSpace),
        (at, registers): (&Position, &Registers),
        stack: &[u8],
    ) -> Option<(Position, Registers)> {
        space.generated?;
        let (arch, sources) = (registers.arch, &machine.sources);
        let id = self.rule(machine, space, arch, at.address)?;
        if *self.rules.get(id) != Rule::Missing {
            return None;
        }
        let mut sites =
            Sites { arch, sources, space, rules: &mut self.rules, cache: &mut self.blocked.0 };
        let site = sites.get(at.address).filter(|site| site.origin == Origin::Code)?;
        let Rule::Frame(Frame { cfa: Formula::Register(base, depth), .. }) = site.rule else {
            return None;
        };
        if base != arch.stack_pointer() || depth > MAX_DEPTH {
            return None;
        }
        let dump = Dump { start: at.floor, bytes: stack };
        let mut walk =
            Walk { arch, sites, dump, address_mask: address_mask(arch, space, at.floor) };
        let cursor = Cursor { shown: at.address, at: at.clone(), registers: registers.clone() };
        let caller = walk.step(&cursor, &site).ok()?;
        Some((caller.at, caller.registers))
    }
}
