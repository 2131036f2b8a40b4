//! Relative budgets on runs that differ by known amounts.

use std::fs;
use std::path::Path;

use proftally_tests::{Output, scratch};

use crate::{assert_says, run};

/// Runs `budgeted.c` once for each number of calls.
fn record_each(directory: &Path, options: &str, calls: &[u64]) -> Output {
    let list: Vec<String> = calls.iter().map(|calls| format!("{calls}\n")).collect();
    fs::write(directory.join("list"), list.concat()).unwrap();
    let script = r#"read -r calls <list; sed -i 1d list; exec "$0" "$calls" 1 0 0"#;
    let run = run("alloc-sizes", directory, options).args("--focus ^parse$ --repeat");
    let run = run.arg(calls.len().to_string()).args("--process budgeted -- sh -c").arg(script);
    run.arg(proftally_tests::fixture("recording/budgeted")).output()
}

#[test]
fn the_interval_passes_fails_or_asks_for_more_runs() {
    let directory = scratch();
    fs::create_dir(directory.path().join("base")).unwrap();
    let saved =
        record_each(directory.path(), "--save base/%p.pb.gz", &[990, 1010, 1000, 980, 1020]);
    assert_eq!(saved.status, Some(0), "{}", saved.stderr);
    let judge = |calls: &[u64]| {
        record_each(directory.path(), "--baseline base --budget n_allocs=+5%", calls)
    };

    // Of these 25 pairs, the third lowest is from 1010 to 1180, the third highest from 990 to 1220.
    let over = judge(&[1200, 1180, 1220, 1190, 1210]);
    assert_says(&over, &["is broken: from 1,000 to 1,200, +20.0% (+16.8% to +23.2%)"]);
    assert_eq!(over.status, Some(4));

    // One disturbed run in eight does not keep it from passing, as it would by the spread.
    let disturbed = judge(&[1000, 990, 1010, 5000, 1000, 995, 1005, 1000]);
    assert_eq!(disturbed.status, Some(0), "{}", disturbed.stderr);

    let open = judge(&[1040, 1020, 1060, 1030, 1050]);
    assert_says(&open, &["left open by noise", "runs on each side would tell"]);
    assert_eq!(open.status, Some(5));
}
