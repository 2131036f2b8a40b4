//! Recognises a stack that has been walked before, without walking it again.
//!
//! A walk depends only on where it starts, on the rules, and on the words that it reads from the
//! stack. So a walk from the same start that would read the same words has the same result. Their
//! addresses are known beforehand, whereas in a walk each read must wait for the one before it.

use core::ops::Range;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::compiler_fence;

use super::registers::{Registers, strip};
use super::rule::{Cfa, Saved, at};
use super::{Observed, Walk, Walker};
use crate::mix::mix;

const SLOT_BITS: u32 = 12;
/// The room for all the walks. When it is full, they are forgotten.
const WORDS: usize = 1 << 15;
/// The most walks that a stack is compared with. If all differ, it replaces the last.
const PROBES: usize = 8;

/// A walk starts with the three registers, its context, the number of its reads and its label.
const HEAD: usize = 6;
/// In place of a frame pointer that the walk did not use.
const ANY_FP: u64 = u64::MAX;

/// A read is a word's value, with its distance in words from the stack pointer above it.
const VALUE_BITS: u32 = 48;
const VALUE_MASK: u64 = (1 << VALUE_BITS) - 1;

/// One thread's latest walks, each with a label. All zeros is an empty one.
///
/// It takes 264 KB, of which only the part in use is touched: keep it off the stack.
#[derive(Debug)]
#[repr(C)]
pub struct Memo {
    used: usize,
    /// Where a walk starts in `words`, plus one; or 0.
    slots: [u16; 1 << SLOT_BITS],
    words: [u64; WORDS],
}

/// Where to remember a stack that was not found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Vacancy {
    slot: usize,
    context: u64,
}

/// A walk that lacks only its label.
#[derive(Debug)]
pub struct Unlabelled {
    slot: usize,
    end: usize,
}

impl Memo {
    /// The label of the stack at `start`. `context` stands for all else that the label depends on.
    ///
    /// # Safety
    /// `start` must describe a frame of the calling thread that has not returned. The memo must
    /// not have served another thread since [`Memo::forget`].
    #[inline(always)]
    pub unsafe fn find(&self, start: &Registers, context: u64) -> Result<u64, Vacancy> {
        let (mut hash, mut slot) = (mix(start.sp ^ context, start.pc), 0);
        for _ in 0..PROBES {
            slot = (hash >> (u64::BITS - SLOT_BITS)) as usize;
            let Some(first) = self.slots[slot].checked_sub(1) else { break };
            // Stacks with one start go on to different slots by the first word that differs.
            // SAFETY: the caller's promise.
            match unsafe { compare(&self.words[first.into()..], start, context) } {
                Ok(label) => return Ok(label),
                Err(difference) => hash = mix(hash, difference),
            }
        }
        Err(Vacancy { slot, context })
    }

    /// Walks as [`Walker::walk_noting`] does. The walk can be remembered if there is a vacancy,
    /// and the stack is the thread's own and has only ordinary frames.
    ///
    /// # Safety
    /// As for [`Walker::walk`] and [`Memo::find`].
    #[inline(always)]
    pub unsafe fn walk(
        &mut self,
        vacancy: Option<Vacancy>,
        walker: &mut Walker,
        start: &Registers,
        hidden: Range<u64>,
        frames: &mut [u64],
        note: impl FnMut(usize, u64),
    ) -> (Walk, Option<Unlabelled>) {
        let place =
            vacancy.and_then(|it| Some((it, self.words[self.used..].split_first_chunk_mut()?)));
        let Some((Vacancy { slot, context }, (head, room))) = place else {
            // SAFETY: the caller's promise.
            return (unsafe { walker.walk_noting(start, hidden, frames, note) }, None);
        };
        let mut reads = Reads::new(start, room);
        // SAFETY: the caller's promise.
        let walk = unsafe { walker.walk_observed(start, hidden, frames, note, |it| reads.add(it)) };
        *head = [start.sp, start.pc, reads.start_fp, context, reads.count as u64, 0];
        let end = self.used + HEAD + reads.count;
        (walk, reads.are_complete.then_some(Unlabelled { slot, end }))
    }

