//! The table of offsets, beside the interpreters' own headers.

use std::collections::BTreeSet;

use proftally_preload::interpreters::cpython::offsets::{BUILDS, Offset, TABLE};
use proftally_tests::{Run, root, scratch};

use crate::{VERSIONS, installed, prefix};

#[test]
fn the_offsets_are_those_of_the_headers() {
    let directory = scratch();
    for (column, version) in VERSIONS.into_iter().enumerate() {
        let (minor, is_free_threaded) = BUILDS[column];
        assert_eq!(version, format!("3.{minor}{}", if is_free_threaded { "t" } else { "" }));
        if installed(version, "python3").is_none() {
            continue;
        }
        let headers = prefix(version).join(format!("include/python{version}"));
        let source = root().join("tests/fixtures/python/offsets.c");
        Run::new("cc").arg("-I").arg(headers).arg(source).dir(&directory).ok();
        let printed = Run::new(directory.path().join("a.out")).ok().stdout;
        let present = TABLE.iter().filter(|(_, row)| row[column] != Offset::Absent);
        let ours: BTreeSet<_> =
            present.map(|(field, row)| format!("{field:?} {:?}", row[column])).collect();
        assert_eq!(ours, printed.lines().map(str::to_owned).collect(), "{version}");
    }
}
