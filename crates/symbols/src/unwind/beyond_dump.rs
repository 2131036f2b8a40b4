//! Continues a walk above its stack dump, by the kernel's chain of frame pointers.
//!
//! The kernel follows the frame pointer at the moment at which it copies the stack, whether or
//! not the code keeps one. So an entry of its chain is taken only if the tables say that the frame
//! below it has a frame record, and the chain passes through that record.

use super::registers::{Arch, Registers};
use super::rule::{Dump, Formula, Frame, Rule};
use super::{StackEnd, Unwinder};
use crate::{AddressSpace, CodeAddress, Machine, Place};

/// `DW_OP_breg6 0`: the address in rbp.
const AT_RBP: [u8; 2] = [0x76, 0];

/// The return addresses that the kernel read above the dump, from the frame record at `record` on.
///
/// `chain` starts with the instruction pointer, and its first record is at `first_record`.
pub(super) fn callers<'a>(
    chain: &'a [u64],
    first_record: u64,
    record: u64,
    dump: &Dump<'_>,
    address_mask: u64,
) -> &'a [u64] {
    let mut current = first_record;
    for index in 1..chain.len() {
        if current == record {
            return &chain[index..];
        }
        let (Ok(next), Ok(caller)) = (dump.word(current), dump.word(current.wrapping_add(8)))
        else {
            break;
        };
        if (caller ^ chain[index]) & address_mask != 0 {
            break;
        }
        current = next;
    }
    &[]
}

impl Rule {
    /// Whether this frame's record is at `address`. `callers` are the registers of its caller.
    pub(super) fn has_record_at(&self, address: u64, callers: &Registers) -> bool {
        let arch = callers.arch;
        match self {
            // aarch64's tables tell where the record is, but not that x29 points to it yet.
            Self::Frame(frame) if arch == Arch::Aarch64 && !frame.is_signal => {
                self.saves_record_at(address, callers)
            }
            _ => self.has_frame_record(arch),
        }
    }

    /// Whether the tables put the caller's frame pointer and the return address there.
    pub(super) fn saves_record_at(&self, address: u64, callers: &Registers) -> bool {
        let (Self::Frame(frame), arch) = (self, callers.arch) else { return false };
        let parts = callers.get(arch.stack_pointer()).zip(frame.record_offset(arch));
        parts.is_some_and(|(cfa, offset)| cfa.wrapping_add_signed(offset) == address)
    }

    /// Whether the frame pointer leads to the caller's frame pointer and the return address.
    fn has_frame_record(&self, arch: Arch) -> bool {
        let frame = match self {
            Self::Frame(frame) if !frame.is_signal => frame,
            // Generated code keeps frame pointers. So does aarch64's return from a signal, which
            // has no tables either, but its record skips the function that was interrupted.
            Self::Missing => return arch == Arch::X86_64,
            _ => return false,
        };
        if arch == Arch::Aarch64 {
            return frame.record_offset(arch).is_some();
        }
        let rbp = arch.frame_pointer();
        let is_realigned = frame.computed.iter().any(|(register, formula)| {
            *register == rbp && matches!(formula, Formula::StoredAt(code) if **code == AT_RBP)
        });
        is_realigned
            || frame.cfa == Formula::Register(rbp, 16) && frame.record_offset(arch) == Some(-16)
    }
}

impl Frame {
    /// Where the frame pointer is saved, from the CFA, if the return address lies next to it.
    fn record_offset(&self, arch: Arch) -> Option<i64> {
        let offset_of = |wanted| {
            let saved = self.saved.iter().find(|&&(register, _)| register == wanted);
            saved.map(|&(_, offset)| offset)
        };
        let offset = offset_of(arch.frame_pointer())?;
        (offset_of(self.return_address) == offset.checked_add(8)).then_some(offset)
    }
}

impl Unwinder {
    /// Appends the `callers` that follow from frame records. The first of them does.
    pub(super) fn follow_chain(
        &mut self,
        (machine, space): (&Machine, &AddressSpace),
        arch: Arch,
        callers: impl Iterator<Item = u64>,
        out: &mut Vec<CodeAddress>,
    ) -> StackEnd {
        for caller in callers {
            let address = CodeAddress::Return(caller);
            let Some(id) = self.rule(machine, space, arch, address) else { break };
            let rule = self.rules.get(id);
            out.push(if rule.is_signal() { CodeAddress::Instruction(caller) } else { address });
            if *rule == Rule::Outermost {
                return StackEnd::Complete;
            }
            // Nothing says that a file's code without tables keeps a frame pointer, unless it is
            // in a runtime that generates code, as V8's builtins are.
            let is_unknown = *rule == Rule::Missing
                && matches!(space.place(caller), Place::File { image, .. }
                    if space.generated.is_none() || Some(image) != space.program);
            let keeps_none = is_unknown || !rule.has_frame_record(arch);
            if keeps_none && !self.is_go((machine, space), arch, address) {
                let is_whole = arch == Arch::X86_64
                    && self.startup.complete(&machine.sources, &self.rules, space, caller, out);
                return if is_whole { StackEnd::Complete } else { StackEnd::DumpTooShort };
            }
        }
        StackEnd::DumpTooShort
    }
}
