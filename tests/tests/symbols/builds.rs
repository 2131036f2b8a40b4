//! One source gives the same answers however it was built.

use std::os::unix::ffi::OsStrExt;

use proftally_symbols::{CodeAddress, Detail, Namer};
use proftally_tests::optional_fixture;

use crate::probes::Probes;
use crate::system::System;
use crate::{PID, PROCESS, chain, chains_in, function_at, name_every_byte, system, system_with};

pub(crate) const WITH_LINES: &str = "pie no-pie static static-pie ibt gold gold-no-pie lld lld-no-pie mold \
    mold-no-pie unoptimized lto dwarf4 debug-frame clang musl i386 i386-no-pie aarch64 \
    aarch64-signed zlib zlib-gnu zstd build-id debuglink dwz dwo dwp dwp5";

/// Each build that there is, with its code mapped.
fn builds(more: &str) -> impl Iterator<Item = (Probes, System)> {
    WITH_LINES.split(' ').chain(more.split_whitespace()).filter_map(Probes::of).map(|probes| {
        let debug = Some(probes.program.with_file_name("debug")).filter(|debug| debug.exists());
        let mut system = system_with(|search| search.debug_dirs.extend(debug));
        probes.map(&mut system);
        (probes, system)
    })
}

#[test]
fn places_that_come_one_in_each_period_get_the_same_lines() {
    for (probes, system) in builds("") {
        let mut namer = Namer::new(Detail::Lines).for_periods();
        for (address, truth) in probes.facts("return") {
            let place = system.locate(PROCESS, CodeAddress::Return(address));
            let named = namer.name(&system.machine, &[place]).remove(0);
            assert_eq!(chain(&named), truth, "{:?}", probes.program);
        }
    }
}

#[test]
fn functions_are_the_same_in_every_build() {
    for (probes, mut system) in builds("mini") {
        probes.assert_functions(&mut system);
    }
}

#[test]
fn lines_and_inlined_functions_are_the_same_in_every_build() {
    for (probes, mut system) in builds("") {
        probes.assert_lines(&mut system);
    }
}

#[test]
fn stubs_and_assembly_are_named_in_every_build() {
    for (probes, mut system) in builds("mini") {
        for (address, truth) in probes.facts("code") {
            // musl's strlen is linked in, and called directly.
            let truth = if probes.program.ends_with("musl") {
                truth.trim_end_matches("@plt")
            } else {
                truth
            };
            assert_eq!(function_at(&mut system, PROCESS, address), truth, "{:?}", probes.program);
        }
    }
}

#[test]
fn variables_are_named_with_and_without_the_maps_of_data() {
    for (probes, code_only) in builds("mini") {
        let debug = Some(probes.program.with_file_name("debug")).filter(|debug| debug.exists());
        let mut all = system_with(|search| search.debug_dirs.extend(debug));
        for map in probes.maps() {
            all.map(PROCESS, map.range, map.offset, map.path.as_os_str().as_bytes(), &[], 0);
        }
        for mut system in [code_only, all] {
            for (address, truth) in probes.facts("variable") {
                let found = system.variable(PID, address).map(|(name, at)| format!("{name} {at}"));
                assert_eq!(found.as_deref(), Some(truth), "{:?}", probes.program);
                assert_eq!(system.variable(PID, address + (2 << 20)), None);
            }
        }
    }
}

#[test]
fn other_processors_files_are_read() {
    for processor in ["thumbv7", "powerpc", "riscv64"] {
        let Some(path) = optional_fixture(&format!("symbols/library-{processor}.so")) else {
            continue;
        };
        let mut chains = chains_in(&path);
        chains.retain(|chain| !chain.ends_with(":0"));
        assert_eq!(
            Vec::from_iter(chains),
            ["first:4", "hidden:5", "twin_a:6", "twin_b:7"],
            "{processor}"
        );
    }
}

#[test]
fn inlined_cpp_functions_have_their_full_names() {
    let Some(path) = optional_fixture("symbols/scopes-cc.so") else { return };
    let chains = chains_in(&path);
    let expected = "outer::Box<int>::put(int):5 outer::(anonymous namespace)::Helper::run:7 \
        outer::local:9 outer::entry(int)::{unnamed type#1}::operator():11 outer::entry(int):13";
    let other = "outer::entry(int)::{unnamed type#2}::operator():12 outer::entry(int):13";
    assert!(chains.contains(expected) && chains.contains(other), "{chains:#?}");
}

#[test]
fn inlined_rust_functions_have_their_full_names() {
    for level in ["2", "line-tables-only"] {
        let Some(path) = optional_fixture(&format!("symbols/scopes-rs-{level}")) else { continue };
        let chains = chains_in(&path);
        let is_it = |chain: &String| {
            chain.starts_with("core::ptr::write_volatile")
                && chain.ends_with("store:4 scopes::entry:10")
        };
        assert!(chains.iter().any(is_it), "{chains:#?}");
    }
}

#[test]
fn only_a_rust_program_without_lines_is_told_how_to_get_them() {
    for (level, warnings) in [("0", 1), ("line-tables-only", 0)] {
        let Some(path) = optional_fixture(&format!("symbols/scopes-rs-{level}")) else { continue };
        let mut system = system();
        name_every_byte(&mut system, &path);
        let said = system.take_warnings().concat();
        assert_eq!(said.matches("CARGO_PROFILE_RELEASE_DEBUG=line-tables-only").count(), warnings);
    }
}
