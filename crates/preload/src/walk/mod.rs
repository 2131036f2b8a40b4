//! Walks the calling thread's stack by `.eh_frame`, without frame pointers.
//!
//! The rule for each address is worked out once and cached. A walk allocates nothing, and from
//! glibc 2.35 takes no lock, so it can run inside `malloc` or a signal handler.

mod cfi;
mod memory;
mod module;
mod registers;
mod rule;

use core::ops::Range;

use memory::{Memory, OwnStack};
pub use module::{Module, first_stack_top, prepare};
pub use registers::Registers;
use rule::{Rule, Step};

const CACHE_BITS: u32 = 13;

/// One thread's means of walking its stack. All zeros is a new walker.
///
/// It takes 200 KB, of which only the part in use is touched: keep it off the stack.
#[derive(Debug)]
pub struct Walker {
    stack: OwnStack,
    generation: u32,
    cache: [[Cached; 2]; 1 << (CACHE_BITS - 1)],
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
        let mut memory = Memory::around(start.sp, &mut self.stack);
        let mut registers = *start;
        let (mut frame, mut address) = (start.pc, start.pc);
        let mut depth = 0;
        loop {
            if !hidden.contains(&address) {
                let Some(place) = frames.get_mut(depth) else {
                    return Walk { depth, is_cut: true };
                };
                *place = frame;
                depth += 1;
            }
            address = match self.rule(address).apply(&mut registers, &mut memory) {
                Step::Returned => registers.pc - 1,
                Step::Interrupted => registers.pc,
                Step::Outermost => return Walk { depth, is_cut: false },
                Step::Unknown => return Walk { depth, is_cut: !memory::is_entry(registers.sp) },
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

    #[inline]
    fn rule(&mut self, address: u64) -> &Rule {
        let index = (address ^ address >> (CACHE_BITS - 1)) as usize % self.cache.len();
        let set = &mut self.cache[index];
        let holds =
            |entry: &Cached| entry.address == address && entry.generation == self.generation;
        if holds(&set[0]) {
            return &set[0].rule;
        }
        if holds(&set[1]) {
            return &set[1].rule;
        }
        let Some(rule) = cfi::rule_at(address) else {
            // A library may yet be loaded there, so this is not worth remembering.
            return &Rule::UNKNOWN;
        };
        *set = [Cached { address, generation: self.generation, rule }, set[0]];
        &set[0].rule
    }
}
