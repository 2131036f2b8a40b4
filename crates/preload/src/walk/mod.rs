//! Walks the calling thread's stack by `.eh_frame`, without frame pointers.
//!
//! The rule for each address is worked out once and cached. A walk allocates nothing, and
//! after [`prepare`] takes no lock, so it can run inside `malloc` or a signal handler.

mod cfi;
mod frame_pointer;
mod loader;
mod memo;
mod memory;
mod module;
mod registers;
mod rule;

use core::ops::Range;

pub use frame_pointer::trust_frame_pointers;
pub use loader::{first_stack_top, prepare};
pub use memo::{Memo, Unlabelled, Vacancy};
use memory::{Memory, OwnStack};
pub use module::Module;
pub use registers::Registers;
use rule::{Rule, Step};

/// One thread's means of walking its stack. All zeros is a new walker.
///
/// It takes 200 KB, of which only the part in use is touched: keep it off the stack.
#[derive(Debug)]
pub struct Walker {
    stack: OwnStack,
    generation: u32,
    cache: [[Cached; 2]; 4096],
}

#[derive(Clone, Copy, Debug)]
struct Cached {
    address: u64,
    generation: u32,
    rule: Rule,
}

/// What a walk found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Walk {
    /// The number of frames.
    pub depth: usize,
    /// They end early: there was no more room, or code without unwind information.
    pub is_cut: bool,
}

/// One step of a walk, as its observer sees it.
struct Observed<'a> {
    rule: &'a Rule,
    callee: &'a Registers,
    /// `None` unless [`Rule::apply_plain`] found it.
    caller: Option<&'a Registers>,
}

impl Walker {
    /// Fills `frames` with `start`'s own address and then return addresses, leaving out those in
    /// `hidden`. An instruction that a signal interrupted is given as its address plus one.
    ///
    /// # Safety
    /// `start` must describe a frame of the calling thread that has not returned. The walker must
    /// not have served another thread since [`Walker::change_thread`].
    #[inline]
    pub unsafe fn walk(
        &mut self,
        start: &Registers,
        hidden: Range<u64>,
        frames: &mut [u64],
    ) -> Walk {
        // SAFETY: the caller's promise.
        unsafe { self.walk_noting(start, hidden, frames, |_, _| {}) }
    }

    /// The same, and gives `note` each frame's index and stack pointer.
    ///
    /// # Safety
    /// As for [`Walker::walk`].
    #[inline(always)]
    pub unsafe fn walk_noting(
        &mut self,
        start: &Registers,
        hidden: Range<u64>,
        frames: &mut [u64],
        note: impl FnMut(usize, u64),
    ) -> Walk {
        // SAFETY: the caller's promise.
        unsafe { self.walk_observed(start, hidden, frames, note, |_| {}) }
    }

    /// The same, and shows each step to `observe`.
    ///
    /// # Safety
    /// As for [`Walker::walk`].
    #[inline(always)]
    unsafe fn walk_observed(
        &mut self,
        start: &Registers,
        hidden: Range<u64>,
        frames: &mut [u64],
        mut note: impl FnMut(usize, u64),
        mut observe: impl FnMut(Observed<'_>),
    ) -> Walk {
        let mut memory = Memory::around(start.sp, &mut self.stack);
        let mut registers = *start;
        let (mut frame, mut address) = (start.pc, start.pc);
        let (mut depth, hidden_length) = (0, hidden.end.saturating_sub(hidden.start));
        loop {
            if address.wrapping_sub(hidden.start) >= hidden_length {
                let Some(place) = frames.get_mut(depth) else {
                    return Walk { depth, is_cut: true };
                };
                *place = frame;
                note(depth, registers.sp);
                depth += 1;
            }
            let rule = self.rule(address);
            let plain = rule.apply_plain(&registers, &memory);
            observe(Observed { rule, callee: &registers, caller: plain.as_ref() });
            (registers, address) = if let Some(caller) = plain {
                (caller, caller.pc - 1)
            } else {
                // Lending a copy lets the original stay in registers.
                let mut widened = memory;
                let step = rule.apply(registers, &mut widened);
                memory = widened;
                match step {
                    Some(Step::Returned(caller)) => (caller, caller.pc - 1),
                    Some(Step::Interrupted(other)) => (other, other.pc),
                    Some(Step::Outermost) => return Walk { depth, is_cut: false },
                    None => return Walk { depth, is_cut: !memory::is_entry(registers.sp) },
                }
            };
            frame = address.wrapping_add(1);
        }
    }

    /// Forgets the cached rules. Call it after a library was unloaded.
    pub fn forget_code(&mut self) {
        self.generation = self.generation.wrapping_add(1);
    }

    /// Forgets where the stack lies, so that another thread can use the walker.
    pub fn change_thread(&mut self) {
        self.stack = OwnStack::default();
    }

    #[inline(always)]
    fn rule(&mut self, address: u64) -> &Rule {
        let index = address as usize % self.cache.len();
        let first = &self.cache[index][0];
        if first.address == address && first.generation == self.generation {
            &self.cache[index][0].rule
        } else {
            self.other_rule(index, address)
        }
    }

    #[cold]
    #[inline(never)]
    fn other_rule(&mut self, index: usize, address: u64) -> &Rule {
        let (set, generation) = (&mut self.cache[index], self.generation);
        if set[1].address != address || set[1].generation != generation {
            // Where no module is, one may yet be loaded, so that is not remembered.
            // SAFETY: the address is that of a frame on this thread's stack.
            let Some(module) = (unsafe { Module::containing(address) }) else {
                return &Rule::UNKNOWN;
            };
            set[1] = Cached { address, generation, rule: cfi::rule_at(&module, address) };
        }
        set.swap(0, 1);
        &set[0].rule
    }
}

/// The return address that `module`'s tables give for a frame at `address` with the registers of
/// `start`. It lets tests and fuzzers try tables that no dynamic linker has loaded.
pub fn return_address(module: &Module, address: u64, start: &Registers) -> Option<u64> {
    let mut memory = Memory::around(start.sp, &mut OwnStack::default());
    let rule = cfi::rule_at(module, address);
    if let Some(caller) = rule.apply_plain(start, &memory) {
        return Some(caller.pc);
    }
    match rule.apply(*start, &mut memory)? {
        Step::Returned(caller) | Step::Interrupted(caller) => Some(caller.pc),
        Step::Outermost => None,
    }
}
