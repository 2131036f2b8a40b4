//! Reads a rule from the unwind table that a jitdump has for a piece of generated code.

use gimli::{BaseAddresses, EhFrame, RunTimeEndian, UnwindContext, UnwindSection, Vendor};

use super::registers::Arch;
use super::rule::Rule;
use super::tables;
use crate::generated::Load;

/// `None` if the code came without a table.
pub(super) fn rule(
    load: &Load,
    arch: Arch,
    address: u64,
    context: &mut UnwindContext<usize>,
) -> Option<Rule> {
    let mut section = EhFrame::new(&load.code.eh_frame, RunTimeEndian::Little);
    section.set_address_size(8);
    section.set_vendor(if arch == Arch::Aarch64 { Vendor::AArch64 } else { Vendor::Default });
    // Its addresses are relative, and written as if it followed the code.
    let after_code = load.start.checked_add(load.code.size.checked_next_multiple_of(8)?)?;
    let bases = BaseAddresses::default().set_eh_frame(after_code);
    let fde = section.fde_for_address(&bases, address, EhFrame::cie_from_offset).ok()?;
    tables::row(&bases, &section, &fde, address, context)
}
