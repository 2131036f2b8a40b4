//! The unwind stage: turns a stack dump into a call chain.

use proftally_capture::{self as capture, Chain, Dump};
use proftally_symbols::{
    self as symbols, AddressSpace, Arch, CodeAddress, Machine, Registers, StackEnd,
};

use crate::CutStacks;

#[derive(Clone)]
pub(super) struct Unwinder {
    unwinder: symbols::Unwinder,
    max_depth: usize,
    frames: Vec<CodeAddress>,
    addresses: Vec<u64>,
    pub(super) cut_stacks: CutStacks,
    /// The hits of the measures whose stacks were cut here. One wait can have many.
    pub(super) cut_hits: u64,
}

impl Unwinder {
    pub(super) fn new(max_depth: Option<usize>) -> Self {
        Self {
            unwinder: symbols::Unwinder::default(),
            max_depth: max_depth.unwrap_or(usize::MAX),
            frames: Vec::new(),
            addresses: Vec::new(),
            cut_stacks: CutStacks::default(),
            cut_hits: 0,
        }
    }

    /// Takes over what another one has counted.
    pub(super) fn take_counts(&mut self, other: &mut Self) {
        let CutStacks { all, too_short, absent_page, no_unwind_info, other_arch, too_deep, .. } =
            std::mem::take(&mut other.cut_stacks);
        let own = &mut self.cut_stacks;
        own.all += all;
        own.too_short += too_short;
        own.absent_page += absent_page;
        own.no_unwind_info += no_unwind_info;
        own.other_arch += other_arch;
        own.too_deep += too_deep;
    }

    /// `chain` with addresses in place of its dump, and whether it ends before the outermost frame.
    pub(super) fn call_chain<'a>(
        &'a mut self,
        machine: &Machine,
        space: &AddressSpace,
        mut chain: Chain<'a>,
    ) -> (Chain<'a>, bool) {
        let Some(dump) = chain.dump.take() else {
            return (self.with_caller_of_leaf(machine, space, chain), false);
        };
        let is_cut = self.unwind(machine, space, &dump);
        self.addresses.clear();
        for (depth, &frame) in self.frames.iter().enumerate() {
            self.addresses.push(match frame {
                // A chain's later addresses are taken for return addresses, and 1 is subtracted.
                CodeAddress::Instruction(address) if depth > 0 => address.wrapping_add(1),
                CodeAddress::Instruction(address) | CodeAddress::Return(address) => address,
            });
        }
        if !self.addresses.is_empty() {
            chain.user = &self.addresses;
            chain.starts_at_return = false;
        }
        (chain, is_cut)
    }

    /// The same, with where each user frame began in the dump.
    pub(super) fn call_chain_with_places<'a>(
        &'a mut self,
        machine: &Machine,
        space: &AddressSpace,
        chain: Chain<'a>,
    ) -> (Chain<'a>, bool, &'a [u64]) {
        if chain.dump.is_none() {
            return (chain, false, &[]);
        }
        let (unwound, is_cut) = self.call_chain(machine, space, chain);
        let starts_at_return = unwound.starts_at_return;
        let mut chain = chain;
        (chain.dump, chain.starts_at_return) = (None, starts_at_return);
        if self.addresses.is_empty() {
            return (chain, is_cut, &[]);
        }
        chain.user = &self.addresses;
        (chain, is_cut, self.unwinder.stack_pointers())
    }

    /// Adds the caller that aarch64 keeps in its link register, where frame pointers miss it.
    fn with_caller_of_leaf<'a>(
        &'a mut self,
        machine: &Machine,
        space: &AddressSpace,
        mut chain: Chain<'a>,
    ) -> Chain<'a> {
        if let Some(register) = chain.link_register.take()
            && let Some(caller) =
                self.unwinder.missing_caller(machine, space, register.get(), chain.user)
        {
            self.addresses.clear();
            self.addresses.extend([chain.user[0], caller]);
            self.addresses.extend(&chain.user[1..]);
            chain.user = &self.addresses;
        }
        chain
    }

    /// Fills `frames`, and says whether they end before the outermost frame.
    fn unwind(&mut self, machine: &Machine, space: &AddressSpace, dump: &Dump<'_>) -> bool {
        self.frames.clear();
        self.cut_stacks.all += 1;
        let arch = match dump.arch {
            capture::Arch::X86_64 => Arch::X86_64,
            capture::Arch::Aarch64 => Arch::Aarch64,
            _ => {
                self.cut_stacks.other_arch += 1;
                return true;
            }
        };
        let registers = Registers::from_perf(arch, dump.mask, dump.registers);
        let (stack, chain, frames) = (dump.stack, dump.frame_pointer_chain, &mut self.frames);
        let end = self.unwinder.unwind_with_chain(machine, space, registers, stack, chain, frames);
        if self.frames.len() > self.max_depth {
            self.frames.truncate(self.max_depth);
            self.cut_stacks.too_deep += 1;
            return true;
        }
        match end {
            StackEnd::Complete => return false,
            StackEnd::DumpTooShort if dump.ends_at_absent_page => self.cut_stacks.absent_page += 1,
            // The recorder has withheld the stack, and says why itself.
            _ if dump.stack.is_empty() && !dump.ends_at_absent_page => {}
            StackEnd::DumpTooShort => self.cut_stacks.too_short += 1,
            _ => self.cut_stacks.no_unwind_info += 1,
        }
        true
    }
}
