//! Where functions start, against the symbols that `nm` lists.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use proftally_symbols::{Detail, Named};
use proftally_tests::{Run, fixture};

use crate::probes::hex;
use crate::{function, system};

/// The name, address and size of each function. In these fixtures an address is a file offset.
pub(crate) fn functions(program: &Path) -> Vec<(String, u64, u64)> {
    let mut functions = Vec::new();
    for line in Run::new("nm").arg("-S").arg(program).ok().stdout.lines() {
        if let [address, size, "t" | "T", name] = line.split(' ').collect::<Vec<_>>()[..] {
            functions.push((name.to_owned(), hex(address), hex(size)));
        }
    }
    functions
}

fn name_at(program: &Path, offset: u64) -> Named {
    let mut system = system();
    let place = system.machine.place_in(program.as_os_str().as_bytes(), &[], offset);
    system.name(&[place], Detail::Functions).remove(0)
}

#[test]
fn a_stripped_function_starts_where_its_symbol_did() {
    let (whole, stripped) = (fixture("code/namesakes"), fixture("code/namesakes-stripped"));
    let mut functions = functions(&whole);
    functions.retain(|(name, ..)| ["helper", "first", "second", "main"].contains(&name.as_str()));
    assert_eq!(functions.len(), 5);
    for (name, start, size) in functions {
        let last_byte = start + size - 1;
        let (named, unnamed) = (name_at(&whole, last_byte), name_at(&stripped, last_byte));
        assert_eq!((function(&named), named.function_start), (name, Some(start)));
        assert_eq!((unnamed.frames.len(), unnamed.function_start), (0, Some(start)));
    }
}

#[test]
fn a_cold_part_belongs_to_the_function_in_its_own_file() {
    let program = fixture("code/namesakes");
    let mut starts = BTreeMap::<String, Vec<u64>>::new();
    for (name, start, _) in functions(&program) {
        starts.entry(name).or_default().push(start);
    }
    // Both kinds of part are in the order of the files.
    starts.values_mut().for_each(|starts| starts.sort_unstable());
    let owner = |&part: &u64| name_at(&program, part).function_start.unwrap();
    let owners: Vec<u64> = starts["helper.cold"].iter().map(owner).collect();
    assert_eq!(owners, starts["helper"]);
}
