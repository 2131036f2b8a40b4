//! No name is better than a wrong one.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use proftally_symbols::{CodeAddress, Detail, Unnamed};
use proftally_tests::{optional_fixture, scratch, shared, tool};

use crate::probes::Probes;
use crate::system::Space;
use crate::{
    PROCESS, UNKNOWN, function, function_at, name_every_byte, system, system_with, why_unknown,
};

#[test]
fn another_build_gives_no_names_and_one_warning() {
    let (Some(probes), Some(other)) = (Probes::of("pie"), Probes::of("no-pie")) else { return };
    let mut system = system();
    probes.map(&mut system);
    system.machine.set_build_id(probes.program.as_os_str().as_encoded_bytes(), &[0x5a; 20]);
    assert!(
        why_unknown(&mut system, PROCESS, probes.an_address()).to_string().contains("has changed")
    );
    probes.map_as(&mut system, &probes.program, &[0x5a; 20], 1);
    assert_eq!(function_at(&mut system, PROCESS, probes.an_address()), UNKNOWN);
    let warnings = system.take_warnings();
    assert!(matches!(&warnings[..], [only] if only.contains("build id")), "{warnings:?}");

    // Nor does another build's debug file lend its names to a stripped one.
    let directory = scratch();
    let Some(linked) = Probes::of("debuglink") else { return };
    fs::copy(&linked.program, directory.path().join("debuglink")).unwrap();
    fs::copy(&other.program, directory.path().join("linked.dbg")).unwrap();
    linked.map_as(&mut system, &directory.path().join("debuglink"), &[], 0);
    let why = why_unknown(&mut system, PROCESS, linked.an_address()).to_string();
    assert!(why.contains("linked.dbg is from another build"), "{why}");
}

#[test]
fn a_stripped_function_does_not_take_its_neighbours_name() {
    for (library, exported) in [("library", "first"), ("sizeless", "sizeless")] {
        let names = |suffix| {
            let path = optional_fixture(&format!("symbols/{library}{suffix}.so"))?;
            Some(name_every_byte(&mut system(), &path).iter().map(function).collect::<Vec<_>>())
        };
        let (Some(whole), Some(stripped)) = (names(""), names("-stripped")) else { continue };
        let hidden = whole.iter().position(|name| name == "hidden").unwrap();
        assert_eq!(whole[..hidden].iter().rfind(|name| *name != UNKNOWN).unwrap(), exported);
        assert!(stripped.iter().any(|name| name == exported));
        for (whole, stripped) in whole.iter().zip(&stripped) {
            assert!(stripped == whole || stripped == UNKNOWN, "{whole} became {stripped}");
        }
    }
}

#[test]
fn merged_functions_are_one_with_aliases() {
    let Some(path) = optional_fixture("symbols/library-merged.so") else { return };
    let mut names = name_every_byte(&mut system(), &path);
    names.retain(|named| !named.frames.is_empty());
    let mut found: Vec<_> =
        names.iter().map(|named| (function(named), named.has_aliases)).collect();
    found.sort();
    found.dedup();
    assert!(
        matches!(&found[..], [(_, false), (_, false), (twin, true)] if twin.starts_with("twin"))
    );
}

#[test]
fn the_reason_is_given() {
    let Some(probes) = Probes::of("stripped") else { return };
    let directory = scratch();
    fs::write(directory.path().join("script"), "#!/bin/sh\n").unwrap();
    for (path, reason) in [
        (&*probes.program, "the file is stripped"),
        (&directory.path().join("gone"), "gone was not found"),
        (&directory.path().join("script"), "is not an ELF file"),
        (directory.path(), "not a regular file"),
        (Path::new("//anon"), "there is no /tmp/perf-7.map"),
    ] {
        let mut system = system();
        probes.map_as(&mut system, path, &[], 0);
        let why = why_unknown(&mut system, PROCESS, probes.an_address()).to_string();
        assert!(why.contains(reason), "{why}");
    }
}

#[test]
fn a_deleted_files_successor_is_used_only_if_it_is_the_same() {
    let Some(probes) = Probes::of("pie") else { return };
    let deleted = probes.program.with_file_name("pie (deleted)");
    let inode = probes.program.metadata().unwrap().ino();
    for (build_id, inode, expected) in [
        (probes.build_id(), inode + 1, "exported"),
        (vec![], inode, "exported"),
        (vec![], inode + 1, UNKNOWN),
        (vec![], 0, UNKNOWN),
    ] {
        let mut system = system();
        probes.map_as(&mut system, &deleted, &build_id, inode);
        assert_eq!(function_at(&mut system, PROCESS, probes.an_address()), expected);
    }
}

#[test]
fn without_a_build_id_another_inode_gives_no_names_until_the_user_vouches_for_it() {
    let Some(probes) = Probes::of("pie") else { return };
    let inode = probes.program.metadata().unwrap().ino() + 1;
    let mut system = system();
    probes.map_as(&mut system, &probes.program, &[], inode);
    assert_eq!(why_unknown(&mut system, PROCESS, probes.an_address()), Unnamed::Replaced);
    let mut system = system_with(|search| search.sysroot = Some("/".into()));
    probes.map_as(&mut system, &probes.program, &[], inode);
    probes.assert_lines(&mut system);
}

#[test]
fn files_that_cannot_be_checked_are_doubted_under_another_kernel() {
    let Some(probes) = Probes::of("pie") else { return };
    let mut system = system();
    system.map(Space::Kernel, 0x1000..0x2000, 0x1000, b"[kernel.kallsyms]_text", &[0x5a; 20], 0);
    probes.map(&mut system);
    probes.assert_functions(&mut system);
    assert!(system.take_warnings().concat().contains("may be from another system"));
}

#[test]
fn public_captures_take_no_names_from_this_machine() {
    let Some(directory) = shared("perf") else { return };
    for entry in fs::read_dir(directory).unwrap() {
        let path = entry.unwrap().path();
        if path.with_added_extension("expected.csv").exists() {
            let report = tool("hitprof").args("--format csv").arg(&path).output();
            assert_eq!(
                Vec::from_iter(report.sums("function", "hits").keys()),
                [UNKNOWN],
                "{path:?}"
            );
        }
    }
}

#[test]
fn a_missing_part_of_the_dwarf_is_named() {
    for (variant, part) in [("dwp", "dwp.dwo"), ("dwz", "shared.dwz")] {
        let Some(probes) = Probes::of(variant) else { continue };
        let directory = scratch();
        let alone = directory.path().join(variant);
        fs::copy(&probes.program, &alone).unwrap();
        let mut system = system();
        probes.map_as(&mut system, &alone, &[], 0);
        let address = CodeAddress::Return(probes.an_address());
        assert_eq!(
            function(&crate::name(&mut system, PROCESS, address, Detail::Lines)),
            "exported"
        );
        let said = system.take_warnings().concat();
        assert!(said.contains(part) && said.contains("is missing"), "{said}");
    }
}
