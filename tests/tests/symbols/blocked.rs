//! Unwinding from the instruction and stack pointers alone.

use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

use proftally_capture::proc_maps;
use proftally_symbols::{Arch, CodeAddress, Detail, Registers, StackEnd};
use proftally_tests::{fixture, optional_fixture};
use proptest::prelude::*;

use crate::probes::{Probes, bytes, hex};
use crate::system::System;
use crate::{PID, PROCESS, function, name, seeded, system};

const VARIANTS: &str = "gcc-O0 gcc-O2 gcc-pointers clang-O0 clang-pointers static no-tables musl \
    aarch64-O0 aarch64-signed aarch64-no-tables";

/// What `/proc` gives of a blocked thread.
struct Moment {
    registers: Registers,
    stack: Vec<u8>,
}

struct Case<'a> {
    moment: Moment,
    must_be_whole: bool,
    functions: Vec<&'a str>,
}

fn variant(name: &str) -> Option<Probes> {
    Probes::printed_in(&format!("blocked-stacks/{name}.txt"))
}

fn cases(probes: &Probes) -> Vec<Case<'_>> {
    let is_arm = probes.program.file_name().unwrap().as_bytes().starts_with(b"aarch64");
    let arch = if is_arm { Arch::Aarch64 } else { host_arch() };
    let mut cases = Vec::new();
    for line in probes.lines("blocked") {
        let words: Vec<_> = line.split(' ').collect();
        let registers = Registers::with_ip_and_sp(arch, hex(words[0]), hex(words[1]));
        let moment = Moment { registers, stack: bytes(words[2]) };
        cases.push(Case {
            moment,
            must_be_whole: words[3] == "whole",
            functions: words[4..].to_vec(),
        });
    }
    assert_eq!(cases.len(), 17);
    cases
}

fn host_arch() -> Arch {
    if cfg!(target_arch = "aarch64") { Arch::Aarch64 } else { Arch::X86_64 }
}

impl Moment {
    fn unwind(&self, system: &mut System) -> (Vec<CodeAddress>, StackEnd) {
        system.unwind(PID, self.registers.clone(), &self.stack)
    }
}

fn names(system: &mut System, frames: &[CodeAddress]) -> Vec<String> {
    frames.iter().map(|&frame| function(&name(system, PROCESS, frame, Detail::Functions))).collect()
}

