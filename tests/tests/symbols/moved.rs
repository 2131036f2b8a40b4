//! Code that was moved onto anonymous memory, and generated code where a library once was.

use std::ops::Range;
use std::os::unix::ffi::OsStrExt;

use proftally_symbols::{CodeAddress, Place};
use proftally_tests::fixture;

use crate::namer::address_in;
use crate::system::System;
use crate::{PROCESS, function_at, system};

const BASE: u64 = 0x7f00_0000_0000;
const BLOCK: u64 = 0x1_0000;

/// The addresses of the block that holds `spin`.
fn spin() -> Range<u64> {
    let start = BASE + address_in(&fixture("naming/pages.so"), "spin");
    start..start + BLOCK
}

fn map_file(system: &mut System, range: Range<u64>) {
    let (path, offset) = (fixture("naming/pages.so"), range.start - BASE);
    system.map(PROCESS, range, offset, path.as_os_str().as_bytes(), &[], 0);
}

fn map_anonymous(system: &mut System, range: Range<u64>, offset: u64) {
    system.map(PROCESS, range, offset, b"//anon", &[], 0);
}

fn with_another_program() -> System {
    let mut system = system();
    system.map(PROCESS, 0x1000..0x2000, 0, b"/bin/program", &[], 0);
    system
}

fn is_generated(system: &System, address: u64) -> bool {
    matches!(system.locate(PROCESS, CodeAddress::Instruction(address)), Place::Generated { .. })
}

#[test]
fn a_program_keeps_its_names_under_anonymous_memory() {
    let (mut system, spin) = (system(), spin());
    map_file(&mut system, BASE..spin.end + 4 * BLOCK);
    map_anonymous(&mut system, spin.clone(), spin.start);
    assert_eq!(function_at(&mut system, PROCESS, spin.start), "spin");

    // Its .bss is no code of the file's, and may hold a JIT's.
    let data = spin.end + 2 * BLOCK;
    map_anonymous(&mut system, data..data + BLOCK, data);
    assert!(is_generated(&system, data));
}

#[test]
fn a_library_keeps_its_names_only_if_the_memory_was_moved_there() {
    let (mut system, spin) = (with_another_program(), spin());
    map_file(&mut system, BASE..spin.end + BLOCK);
    map_anonymous(&mut system, spin.clone(), 0x7e00_0000_0000);
    assert_eq!(function_at(&mut system, PROCESS, spin.start), "spin");
    map_anonymous(&mut system, spin.clone(), spin.start);
    assert!(is_generated(&system, spin.start));

    // Large maps are aligned like huge pages, whoever makes them.
    map_file(&mut system, BASE..spin.end + BLOCK);
    map_anonymous(&mut system, BASE..BASE + (2 << 20), BASE);
    assert!(is_generated(&system, spin.start));
}

#[test]
fn a_list_of_maps_has_moved_code_beside_what_is_left_of_its_file() {
    let spin = spin();
    let mut system = with_another_program();
    map_file(&mut system, spin.start - BLOCK..spin.start);
    map_anonymous(&mut system, spin.clone(), 0);
    assert_eq!(function_at(&mut system, PROCESS, spin.start), "spin");

    let mut system = with_another_program();
    map_anonymous(&mut system, spin.clone(), 0);
    map_file(&mut system, spin.end..spin.end + BLOCK);
    assert_eq!(function_at(&mut system, PROCESS, spin.start), "spin");
    map_anonymous(&mut system, spin.end + BLOCK..spin.end + 2 * BLOCK, 0);
    assert!(is_generated(&system, spin.end + BLOCK));
}
