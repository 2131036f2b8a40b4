//! The memo of walks against glibc's `backtrace`.

#![cfg(all(target_env = "gnu", any(target_arch = "x86_64", target_arch = "aarch64")))]
#![allow(unsafe_code)]

use std::alloc::{Layout, alloc_zeroed};
use std::ffi::c_int;
use std::hint::black_box;

use proftally_preload::walk::{self, Memo, Registers, Walker};

unsafe extern "C" {
    fn backtrace(frames: *mut u64, room: c_int) -> c_int;
}

const ROOM: usize = 256;

struct Stacks {
    memo: Box<Memo>,
    walker: Box<Walker>,
    /// The callers that each walk found. A label is an index in it.
    walked: Vec<Vec<u64>>,
    wrong: usize,
    context: u64,
}

impl Stacks {
    fn new() -> Self {
        walk::prepare();
        // SAFETY: zeros are a new memo and a new walker.
        let (memo, walker) = unsafe {
            (
                Box::from_raw(alloc_zeroed(Layout::new::<Memo>()).cast()),
                Box::from_raw(alloc_zeroed(Layout::new::<Walker>()).cast()),
            )
        };
        Self { memo, walker, walked: Vec::new(), wrong: 0, context: 0 }
    }

    /// Labels the caller's stack, and compares what the label stands for with glibc's walk.
    #[inline(never)]
    extern "C" fn take(&mut self) {
        let (start, mut frames) = (Registers::here(), [0; ROOM]);
        // SAFETY: the frame is this one, only this thread has the memo, and there is that room.
        let (label, depth) = unsafe {
            let label = self.memo.find(&start, self.context).unwrap_or_else(|vacancy| {
                let (memo, walker) = (&mut self.memo, &mut self.walker);
                let (walk, unlabelled) =
                    memo.walk(Some(vacancy), walker, &start, 0..0, &mut frames, |_, _| {});
                let label = self.walked.len() as u64;
                self.walked.push(frames[1..walk.depth].to_vec());
                memo.remember(unlabelled.unwrap(), label);
                label
            });
            (label, backtrace(frames.as_mut_ptr(), ROOM as c_int) as usize)
        };
        self.wrong += usize::from(self.walked[label as usize] != frames[1..depth]);
    }
}

/// Each bit of `path` picks one of two functions, whose frames are of one size.
#[inline(never)]
fn descend<const BIT: u32>(path: u32, levels: u32, stacks: &mut Stacks) {
    if levels == 0 {
        stacks.take();
    } else {
        [descend::<0>, descend::<1>][path as usize % 2](path / 2, levels - 1, stacks);
    }
    black_box(BIT);
}

#[inline(never)]
fn take_all(paths: &[u32], levels: u32, stacks: &mut Stacks) {
    // Each copy of an unrolled loop would make stacks of its own.
    let mut paths = paths.iter();
    while let Some(&path) = black_box(&mut paths).next() {
        descend::<0>(path, levels, stacks);
    }
}

#[test]
fn a_stack_is_walked_once_until_the_memo_forgets() {
    let mut stacks = Stacks::new();
    for round in 1..=black_box(2) {
        take_all(&[0, 1, 0, 1, 1, 0], 1, &mut stacks);
        assert_eq!((stacks.walked.len(), stacks.wrong), (2 * round, 0));
        stacks.memo.forget();
    }
}

#[test]
fn a_stack_has_a_label_for_each_context() {
    let mut stacks = Stacks::new();
    for turn in 0..black_box(6) {
        stacks.context = turn % 3;
        take_all(&[0, 0], 1, &mut stacks);
    }
    assert_eq!((stacks.walked.len(), stacks.wrong), (3, 0));
}

#[test]
fn more_stacks_than_there_is_room_for_are_told_apart() {
    let mut stacks = Stacks::new();
    let paths: Vec<u32> = (0..4096).flat_map(|path| [path, path, path / 2]).collect();
    take_all(&paths, 12, &mut stacks);
    assert_eq!(stacks.wrong, 0);
    // Nearly every second visit of a path is saved.
    assert!((4096..9000).contains(&stacks.walked.len()), "{}", stacks.walked.len());
}

/// A frame of variable size can cover an earlier stack's return addresses without changing them.
#[cfg(target_arch = "x86_64")]
mod alloca {
    use std::arch::naked_asm;

    use super::*;

    type Take = extern "C" fn(&mut Stacks);
    type TakeAt = unsafe extern "C" fn(&mut Stacks, usize, Take);

    #[unsafe(naked)]
    unsafe extern "C" fn take_at(stacks: &mut Stacks, stack_pointer: usize, take: Take) {
        naked_asm!(
            ".cfi_startproc
            push rbp; .cfi_def_cfa_offset 16; .cfi_offset rbp, -16
            mov rbp, rsp; .cfi_def_cfa_register rbp
            mov rsp, rsi; call rdx
            leave; .cfi_def_cfa rsp, 8
            ret; .cfi_endproc"
        );
    }

    #[unsafe(naked)]
    unsafe extern "C" fn take_indirectly_at(stacks: &mut Stacks, stack_pointer: usize, take: Take) {
        naked_asm!(
            ".cfi_startproc
            sub rsp, 72; .cfi_def_cfa_offset 80
            call {}
            add rsp, 72; .cfi_def_cfa_offset 8
            ret; .cfi_endproc",
            sym take_at,
        );
    }

    #[unsafe(naked)]
    extern "C" fn save_frame_pointer_and_take(stacks: &mut Stacks) {
        naked_asm!(
            ".cfi_startproc
            push rbp; .cfi_def_cfa_offset 16; .cfi_offset rbp, -16
            xor ebp, ebp; call {}
            pop rbp; .cfi_def_cfa_offset 8
            ret; .cfi_endproc",
            sym Stacks::take,
        );
    }

    #[test]
    fn return_addresses_that_are_left_over_are_not_believed() {
        for take in [Stacks::take, save_frame_pointer_and_take] {
            let mut stacks = Stacks::new();
            let stack_pointer = ((&raw const stacks).addr() - 8192) & !15;
            let ways: &[TakeAt] = black_box(&[take_indirectly_at, take_at, take_indirectly_at]);
            // An iterator's calls would overwrite the stack between the ways.
            let mut index = 0;
            while index < ways.len() {
                // SAFETY: that part of the stack lies below this frame, and is free.
                unsafe { ways[index](&mut stacks, stack_pointer, take) };
                index += 1;
            }
            assert_eq!((stacks.walked.len(), stacks.wrong), (2, 0));
        }
    }
}
