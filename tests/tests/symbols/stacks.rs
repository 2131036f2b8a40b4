//! Unwinding real registers and stacks.

use proftally_symbols::{Arch, CodeAddress, Detail, Registers, StackEnd};
use proptest::prelude::*;

use crate::probes::Probes;
use crate::{PID, PROCESS, function, name, seeded, system};

const TRUTH: [&str; 6] = ["leaf", "realigned", "handler", "interrupted", "caller", "main"];

#[test]
fn a_stack_is_whole_through_a_signal_and_a_realigned_frame() {
    let variants = "pie no-pie static static-pie gold lld mold unoptimized debug-frame clang musl \
        debuglink mini aarch64 aarch64-signed";
    for probes in variants.split(' ').filter_map(Probes::of) {
        let mut system = system();
        probes.map(&mut system);
        let (frames, end) = probes.unwind(&mut system, &probes.stack());
        let named = |&frame| function(&name(&mut system, PROCESS, frame, Detail::Functions));
        let mut names: Vec<_> = frames.iter().map(named).collect();
        let context = format!("{:?}: {names:?}", probes.program);
        // The signal's trampoline and what calls main are the C library's.
        names.remove(3);
        assert_eq!(names[..TRUTH.len()], TRUTH, "{context}");
        assert!(names.last().unwrap().contains("start"), "{context}");
        // musl has no unwind tables.
        assert_eq!(end == StackEnd::Complete, !probes.program.ends_with("musl"), "{context}");
    }
}

#[test]
fn a_short_dump_gives_the_innermost_frames_and_says_so() {
    for probes in ["pie", "aarch64"].into_iter().filter_map(Probes::of) {
        let mut system = system();
        probes.map(&mut system);
        let stack = probes.stack();
        let raw = |&(CodeAddress::Instruction(at) | CodeAddress::Return(at)): &CodeAddress| at;
        let (whole, _) = probes.unwind(&mut system, &stack);
        for length in (0..stack.len()).step_by(8) {
            let (frames, end) = probes.unwind(&mut system, &stack[..length]);
            let start = &whole[..frames.len()];
            assert!(frames.iter().map(raw).eq(start.iter().map(raw)), "{frames:x?} at {length}");
            let expected =
                if frames == whole { StackEnd::Complete } else { StackEnd::DumpTooShort };
            assert_eq!(end, expected, "{:?} at {length}", probes.program);
        }
    }
}

#[test]
fn generated_code_is_left_by_its_frame_pointers_while_they_lead_to_code() {
    const BP_SP_IP: u64 = 0b111 << 6;
    let mut system = system();
    system.map(PROCESS, 0x1000..0x2000, 0, b"//anon", &[], 0);
    let words: [u64; 7] = [0, 0x9018, 0x1200, 0x9028, 0x1300, 0x9038, 0xdead_0000];
    let stack: Vec<_> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
    let registers = Registers::from_perf(Arch::X86_64, BP_SP_IP, &[0x9008, 0x9000, 0x1100]);
    let (frames, end) = system.unwind(PID, registers, &stack);
    let expected = [
        CodeAddress::Instruction(0x1100),
        CodeAddress::Return(0x1200),
        CodeAddress::Return(0x1300),
    ];
    assert_eq!((&frames[..], end), (&expected[..], StackEnd::NoUnwindInfo));
}

#[test]
fn a_scrambled_stack_ends() {
    for probes in ["pie", "aarch64"].into_iter().filter_map(Probes::of) {
        let stack = probes.stack();
        let words = stack.len() / 8;
        proptest!(seeded(100), |(copies in prop::collection::vec((0..words, 0..words), 0..400))| {
            let mut scrambled = stack.clone();
            for (from, to) in copies {
                scrambled.copy_within(from * 8..from * 8 + 8, to * 8);
            }
            let mut system = system();
            probes.map(&mut system);
            prop_assert!(probes.unwind(&mut system, &scrambled).0.len() <= words);
        });
    }
}
