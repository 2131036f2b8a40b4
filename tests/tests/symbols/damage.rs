//! Damage costs an image its names, never the run.

use std::fs;
use std::path::Path;

use proftally_symbols::{CodeAddress, Detail};
use proftally_tests::{Run, scratch};
use proptest::prelude::*;
use proptest::sample::Index;

use crate::probes::Probes;
use crate::system::Space;
use crate::{
    PID, PROCESS, UNKNOWN, chain, function, function_at, jit, kernel, name, seeded, system,
};

/// A text whose lines start with an address, as it is and as other programs would save it.
pub(crate) fn resaved(text: &str) -> Vec<Vec<u8>> {
    let by_line =
        |change: &dyn Fn(&str) -> String| text.lines().map(|l| change(l) + "\n").collect();
    let upper_case_address = |line: &str| {
        let (address, rest) = line.split_once(' ').unwrap();
        format!("{} {rest}", address.to_uppercase())
    };
    let mut later_first: Vec<_> = text.split_inclusive('\n').collect();
    later_first.rotate_right(2);
    let texts = [
        text.to_owned(),
        text.trim_end().to_owned(),
        text.replace('\n', "\r\n"),
        text.replace('\n', "\r"),
        text.replace('\n', " \n\n"),
        text.replace(' ', "\t"),
        text.replace([' ', '\t'], ";"),
        format!("\u{feff}{text}"),
        format!("Symbols of host a\naddress size name\n{text}"),
        by_line(&upper_case_address),
        by_line(&|line| format!("\"{}\"", line.replace([' ', '\t'], "\",\""))),
        later_first.concat(),
    ];
    let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    texts.into_iter().map(String::into_bytes).chain([utf16]).collect()
}

fn changes() -> impl Strategy<Value = Vec<(Index, u8)>> {
    prop::collection::vec((any::<Index>(), prop_oneof![any::<u8>(), Just(0), Just(0xff)]), 1..40)
}

fn changed(bytes: &[u8], changes: &[(Index, u8)]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for (at, value) in changes {
        *at.get_mut(&mut bytes) = *value;
    }
    bytes
}

#[test]
fn a_corrupt_binary_is_survived() {
    for probes in
        ["pie", "zlib", "mini", "i386", "aarch64", "dwo"].into_iter().filter_map(Probes::of)
    {
        let bytes = fs::read(&probes.program).unwrap();
        let directory = scratch();
        let path = directory.path().join("corrupt");
        proptest!(seeded(60), |(changes in changes())| {
            fs::write(&path, changed(&bytes, &changes)).unwrap();
            let mut system = system();
            probes.map_as(&mut system, &path, &[], 0);
            let facts = [probes.facts("return"), probes.facts("code")].concat();
            let locate = |&(at, _): &(u64, _)| system.locate(PROCESS, CodeAddress::Return(at));
            let places: Vec<_> = facts.iter().map(locate).collect();
            let [plain, detailed] = [Detail::Functions, Detail::Lines]
                .map(|detail| system.name(&places, detail).iter().map(function).collect::<Vec<_>>());
            prop_assert_eq!(plain, detailed);
            system.variable(PID, probes.facts("variable")[0].0);
            if !probes.stack().is_empty() {
                probes.unwind(&mut system, &probes.stack());
            }
        });
    }
}

#[test]
fn a_cut_binary_gives_no_names_and_a_warning() {
    let Some(probes) = Probes::of("pie") else { return };
    let bytes = fs::read(&probes.program).unwrap();
    let directory = scratch();
    let path = directory.path().join("cut");
    proptest!(seeded(50), |(length in 4..bytes.len())| {
        fs::write(&path, &bytes[..length]).unwrap();
        let mut system = system();
        probes.map_as(&mut system, &path, &[], 0);
        prop_assert_eq!(function_at(&mut system, PROCESS, probes.an_address()), UNKNOWN);
        prop_assert!(system.take_warnings().concat().contains("cut is damaged"));
    });
}

#[test]
fn damaged_dwarf_costs_the_lines_and_leaves_the_functions() {
    let Some(probes) = Probes::of("pie") else { return };
    let directory = scratch();
    fs::write(directory.path().join("junk"), [0xf7; 300]).unwrap();
    for section in ["info", "abbrev", "line"] {
        let arguments = format!("--update-section .debug_{section}=junk");
        Run::new("objcopy").args(&arguments).arg(&probes.program).arg(section).dir(&directory).ok();
        let mut system = system();
        probes.map_as(&mut system, &Path::new(directory.path()).join(section), &[], 0);
        let named =
            name(&mut system, PROCESS, CodeAddress::Return(probes.an_address()), Detail::Lines);
        assert_eq!(chain(&named), "exported:0");
        assert!(system.take_warnings().concat().contains("debug information is damaged"));
    }
}

#[test]
fn a_cut_kallsyms_names_nothing_wrongly() {
    const ADDRESSES: [u64; 3] =
        [0xffff_ffff_8100_0110, 0xffff_ffff_8100_0210, 0xffff_ffff_8100_0410];
    let functions = |text: &str| {
        let mut system = system();
        system.machine.set_kallsyms(text.as_bytes());
        ADDRESSES.map(|address| function_at(&mut system, Space::Kernel, address))
    };
    let whole = functions(kernel::KALLSYMS);
    let start = kernel::KALLSYMS.find("startup_64").unwrap();
    for length in start..kernel::KALLSYMS.len() {
        for (cut, whole) in functions(&kernel::KALLSYMS[..length]).iter().zip(&whole) {
            assert!(cut == whole || cut == UNKNOWN, "{whole} became {cut} at {length}");
        }
    }
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn a_corrupt_map_gives_only_names_that_are_in_it(changes in changes()) {
        let text = changed(jit::MAP.as_bytes(), &changes[..changes.len().min(4)]);
        let (mut system, _root) = jit::with_map(&text);
        let found = function_at(&mut system, PROCESS, jit::CODE);
        prop_assert!(found == UNKNOWN || String::from_utf8_lossy(&text).contains(&found));
    }

    #[test]
    fn a_corrupt_kallsyms_gives_only_names_that_are_in_it(changes in changes()) {
        let text = changed(kernel::KALLSYMS.as_bytes(), &changes);
        let mut system = system();
        system.machine.set_kallsyms(&text);
        let found = function_at(&mut system, Space::Kernel, 0xffff_ffff_8100_0110);
        prop_assert!(found == UNKNOWN || String::from_utf8_lossy(&text).contains(&found));
    }
}
