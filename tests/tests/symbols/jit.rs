//! Generated code and its `perf-PID.map`.

use std::fs;

use proftally_symbols::{CodeAddress, Detail, Unnamed};
use proftally_tests::scratch;
use tempfile::TempDir;

use crate::damage::resaved;
use crate::system::{Space, System};
use crate::{PID, PROCESS, UNKNOWN, function, function_at, name, system_with};

pub(crate) const MAP: &str = "\
7f0000001000 80 JS:*run
0x00007f0000001080 0x0000000000000040 Sorter.sort
7f0000002000 10 py::main:/app/@x/main.cold
";
pub(crate) const CODE: u64 = 0x7f00_0000_1000;

/// A machine whose process has this map, and the directory that holds it.
pub(crate) fn with_map(text: &[u8]) -> (System, TempDir) {
    let root = scratch();
    fs::create_dir(root.path().join("tmp")).unwrap();
    fs::write(root.path().join(format!("tmp/perf-{PID}.map")), text).unwrap();
    let mut system = system_with(|search| search.sysroot = Some(root.path().into()));
    system.map(PROCESS, CODE..CODE + 0x2000, CODE, b"//anon", &[], 0);
    (system, root)
}

#[test]
fn a_map_reads_the_same_however_saved() {
    for text in resaved(MAP) {
        let (mut system, _root) = with_map(&text);
        let names =
            [0x7f, 0x80, 0xc0, 0x1000].map(|at| function_at(&mut system, PROCESS, CODE + at));
        assert_eq!(names, ["JS:*run", "Sorter.sort", UNKNOWN, "py::main:/app/@x/main.cold"]);
        assert_eq!(system.take_warnings(), [""; 0]);
    }
}

#[test]
fn a_reused_address_has_the_last_name_and_aliases() {
    let (mut system, _root) =
        with_map(format!("{MAP}7f0000001000 10 int A.b(int, long)\n").as_bytes());
    let mut at = |offset| {
        let named =
            name(&mut system, PROCESS, CodeAddress::Instruction(CODE + offset), Detail::Lines);
        (function(&named), named.has_aliases)
    };
    assert_eq!(
        [at(0xf), at(0x10)],
        [("int A.b(int, long)".into(), true), ("JS:*run".into(), false)]
    );
}

#[test]
fn a_forked_child_keeps_its_parents_code_but_another_process_does_not() {
    let (mut system, _root) = with_map(MAP.as_bytes());
    system.fork(PID, 8);
    system.map(Space::Process(9), CODE..CODE + 0x2000, CODE, b"//anon", &[], 0);
    assert_eq!(function_at(&mut system, Space::Process(8), CODE), "JS:*run");
    assert_eq!(function_at(&mut system, Space::Process(9), CODE), UNKNOWN);
}

#[test]
fn a_map_names_only_the_last_program_with_its_pid() {
    let (mut system, _root) = with_map(MAP.as_bytes());
    let earlier = system.locate(PROCESS, CodeAddress::Instruction(CODE));
    system.exec(PID);
    system.map(PROCESS, CODE..CODE + 0x2000, CODE, b"//anon", &[], 0);
    let later = system.locate(PROCESS, CodeAddress::Instruction(CODE));
    let names = system.name(&[earlier, later], Detail::Functions);
    assert_eq!([function(&names[0]), function(&names[1])], [UNKNOWN, "JS:*run"]);
    assert!(matches!(system.why_unnamed(earlier), Unnamed::JitMapOfLaterProcess { .. }));
}

#[test]
fn a_bad_line_is_reported_by_number() {
    let (mut system, _root) = with_map(format!("{MAP}7f0000002100 1").as_bytes());
    assert_eq!(function_at(&mut system, PROCESS, CODE), "JS:*run");
    assert!(system.take_warnings().concat().contains("perf-7.map: line 4 is not understood"));
}
