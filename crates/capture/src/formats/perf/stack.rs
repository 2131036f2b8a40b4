//! A sample's stack, from its call chain, its branch records or its dump of the user stack.

use std::num::NonZeroU64;
use std::slice;

use super::attr::{Attr, branch, field};
use super::record::Mode;
use super::sample::Sample;
use crate::callchain::Callchain;
use crate::fields::Endian;
use crate::{Arch, Chain, Dump};

const ABI_64: u64 = 2;
/// The registers that perf dumps by default.
const X86_64_REGISTERS: u64 = 0xff_0fff;
const AARCH64_REGISTERS: u64 = 0x1_ffff_ffff;
/// `perf record -g` asks for this register alone. No x86 register has its number.
const AARCH64_LINK_REGISTER: u64 = 1 << 30;

/// The sampled address alone.
#[inline]
pub(super) fn innermost(ip: &u64, mode: Mode) -> Chain<'_> {
    let address = slice::from_ref(ip);
    let part = |own| if mode == own { address } else { &[] };
    let [foreign, kernel, user] = [part(Mode::Foreign), part(Mode::Kernel), part(Mode::User)];
    Chain { foreign, kernel, user, ..Chain::default() }
}

/// How a stack ends.
pub(super) enum End {
    Whole,
    /// Its outer frames are missing. Our recorder marks a stack that it could not unwind so.
    Cut,
    /// Its user frames come in a later record, which has this cookie.
    Deferred(u64),
}

/// Buffers for the stack of one sample at a time.
#[derive(Default)]
pub(super) struct StackBuilder {
    /// What the file says it was recorded on.
    pub(super) arch: Option<Arch>,
    /// Our recorder asks for chains whether or not the program keeps frame pointers.
    pub(super) is_live: bool,
    pub(super) callchain: Callchain,
    registers: Vec<u64>,
}

impl StackBuilder {
    #[inline(always)]
    pub(super) fn build<'a>(
        &'a mut self,
        sample: &Sample<'a>,
        attr: &Attr,
        mode: Mode,
        endian: Endian,
    ) -> (Chain<'a>, End) {
        self.callchain.set(sample.callchain, endian);
        if let Some(ip) = sample.ip {
            self.start_at(ip, mode);
        }
        let has_branches =
            attr.branch_sample_type & branch::CALL_STACK != 0 && !sample.branches.is_empty();
        if has_branches {
            self.take_callers_from_branches(sample.branches, endian);
        }
        let arch = self.arch_of(sample, attr, endian);
        let has_dump = attr.has(field::STACK_USER) && sample.registers_abi != 0;
        let has_only_chain = arch == Arch::Other && self.callchain.user.len() > 1 && !self.is_live;
        if !has_dump || has_only_chain {
            if arch == Arch::Aarch64 && attr.has(field::CALLCHAIN) {
                self.callchain.link_register = link_register(sample, attr, endian);
            }
            let end = match self.callchain {
                Callchain { cookie: Some(cookie), .. } => End::Deferred(cookie),
                Callchain { ends_open: true, .. } => End::Cut,
                _ => End::Whole,
            };
            return (self.callchain.as_chain(), end);
        }
        self.registers.clear();
        self.registers.extend(endian.words(sample.registers));
        let (room, used) = sample.stack.split_at(sample.stack.len().saturating_sub(8));
        let stack = endian.words(used).next().and_then(|used| endian.fields(room).bytes(used));
        let stack = stack.unwrap_or_default();
        let mut dump = Dump::new(arch, attr.sample_regs_user, &self.registers, stack);
        dump.ends_at_absent_page = stack.len() < room.len();
        let chain = self.callchain.as_chain();
        if !has_branches {
            dump.frame_pointer_chain = chain.user;
        }
        let user = &chain.user[..chain.user.len().min(1)];
        (Chain { dump: Some(dump), user, ..chain }, End::Whole)
    }

    /// A precise event's address is exact, while its chain starts where the interrupt arrived.
    #[inline]
    fn start_at(&mut self, ip: u64, mode: Mode) {
        let Callchain { foreign, kernel, user, .. } = &mut self.callchain;
        let part = match mode {
            Mode::Foreign => foreign,
            Mode::Kernel => {
                foreign.clear();
                kernel
            }
            Mode::User => {
                foreign.clear();
                kernel.clear();
                user
            }
        };
        match part.first_mut() {
            Some(first) => *first = ip,
            None => part.push(ip),
        }
    }

    /// `--call-graph lbr`: the processor kept the calls that have not returned yet.
    fn take_callers_from_branches(&mut self, branches: &[u8], endian: Endian) {
        let user = &mut self.callchain.user;
        user.truncate(1);
        if user.is_empty() {
            user.extend(endian.words(branches).nth(1));
        }
        // One byte into the call instruction stands for a return address.
        user.extend(endian.words(branches).step_by(3).map(|call| call.saturating_add(1)));
    }

    /// A recording that was killed does not name its machine, but the set of registers tells.
    #[inline]
    fn arch_of(&self, sample: &Sample<'_>, attr: &Attr, endian: Endian) -> Arch {
        match (self.arch, attr.sample_regs_user) {
            _ if sample.registers_abi != ABI_64 || endian == Endian::Big => Arch::Other,
            (Some(arch), _) => arch,
            (None, X86_64_REGISTERS) => Arch::X86_64,
            (None, mask)
                if mask == AARCH64_LINK_REGISTER
                    || mask & AARCH64_REGISTERS == AARCH64_REGISTERS =>
            {
                Arch::Aarch64
            }
            (None, _) => Arch::Other,
        }
    }
}

fn link_register(sample: &Sample<'_>, attr: &Attr, endian: Endian) -> Option<NonZeroU64> {
    if attr.sample_regs_user & AARCH64_LINK_REGISTER == 0 {
        return None;
    }
    let position = (attr.sample_regs_user & (AARCH64_LINK_REGISTER - 1)).count_ones();
    NonZeroU64::new(endian.words(sample.registers).nth(position as usize)?)
}
