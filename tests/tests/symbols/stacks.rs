//! Unwinding real registers and stacks.

use std::os::unix::ffi::OsStrExt;
use std::thread;

use proftally_symbols::{Arch, CodeAddress, Detail, Registers, StackEnd, Unwinder};
use proftally_tests::optional_fixture;
use proptest::prelude::*;

use crate::probes::{Probes, hex};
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
fn clones_of_an_unwinder_agree_on_threads_of_their_own() {
    let Some(probes) = Probes::of("pie") else { return };
    let mut system = system();
    probes.map(&mut system);
    let (machine, space, stack) = (&system.machine, system.space(PID), probes.stack());
    let unwind = |mut unwinder: Unwinder| {
        let mut frames = Vec::new();
        let end = unwinder.unwind(machine, &space, probes.registers(), &stack, &mut frames);
        (frames, end)
    };
    let original = Unwinder::default();
    let walks = thread::scope(|scope| {
        let threads = [original.clone(), original].map(|own| scope.spawn(|| unwind(own)));
        threads.map(|thread| thread.join().unwrap())
    });
    let alone = probes.unwind(&mut system, &stack);
    assert_eq!(alone.1, StackEnd::Complete);
    assert_eq!(walks, [alone.clone(), alone]);
}

#[test]
fn unknown_registers_cut_a_stack_and_never_bend_it() {
    let Some(probes) = Probes::of("pie") else { return };
    let mut system = system();
    probes.map(&mut system);
    let (mask, values) = probes.facts("registers")[0];
    let values: Vec<_> = values.split(' ').map(hex).collect();
    let is_x86_64 = values.len() != 33;
    let (arch, ip, sp) = if is_x86_64 { (Arch::X86_64, 8, 7) } else { (Arch::Aarch64, 32, 31) };
    let value = |bit: u32| values[(mask & ((1 << bit) - 1)).count_ones() as usize];
    let registers = Registers::with_ip_and_sp(arch, value(ip), value(sp));
    let (frames, end) = system.unwind(PID, registers, &probes.stack());
    let (whole, _) = probes.unwind(&mut system, &probes.stack());
    assert!(whole.starts_with(&frames) && frames.len() > usize::from(is_x86_64), "{frames:x?}");
    assert_eq!(end == StackEnd::Complete, frames == whole);
}

#[test]
fn the_link_register_gives_the_caller_of_a_leaf_only() {
    const BASE: u64 = 0x10_0000;
    const SIGNATURE: u64 = 0x2a << 48;
    let Some(library) = optional_fixture("naming/leaf-aarch64.so") else { return };
    let mut system = system();
    system.map(PROCESS, BASE..BASE + 0x1000, 0, library.as_os_str().as_bytes(), &[], 0);
    let code: Vec<_> = (BASE..BASE + 0x1000).step_by(4).collect();
    let places: Vec<_> =
        code.iter().map(|&at| system.locate(PROCESS, CodeAddress::Instruction(at))).collect();
    let names = system.name(&places, Detail::Functions);
    let start = |name| code[names.iter().position(|named| function(named) == name).unwrap()];
    // 12 bytes into `middle`, its prologue has stored the link register.
    let (leaf, middle, main) = (start("leaf") + 8, start("middle") + 12, start("main") + 12);
    let missing = |link_register, chain: &[u64]| {
        Unwinder::default().missing_caller(
            &system.machine,
            &system.space(PID),
            link_register,
            chain,
        )
    };
    assert_eq!(missing(middle, &[leaf, main]), Some(middle));
    assert_eq!(missing(middle | SIGNATURE, &[leaf, main]), Some(middle));
    assert_eq!(missing(middle, &[leaf, middle, main]), None);
    assert_eq!(missing(0x40, &[leaf, main]), None);
    assert_eq!(missing(middle, &[middle, main]), None);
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

/// The chain that the kernel would find: it follows the frame pointer wherever that leads.
fn frame_pointer_chain(probes: &Probes) -> Vec<u64> {
    let (mask, values) = probes.facts("registers")[0];
    let values: Vec<_> = values.split(' ').map(hex).collect();
    let value = |bit: u32| values[(mask & ((1 << bit) - 1)).count_ones() as usize];
    let [fp, sp, ip] = if values.len() == 33 { [29, 31, 32] } else { [6, 7, 8] }.map(value);
    let stack = probes.stack();
    let word = |at: u64| {
        let bytes = stack.get(at.checked_sub(sp)? as usize..)?;
        Some(u64::from_le_bytes(*bytes.first_chunk()?))
    };
    let (mut chain, mut record) = (vec![ip], fp);
    while let (Some(next), Some(caller), ..127) =
        (word(record), word(record.wrapping_add(8)), chain.len())
    {
        chain.push(caller);
        record = next;
    }
    chain
}

#[test]
fn a_chain_of_frame_pointers_adds_only_true_frames_to_a_dump_of_any_length() {
    for variant in ["unoptimized", "pie", "clang", "static", "aarch64", "aarch64-signed"] {
        let Some(probes) = Probes::of(variant) else { continue };
        let mut system = system();
        probes.map(&mut system);
        let (stack, chain) = (probes.stack(), frame_pointer_chain(&probes));
        let (whole, _) = probes.unwind(&mut system, &stack);
        let raw = |&(CodeAddress::Instruction(at) | CodeAddress::Return(at)): &CodeAddress| at;
        let (mut unwinder, space, mut gained) = (Unwinder::default(), system.space(PID), 0);
        for length in (0..stack.len()).step_by(8) {
            let (registers, dump, mut frames) = (probes.registers(), &stack[..length], Vec::new());
            let machine = &system.machine;
            let end =
                unwinder.unwind_with_chain(machine, &space, registers, dump, &chain, &mut frames);
            let truth = whole.iter().take(frames.len()).map(raw);
            assert!(frames.iter().map(raw).eq(truth), "{variant} at {length}: {frames:x?}");
            assert_eq!(end == StackEnd::Complete, frames == whole, "{variant} at {length}");
            gained += frames.len() - probes.unwind(&mut system, dump).0.len();
        }
        assert!(gained > 0 || !["unoptimized", "aarch64-signed"].contains(&variant), "{variant}");
    }
}
