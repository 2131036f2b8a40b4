//! The cases that also run on other kernels and architectures.

use std::collections::BTreeMap;

use proftally_tests::{Output, Row, Run, fixture, tool};

const UNIT: u64 = 64 << 10;

/// The report is on standard output, and the program's own output on standard error.
pub(crate) fn record(options: &str, program: &str) -> Run {
    let run = tool("alloc-sizes").args("--format csv -o -").args(options).arg("--");
    run.arg(fixture(&format!("heap/{program}"))).env("PROFTALLY_SEED", "1")
}

#[track_caller]
pub(crate) fn row_with(output: &Output, column: &str, value: &str) -> Row {
    let row = output.rows().into_iter().find(|row| row.text(column) == value);
    row.unwrap_or_else(|| panic!("no {column} {value} in {output:?}"))
}

/// How far an estimate is from the truth, in units of its stated error.
pub(crate) fn deviation(row: &Row, column: &str, truth: u64) -> f64 {
    // A row whose blocks are all picked has no error.
    let error = row.number(&format!("{column}_error")).max(1);
    (row.number(column) as f64 - truth as f64) / error as f64
}

pub(crate) fn mappings_have_their_sites(options: &str, program: &str) {
    let output = record(&format!("--mappings --frees --by allocator,site {options}"), program).ok();
    let mut mapped = BTreeMap::new();
    for row in output.rows().iter().filter(|row| row.text("allocator") == "mmap") {
        let columns = ["n_allocs", "n_reallocs", "total_alloc", "leaked_bytes"];
        mapped.insert(row.text("site").to_owned(), columns.map(|column| row.number(column)));
    }
    let expected = [
        ("whole", [3, 0, 6 * UNIT, 2 * UNIT]),
        ("holed", [1, 0, 8 * UNIT, 5 * UNIT]),
        ("before_growing", [1, 0, UNIT, 0]),
        ("grown", [1, 1, 16 * UNIT, 16 * UNIT]),
        ("committed", [1, 0, 4 * UNIT, 3 * UNIT]),
    ];
    assert_eq!(mapped, expected.map(|(site, row)| (site.to_owned(), row)).into(), "{program}");
    let large = row_with(&output, "site", "from_the_allocator");
    assert_eq!((large.text("allocator"), large.number("leaked_bytes")), ("malloc", 1024 * UNIT));
}

/// One run, so it allows twice the stated error.
pub(crate) fn small_blocks_after_large_ones_are_estimated() {
    let output = record("--sample 4KiB --frees --by site", "rhythms").arg("in_the_shadow").ok();
    for (site, calls) in [("large", 5000), ("tiny", 500_000), ("empty", 500_000)] {
        let row = row_with(&output, "site", site);
        assert!(deviation(&row, "n_allocs", calls).abs() < 2.0, "{row:?}");
        assert!(row.number("n_allocs_error") < calls / 3, "{row:?}");
        assert_eq!(row.number("leaked_bytes"), 0);
        assert_eq!(row.number("n_temporary"), row.number("n_allocs"));
    }
}

/// Asserts that each part of the resident size lies within so many MiB.
#[track_caller]
pub(crate) fn assert_resident(output: &Output, parts: &[(&str, u64, u64)]) {
    let summary = &output.json()["summary"];
    for &(part, least, most) in parts {
        let bytes = summary[format!("rss_{part}_bytes")].as_u64();
        let is_right = bytes.is_some_and(|bytes| (least << 20..=most << 20).contains(&bytes));
        assert!(is_right, "{part} in {summary}");
    }
}

/// The last MiB or two can come after the last closer look, and huge pages round each part up.
pub(crate) fn the_resident_size_is_split(options: &str, program: &str) {
    let run = tool("alloc-sizes").args("--frees --format json -o -").args(options).arg("--");
    let output = run.arg(fixture(&format!("heap/{program}"))).arg("0").ok();
    let parts = [
        ("live", 24, 25),
        ("allocator", 40, 56),
        ("mappings", 37, 42),
        ("stacks", 4, 7),
        ("static", 6, 9),
        ("shared", 10, 10),
        ("files", 1, 8),
    ];
    assert_resident(&output, &parts);
    let report = output.json();
    let [split, peak] = ["rss_bytes", "peak_rss_bytes"].map(|it| report["summary"][it].as_u64());
    assert!(split.unwrap().abs_diff(peak.unwrap()) < 4 << 20, "{report}");
}
