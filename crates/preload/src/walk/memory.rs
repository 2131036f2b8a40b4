//! Reads a stack without faulting, however wrong the unwind information is.

use core::ops::Range;

use super::loader;
use crate::sys::{self, is_readable};

/// The smallest page size.
const PAGE: u64 = 4096;
/// Further than this below the top of the thread's stack, a stack pointer is a coroutine's.
const MAX_STACK: u64 = 64 << 20;

unsafe extern "C" {
    safe fn pthread_self() -> usize;
}

/// What is known of the stack that the thread was born with, which stays mapped while it lives.
#[derive(Debug, Default)]
pub(super) struct OwnStack {
    readable: Range<u64>,
    /// Nothing at or below this address is part of it.
    floor: u64,
}

impl OwnStack {
    /// Takes in `sp` if nothing unreadable, such as a guard page, lies between.
    #[cold]
    fn extend_to(&mut self, sp: u64) {
        if self.readable.end == 0 {
            // glibc puts a thread's descriptor at the top of its stack.
            let is_first = sys::tid() == sys::pid();
            let top = if is_first { loader::first_stack_top() } else { pthread_self() as u64 };
            self.readable = top..top;
            self.floor = top.saturating_sub(MAX_STACK);
        }
        if (self.floor + 1..self.readable.start).contains(&sp) {
            let start = sp & !(PAGE - 1);
            let mut pages = (start..self.readable.start).step_by(PAGE as usize);
            match pages.find(|&page| !is_readable(page)) {
                Some(gap) => self.floor = gap + PAGE - 1,
                None => self.readable.start = start,
            }
        }
    }
}

/// The memory that one walk may read.
#[derive(Clone, Copy)]
pub(super) struct Memory {
    start: u64,
    length: u64,
}

impl Memory {
    #[inline]
    pub(super) fn around(sp: u64, own: &mut OwnStack) -> Self {
        if !own.readable.contains(&sp) {
            own.extend_to(sp);
        }
        if own.readable.contains(&sp) {
            Self { start: own.readable.start, length: own.readable.end - own.readable.start }
        } else {
            // A coroutine's stack can be unmapped between walks, so each walk asks again.
            Self { start: 0, length: 0 }
        }
    }

    #[inline(always)]
    pub(super) fn read_known(&self, address: u64) -> Option<u64> {
        // Rounding down keeps the word within one page.
        let address = address & !7;
        // SAFETY: the range was found readable, and is part of a stack that is in use.
        (address.wrapping_sub(self.start) < self.length)
            .then(|| unsafe { (address as *const u64).read_volatile() })
    }

    pub(super) fn read(&mut self, address: u64) -> Option<u64> {
        self.read_known(address).or_else(|| {
            let page = address & !(PAGE - 1);
            *self = is_readable(address & !7).then_some(Self { start: page, length: PAGE })?;
            self.read_known(address)
        })
    }
}

/// Whether this is the frame of the program's entry point, which may lack unwind information.
pub(super) fn is_entry(sp: u64) -> bool {
    sp.abs_diff(loader::first_stack_top()) <= 16
}