    /// Completes the latest walk.
    #[inline(always)]
    pub fn remember(&mut self, Unlabelled { slot, end }: Unlabelled, label: u64) {
        if end + HEAD > WORDS {
            return self.forget();
        }
        let first = self.used;
        (self.words[first + HEAD - 1], self.used) = (label, end);
        // If a signal handler never returns here, `forget` must still know of the slot.
        compiler_fence(SeqCst);
        self.slots[slot] = first as u16 + 1;
    }

    /// Call it when the thread, the rules, or the arguments of the walks change.
    pub fn forget(&mut self) {
        // Writing to a page that was never used would take it.
        if self.used != 0 {
            self.slots.fill(0);
            compiler_fence(SeqCst);
            self.used = 0;
        }
    }
}

/// Returns the label of the walk at the start of `words`, or else the first thing that differs.
///
/// # Safety
/// As for [`Memo::find`].
#[inline(always)]
unsafe fn compare(words: &[u64], start: &Registers, context: u64) -> Result<u64, u64> {
    let (&[sp, pc, fp, its_context, count, label], rest) = words.split_first_chunk().ok_or(0u64)?;
    if (sp, pc, its_context) != (start.sp, start.pc, context) || fp != ANY_FP && fp != start.fp {
        return Err(0);
    }
    for &read in &rest[..count as usize] {
        // SAFETY: it is in the thread's own stack, and a walk would read it now too.
        let found = strip(unsafe { (sp as *const u64).add(distance(read)).read_volatile() });
        if found != read & VALUE_MASK {
            return Err(found);
        }
    }
    Ok(label)
}

#[inline(always)]
fn distance(read: u64) -> usize {
    (read >> VALUE_BITS) as usize
}

/// Collects the words that a walk depends on.
struct Reads<'a> {
    sp: u64,
    room: &'a mut [u64],
    /// It goes on counting when the room is full.
    count: usize,
    /// Nothing else has had a bearing on the walk.
    are_complete: bool,
    start_fp: u64,
    fp: FramePointer,
}

/// Where the current frame pointer came from. Most code keeps any number in that register, so it
/// is compared only if a rule uses it.
#[derive(Clone, Copy)]
enum FramePointer {
    Start,
    SavedAt(u64),
    Compared,
}

impl<'a> Reads<'a> {
    #[inline(always)]
    fn new(start: &Registers, room: &'a mut [u64]) -> Self {
        let (sp, fp) = (start.sp, FramePointer::Start);
        Self { sp, room, count: 0, are_complete: sp % 8 == 0, start_fp: ANY_FP, fp }
    }

    #[inline(always)]
    fn add(&mut self, Observed { rule, callee, caller }: Observed<'_>) {
        let Some(caller) = caller else {
            self.are_complete &= rule.cfa == Cfa::Outermost;
            return;
        };
        if rule.cfa == Cfa::Fp {
            match self.fp {
                FramePointer::Start => self.start_fp = callee.fp,
                FramePointer::SavedAt(address) => self.push(address, callee.fp),
                FramePointer::Compared => {}
            }
            self.fp = FramePointer::Compared;
            self.are_complete &= callee.fp != ANY_FP;
        }
        self.push(at(caller.sp, rule.return_offset), caller.pc);
        if rule.fp == Saved::AtCfa {
            self.fp = FramePointer::SavedAt(at(caller.sp, rule.fp_offset));
        }
    }

    #[inline(always)]
    fn push(&mut self, address: u64, value: u64) {
        let distance = address.wrapping_sub(self.sp) / 8;
        self.are_complete &= distance >> (u64::BITS - VALUE_BITS) == 0 && value <= VALUE_MASK;
        if let Some(place) = self.room.get_mut(self.count) {
            *place = distance << VALUE_BITS | value;
        }
        self.count += 1;
    }
}
