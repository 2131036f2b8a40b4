//! Reads a rule from the table that Go's runtime unwinds by.

use super::Unwinder;
use super::registers::Arch;
use super::rule::{Formula, Frame, Rule};
use crate::go::GoTable;
use crate::{AddressSpace, CodeAddress, Machine, Place};

/// The function is the first of a goroutine or a thread.
const FLAG_TOP_FRAME: u8 = 1;
/// It switches to another stack.
const FLAG_SP_WRITE: u8 = 2;

impl Unwinder {
    /// Whether the code is Go's, in which every function that makes a call keeps a frame pointer.
    pub(super) fn is_go(
        &self,
        (machine, space): (&Machine, &AddressSpace),
        arch: Arch,
        address: CodeAddress,
    ) -> bool {
        let Place::File { image, offset } = space.place(address.within_instruction()) else {
            return false;
        };
        let Some(code) = self.rules.code(&machine.sources, arch, image) else { return false };
        let table_and_address = code.go.as_ref().zip(code.segments.address_of(offset));
        table_and_address.is_some_and(|(table, address)| table.function(address).is_some())
    }
}

/// The rule at an ELF address; `None` for code that is not Go's.
pub(super) fn rule(table: &GoTable, arch: Arch, address: u64) -> Option<Rule> {
    let function = table.function(address)?;
    let flag = function.flag()?;
    // `mcall` has parked its goroutine, so nothing of that is on the thread any more.
    if flag & FLAG_TOP_FRAME != 0 || function.name()? == b"runtime.mcall" {
        return Some(Rule::Outermost);
    }
    if flag & FLAG_SP_WRITE != 0 {
        return Some(Rule::Missing);
    }
    let size = function.frame_size(address)?;
    let mut frame = Frame::at_entry(arch);
    let pushed_by_call = if arch == Arch::X86_64 { 8 } else { 0 };
    frame.cfa = Formula::Register(arch.stack_pointer(), size + pushed_by_call);
    if size > 0 {
        match arch {
            Arch::X86_64 => frame.saved.push((arch.frame_pointer(), -16)),
            // The caller's frame pointer lies just below the frame.
            Arch::Aarch64 => frame
                .saved
                .extend([(arch.return_address(), -size), (arch.frame_pointer(), -size - 8)]),
        }
    }
    Some(Rule::Frame(frame))
}