#[test]
fn a_stack_has_the_true_functions_and_is_whole_wherever_that_can_be_checked() {
    let mut wrong = Vec::new();
    for probes in VARIANTS.split(' ').filter_map(variant) {
        let mut system = system();
        probes.map(&mut system);
        let cases = cases(&probes);
        let is_ours = |name: &&str| cases.iter().any(|case| case.functions.contains(name));
        for case in &cases {
            let (frames, end) = case.moment.unwind(&mut system);
            let names = names(&mut system, &frames);
            let ours: Vec<_> = names.iter().map(String::as_str).filter(is_ours).collect();
            // There GCC keeps the caller's stack pointer in a slot that only its tables name.
            let needs_tables = probes.program.ends_with("no-tables") && case.functions[0] == "both";
            let is_right = match end {
                StackEnd::Complete => ours == case.functions,
                _ => (!case.must_be_whole || needs_tables) && case.functions.starts_with(&ours),
            };
            if !is_right {
                wrong.push(format!("{:?} {:?}: {end:?} {names:?}", probes.program, case.functions));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn code_with_neither_tables_nor_symbols_gives_the_same_stacks() {
    let Some(probes) = variant("musl") else { return };
    let (mut with_symbols, mut stripped) = (system(), system());
    probes.map(&mut with_symbols);
    probes.map_as(&mut stripped, &fixture("blocked-stacks/musl-stripped"), &[], 0);
    for case in cases(&probes).iter().filter(|case| case.must_be_whole) {
        let expected = case.moment.unwind(&mut with_symbols);
        assert_eq!(case.moment.unwind(&mut stripped), expected, "{:?}", case.functions);
    }
}

#[test]
fn a_short_copy_gives_only_the_innermost_frames() {
    for probes in ["gcc-pointers", "aarch64-O0"].into_iter().filter_map(variant) {
        let mut system = system();
        probes.map(&mut system);
        for Case { moment, functions, .. } in cases(&probes) {
            let (whole, _) = moment.unwind(&mut system);
            for length in (0..moment.stack.len()).step_by(moment.stack.len() / 160 * 8 + 8) {
                let (frames, end) =
                    system.unwind(PID, moment.registers.clone(), &moment.stack[..length]);
                // aarch64 knows a trampoline only by what lies above it.
                let raw = |&(CodeAddress::Instruction(at) | CodeAddress::Return(at)): &_| at;
                let is_start = frames.iter().map(raw).eq(whole.iter().take(frames.len()).map(raw));
                assert!(is_start, "{functions:?} at {length}: {frames:x?}");
                assert!(end != StackEnd::Complete || frames == whole, "{functions:?} at {length}");
            }
        }
    }
}

#[test]
fn a_scrambled_stack_ends() {
    for probes in ["gcc-pointers", "musl", "aarch64-O0"].into_iter().filter_map(variant) {
        let mut system = system();
        probes.map(&mut system);
        let (system, cases) = (std::cell::RefCell::new(system), cases(&probes));
        let copies = prop::collection::vec((0..1usize << 16, 0..1usize << 16), 0..60);
        proptest!(seeded(60), |(case in 0..cases.len(), copies in copies)| {
            let Moment { registers, stack } = &cases[case].moment;
            let (mut stack, words) = (stack.clone(), stack.len() / 8);
            for (from, to) in copies {
                stack.copy_within(from % words * 8..from % words * 8 + 8, to % words * 8);
            }
            prop_assert!(system.borrow_mut().unwind(PID, registers.clone(), &stack).0.len() <= words);
        });
    }
}

/// Runs a program until it reads its standard input. Returns its maps and its blocked threads,
/// that one first.
fn blocked_threads(program: &Path) -> (Vec<u8>, Vec<Moment>) {
    let read = if host_arch() == Arch::Aarch64 { "63 0x0 " } else { "0 0x0 " };
    let mut child = Command::new(program).stdin(Stdio::piped()).spawn().unwrap();
    let process = Path::new("/proc").join(child.id().to_string());
    let calls = || {
        let tasks = fs::read_dir(process.join("task")).unwrap();
        let call = |task: fs::DirEntry| fs::read_to_string(task.path().join("syscall")).unwrap();
        let mut calls: Vec<_> = tasks.flatten().map(call).collect();
        calls.sort_by_key(|call| !call.starts_with(read));
        calls
    };
    let threads = loop {
        thread::sleep(Duration::from_millis(10));
        let (before, memory) = (calls(), File::open(process.join("mem")).unwrap());
        if !before[0].starts_with(read) || before.contains(&"running\n".into()) {
            continue;
        }
        let threads: Vec<_> = before.iter().map(|call| moment_of(call, &memory)).collect();
        if calls() == before {
            break threads;
        }
    };
    let maps = fs::read(process.join("maps")).unwrap();
    child.wait().unwrap();
    (maps, threads)
}

fn moment_of(call: &str, memory: &File) -> Moment {
    let mut words = call.split_whitespace().rev().map(|word| hex(&word[2..]));
    let (ip, sp) = (words.next().unwrap(), words.next().unwrap());
    let mut stack = vec![0; 1 << 16];
    let length = memory.read_at(&mut stack, sp).unwrap();
    stack.truncate(length);
    Moment { registers: Registers::with_ip_and_sp(host_arch(), ip, sp), stack }
}

/// `copy` stands in for the file at `program`.
fn system_of(maps: &[u8], program: &Path, copy: &Path) -> System {
    let mut system = system();
    for region in proc_maps::regions(maps).filter(|region| region.is_executable) {
        let is_program = region.path.ends_with(program.file_name().unwrap().as_bytes());
        let path = if is_program { copy.as_os_str().as_bytes() } else { region.path };
        system.map(PROCESS, region.range, region.offset, path, &[], 0);
    }
    system
}

#[test]
fn rust_and_go_reach_main() {
    for (program, module) in [("rust-O0", "reads::"), ("rust-O2", "reads::"), ("go", "main.")] {
        let Some(program) = optional_fixture(&format!("blocked-stacks/{program}")) else {
            continue;
        };
        let (maps, threads) = blocked_threads(&program);
        let mut system = system_of(&maps, &program, &program);
        let (frames, end) = threads[0].unwind(&mut system);
        let names = names(&mut system, &frames);
        let ours: Vec<_> = names.iter().filter_map(|name| name.strip_prefix(module)).collect();
        assert_eq!(
            (&ours[..], end),
            (&["inner", "outer", "main"][..], StackEnd::Complete),
            "{names:?}"
        );
    }
}

#[test]
fn every_thread_of_a_stripped_go_program_is_whole() {
    let Some(program) = optional_fixture("blocked-stacks/go") else { return };
    let (maps, threads) = blocked_threads(&program);
    let mut with_symbols = system_of(&maps, &program, &program);
    let mut stripped = system_of(&maps, &program, &fixture("blocked-stacks/go-stripped"));
    assert!(threads.len() > 1);
    for thread in threads {
        let (frames, end) = thread.unwind(&mut stripped);
        let names = names(&mut with_symbols, &frames);
        let roots = ["runtime.goexit", "runtime.mstart", "runtime.mcall"];
        assert!(roots.iter().any(|root| names.last().unwrap().starts_with(root)), "{names:?}");
        assert_eq!(end, StackEnd::Complete, "{names:?}");
    }
}
