//! Reads a rule from an image's call frame information.

use gimli::{BaseAddresses, CfaRule, RegisterRule, UnwindContext, UnwindExpression, UnwindSection};

use super::registers::{COUNT, Register};
use super::rule::{Formula, Frame, Rule};
use crate::elf::{Fde, FrameEntry, FrameTables, Reader};

/// The rule at an ELF address; `None` if the tables have none that can be used.
pub(super) fn rule(
    tables: &FrameTables,
    address: u64,
    context: &mut UnwindContext<usize>,
) -> Option<Rule> {
    match tables.entry(address)? {
        FrameEntry::EhFrame(section, fde) => row(&tables.bases, &section, &fde, address, context),
        FrameEntry::DebugFrame(section, fde) => {
            row(&tables.bases, &section, &fde, address, context)
        }
    }
}

pub(super) fn row<'a>(
    bases: &BaseAddresses,
    section: &impl UnwindSection<Reader<'a>>,
    fde: &Fde<'a>,
    address: u64,
    context: &mut UnwindContext<usize>,
) -> Option<Rule> {
    let row = fde.unwind_info_for_address(section, bases, context, address).ok()?;
    let return_address = fde.cie().return_address_register();
    if row.register(return_address) == Some(RegisterRule::Undefined) {
        return Some(Rule::Outermost);
    }
    let code = |at: &UnwindExpression<usize>| Some(at.get(section).ok()?.0.slice().into());
    let mut frame = Frame {
        cfa: match row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => {
                Formula::Register(tracked(*register)?, *offset)
            }
            CfaRule::Expression(expression) => Formula::Expression(code(expression)?),
        },
        saved: Vec::new(),
        computed: Vec::new(),
        return_address: tracked(return_address)?,
        is_signal: fde.is_signal_trampoline(),
    };
    for (register, rule) in row.registers() {
        let Some(register) = tracked(*register) else { continue };
        let formula = match rule {
            RegisterRule::SameValue => continue,
            RegisterRule::Offset(offset) => {
                frame.saved.push((register, *offset));
                continue;
            }
            RegisterRule::ValOffset(offset) => Formula::Cfa(*offset),
            RegisterRule::Register(other) => {
                tracked(*other).map_or(Formula::Unknown, |other| Formula::Register(other, 0))
            }
            RegisterRule::Expression(expression) => Formula::StoredAt(code(expression)?),
            RegisterRule::ValExpression(expression) => Formula::Expression(code(expression)?),
            _ => Formula::Unknown,
        };
        frame.computed.push((register, formula));
    }
    Some(Rule::Frame(frame))
}

fn tracked(register: gimli::Register) -> Option<Register> {
    (usize::from(register.0) < COUNT).then_some(register.0 as Register)
}
