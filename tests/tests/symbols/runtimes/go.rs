//! Stripped Go programs, against their unstripped twins and their runtime.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use proftally_symbols::{Arch, CodeAddress, Detail, Named, Registers, StackEnd};
use proftally_tests::{Run, optional_fixture, peer, scratch};

use super::{assert_three_to_one, record, samples};
use crate::{PID, PROCESS, function, system};

/// The names of some thousand places in a file.
fn names(path: &Path, length: u64, detail: Detail) -> Vec<Named> {
    let mut system = system();
    let place = |offset| system.machine.place_in(path.as_os_str().as_bytes(), &[], offset);
    let places: Vec<_> = (0..length).step_by(212).map(place).collect();
    system.name(&places, detail)
}

/// A symbol has the calling convention of assembly in its name, and a dot for a middle dot.
fn sources(named: &Named) -> Vec<String> {
    let frames = named.frames.iter().map(|frame| {
        let function = frame.function.trim_end_matches(".abi0").replace('·', ".");
        format!("{function} {:?}:{:?}", frame.file, frame.line)
    });
    frames.collect()
}

#[test]
fn a_stripped_program_has_the_names_lines_and_inlined_calls_of_its_dwarf() {
    for variant in ["plain", "pie", "external", "lld", "aarch64"] {
        let Some(whole) = optional_fixture(&format!("runtimes/go-{variant}")) else { return };
        let stripped = whole.with_file_name(format!("go-{variant}-stripped"));
        let length = stripped.metadata().unwrap().len();
        let expected = names(&whole, length, Detail::Lines);
        let found = names(&stripped, length, Detail::Lines);
        let plain = names(&stripped, length, Detail::Functions);
        let (mut compared, mut inlined) = (0, 0);
        for ((expected, found), plain) in expected.iter().zip(&found).zip(&plain) {
            assert_eq!(function(plain), function(found), "{variant}");
            let file = expected.frames.last().and_then(|frame| frame.file.as_deref());
            if file.is_some_and(|file| file.ends_with(".go")) {
                assert_eq!(sources(found), sources(expected), "{variant}");
                compared += 1;
                inlined += usize::from(found.frames.len() > 1);
            } else if expected.frames.is_empty() {
                assert_eq!(sources(found), [""; 0], "{variant}");
            }
        }
        assert!(compared > 1000 && inlined > 200, "{variant}: {compared}, {inlined}");
    }
}

#[test]
fn a_stripped_program_unwinds_as_its_runtime_does() {
    for (variant, arch, base) in
        [("plain", Arch::X86_64, 0x40_0000), ("aarch64", Arch::Aarch64, 0x1_0000)]
    {
        let Some(path) = optional_fixture(&format!("runtimes/go-{variant}-stripped")) else {
            return;
        };
        let run = match arch {
            Arch::X86_64 => Some(Run::new(&path)),
            _ => peer("qemu-aarch64").map(|qemu| qemu.arg(&path)),
        };
        let Some(run) = run else { return };
        let said = run.env("DESCRIBE", "1").ok().stderr;
        let values = |key: &str| -> Vec<u64> {
            let values = said.lines().filter_map(|line| line.strip_prefix(key));
            values.map(|value| value.trim().parse().unwrap()).collect()
        };
        let mut system = system();
        let length = path.metadata().unwrap().len();
        system.map(PROCESS, base..base + length, 0, path.as_os_str().as_bytes(), &[], 0);
        let stack: Vec<u8> = values("word").into_iter().flat_map(u64::to_le_bytes).collect();
        // A frame pointer of 0 leads nowhere, so only the table can.
        let mask = if arch == Arch::X86_64 { 0b111 << 6 } else { 0b1101 << 29 };
        let registers = Registers::from_perf(arch, mask, &[0, values("sp")[0], values("pc")[0]]);
        let (frames, end) = system.unwind(PID, registers, &stack);
        let callers: Vec<_> = values("caller").into_iter().map(CodeAddress::Return).collect();
        assert_eq!((&frames[1..], end), (&callers[..], StackEnd::Complete), "{variant}");
    }
}

#[test]
fn a_stripped_program_gives_a_named_profile_with_whole_stacks() {
    let Some(program) = optional_fixture("runtimes/go-external-stripped") else { return };
    let Some(output) = record(scratch().path(), "--inline", |run| run.arg(program)) else { return };
    let stack = |name| format!("runtime.goexit;runtime.main;main.main;main.round;{name};main.spin");
    let [heavy, light] = ["main.heavy", "main.light"].map(|it| samples(&output, &[&stack(it)]));
    assert_three_to_one(heavy, light);
    assert!((heavy + light) * 10 > samples(&output, &[]) * 8, "{}", output.stdout);
}

#[test]
fn a_damaged_table_costs_names_and_nothing_else() {
    let Some(program) = optional_fixture("runtimes/go-plain-stripped") else { return };
    let bytes = fs::read(program).unwrap();
    let table = bytes.windows(8).position(|it| it == b"\xf1\xff\xff\xff\0\0\x01\x08").unwrap();
    let directory = scratch();
    let path = directory.path().join("damaged");
    for (first, step, value) in
        [(8, 1 << 30, 0xff), (64, 1 << 30, 1), (72, 7, 0xff), (72, 61, 0x7f), (72, 5, 0)]
    {
        let mut damaged = bytes.clone();
        damaged[table + first..].iter_mut().take(1 << 19).step_by(step).for_each(|it| *it = value);
        fs::write(&path, damaged).unwrap();
        let [plain, with_lines] =
            [Detail::Functions, Detail::Lines].map(|detail| names(&path, 1 << 18, detail));
        assert!(plain.iter().map(function).eq(with_lines.iter().map(function)));
    }
}
