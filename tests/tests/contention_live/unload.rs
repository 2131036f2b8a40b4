//! A library that takes the addresses of an unloaded one has its own names.

use std::collections::BTreeSet;

use proftally_tests::fixture;

use crate::{assert_says, lines, record};

/// The rows, without that of the first wait, which no library has a part in.
fn scene(name: &str) -> BTreeSet<String> {
    let run = record("--format csv --by object,holder", &fixture("locks/unload"));
    let output = run.arg(name).arg(fixture("locks")).ok();
    assert_says(&output.stderr, &["same addresses"]);
    let mut rows = lines(&output.rows(), "object holder waits open_waits");
    assert!(rows.remove("shared|main|1|0"), "{rows:?}");
    rows
}

#[test]
fn a_holder_is_named_from_the_library_that_took_the_lock() {
    let finished = ["shared|take_in_red|1|0", "shared|take_in_tan|2|0"];
    assert_eq!(scene("finished"), finished.map(String::from).into());
    let open = ["shared|take_in_red|1|0", "shared|take_in_tan|0|1"];
    assert_eq!(scene("still_open"), open.map(String::from).into());
    assert_eq!(scene("outlasting"), ["shared|take_in_red|1|0".to_owned()].into());
}

#[test]
fn a_lock_is_named_from_the_library_that_it_lay_in() {
    let expected = ["lock_of_red|take_in_red|1|0", "lock_of_tan|take_in_tan|2|0"];
    assert_eq!(scene("own_locks"), expected.map(String::from).into());
}
