//! Files that are not where the capture says.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::Path;

use proftally_symbols::{Machine, Search};
use proftally_tests::{optional_fixture, scratch};

use crate::probes::Probes;
use crate::{PROCESS, UNKNOWN, function_at, system, system_with};

pub(crate) fn install(from: &Path, to: &Path) {
    fs::create_dir_all(to.parent().unwrap()).unwrap();
    fs::copy(from, to).unwrap();
}

pub(crate) fn build_id_path(probes: &Probes) -> String {
    let digits: String = probes.build_id().iter().map(|byte| format!("{byte:02x}")).collect();
    format!(".build-id/{}/{}", &digits[..2], &digits[2..])
}

#[test]
fn links_in_a_sysroot_stay_inside_it() {
    let Some(probes) = Probes::of("stripped") else { return };
    let root = scratch();
    let inside = |path: &str| root.path().join(path);
    install(&probes.program, &inside("opt/app-2/program"));
    install(&probes.program.with_file_name("pie.only-debug"), &inside("store/app.debug"));
    let debug_link = inside(&format!("usr/lib/debug/{}.debug", build_id_path(&probes)));
    fs::create_dir_all(debug_link.parent().unwrap()).unwrap();
    symlink("/store/app.debug", debug_link).unwrap();
    symlink("../../../../opt/app-2", inside("opt/app")).unwrap();
    symlink("/opt/app", inside("bin")).unwrap();
    let outside = probes.program.with_file_name("pie");
    symlink(&outside, inside("escape")).unwrap();
    symlink("/circle", inside("circle")).unwrap();

    let mut system = system_with(|search| search.sysroot = Some(root.path().into()));
    probes.map_as(&mut system, Path::new("/bin/program"), &[], 0);
    probes.assert_lines(&mut system);
    for path in [Path::new("/escape"), Path::new("/circle"), &outside] {
        probes.map_as(&mut system, path, &[], 0);
        assert_eq!(function_at(&mut system, PROCESS, probes.an_address()), UNKNOWN);
    }
}

#[test]
fn a_debug_directory_may_hold_the_file_in_several_ways() {
    let Some(probes) = Probes::of("stripped") else { return };
    let by_id = build_id_path(&probes);
    let places = ["stripped", "stripped.debug", &format!("{by_id}.debug"), &format!("{by_id}/elf")];
    for place in places {
        let directory = scratch();
        install(&probes.program.with_file_name("pie"), &directory.path().join(place));
        let mut system = system_with(|search| search.debug_dirs.push(directory.path().into()));
        probes.map(&mut system);
        probes.assert_lines(&mut system);
    }
}

#[test]
fn a_debug_file_does_without_its_binary() {
    for probes in ["pie", "no-pie", "gold", "lld", "mold"].into_iter().filter_map(Probes::of) {
        let variant = probes.program.file_name().unwrap().display();
        let Some(debug) = optional_fixture(&format!("symbols/{variant}.only-debug")) else {
            continue;
        };
        let directory = scratch();
        install(&debug, &directory.path().join(build_id_path(&probes) + ".debug"));
        let mut system = system_with(|search| search.debug_dirs.push(directory.path().into()));
        probes.map_as(&mut system, Path::new("/gone"), &probes.build_id(), 0);
        probes.assert_lines(&mut system);
    }
}

#[test]
fn a_build_id_may_be_padded_with_zeros() {
    let Some(probes) = Probes::of("build-id") else { return };
    let padded = [probes.build_id(), vec![0; 4]].concat();
    for path in [&probes.program, Path::new("/gone")] {
        let debug = probes.program.with_file_name("debug");
        let mut system = system_with(|search| search.debug_dirs.push(debug));
        probes.map_as(&mut system, path, &padded, 0);
        probes.assert_lines(&mut system);
    }
}

#[test]
fn a_path_need_not_be_utf8() {
    let Some(probes) = Probes::of("pie") else { return };
    let directory = scratch();
    let path = directory.path().join(OsStr::from_bytes(b"caf\xe9"));
    install(&probes.program, &path);
    let mut system = system();
    probes.map_as(&mut system, &path, &[], 0);
    probes.assert_lines(&mut system);
}

#[test]
fn a_missing_directory_is_an_error_that_names_it() {
    let mut search = Search::default();
    search.debug_dirs.push("/no/such/directory".into());
    let error = Machine::new(&search).err().unwrap().to_string();
    assert!(error.starts_with("/no/such/directory: No such file"), "{error}");
}
