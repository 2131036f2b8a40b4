//! Each recorder gives a fixture's known values, in every guest.

use proftally_tests::fixture;

use crate::csv;

#[test]
fn allocations_are_exact() {
    let output = csv("alloc-sizes").arg("--").arg(fixture("guests/workload")).ok();
    assert_eq!(output.sums("alloc_size", "n_allocs").get("4321"), Some(&1000));
}
