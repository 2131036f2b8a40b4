//! What a namer remembers, and DWARF that nests without end.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use proftally_symbols::{CodeAddress, Detail, Namer, Warning};
use proftally_tests::{Run, fixture, scratch};

use crate::probes::{Probes, hex};
use crate::{PID, PROCESS, UNKNOWN, chain, function_at, jit, system};

/// A function's address in a shared library, whose code has equal addresses and file offsets.
pub(crate) fn address_in(library: &Path, function: &str) -> u64 {
    let symbols = Run::new("nm").arg(library).ok().stdout;
    hex(&symbols.lines().find(|line| line.ends_with(&format!(" T {function}"))).unwrap()[..16])
}

#[test]
fn a_place_is_named_once_for_all_snapshots_and_captures() {
    let Some(probes) = Probes::of("pie") else { return };
    let directory = scratch();
    let path = directory.path().join("program");
    fs::copy(&probes.program, &path).unwrap();
    let mut namer = Namer::new(Detail::Lines).on_one_thread();
    let (address, truth) = probes.facts("return")[0];
    let mut name = |build_id: &[u8], other_images: u8| {
        let mut system = system();
        for image in 0..other_images {
            system.machine.place_in(&[image], &[], 0);
        }
        probes.map_as(&mut system, &path, build_id, 0);
        let place = system.locate(PROCESS, CodeAddress::Return(address));
        chain(&namer.name(&system.machine, &[place])[0])
    };
    assert_eq!(name(&probes.build_id(), 0), truth);
    // Only the cache can answer now, and only for the same build.
    fs::remove_file(&path).unwrap();
    assert_eq!(name(&probes.build_id(), 3), truth);
    assert_eq!(name(&[0x5a; 20], 0), "");
}

#[test]
fn a_later_snapshot_sees_what_a_jit_map_has_gained() {
    let (mut system, root) = jit::with_map(b"");
    assert_eq!(function_at(&mut system, PROCESS, jit::CODE), UNKNOWN);
    fs::write(root.path().join(format!("tmp/perf-{PID}.map")), jit::MAP).unwrap();
    assert_eq!(function_at(&mut system, PROCESS, jit::CODE), "JS:*run");
}

#[test]
fn very_deep_inlining_keeps_its_innermost_calls_and_says_so() {
    let library = fixture("naming/deep.so");
    let mut system = system();
    let offset = address_in(&library, "holder");
    let place = system.machine.place_in(library.as_os_str().as_bytes(), &[], offset);
    let mut namer = Namer::new(Detail::Lines);
    let named = namer.name(&system.machine, &[place]).remove(0);
    assert_eq!(chain(&named), format!("f:7 {}holder:3", "f:3 ".repeat(999)));
    assert_eq!(namer.take_warnings(), [Warning::DeepInlining { path: library, limit: 1000 }]);
}
