//! `--sample`: its estimates and their stated errors, against what the fixture really does.

use proftally_tests::{Row, scratch, tool};

use crate::portable::{self, deviation, record, row_with};

/// The rows of the 64 sizes in `rounds`, from runs whose interval is one round, with and without the
/// extra byte of each block. A fixed stride would always pick the same size.
fn rows_of_rounds() -> Vec<Row> {
    let mut rows = Vec::new();
    for (seed, interval) in [68_096, 68_160].repeat(4).into_iter().enumerate() {
        let run = record(&format!("--sample {interval} --frees"), "rhythms").arg("rounds");
        rows.extend(run.env("PROFTALLY_SEED", seed.to_string()).ok().rows());
    }
    rows.retain(|row| (1001..=1127).contains(&row.number("alloc_size")));
    assert_eq!(rows.len(), 8 * 64);
    rows
}

#[test]
fn the_stated_errors_hold_in_95_of_100_rows_and_are_not_much_wider() {
    let rows = rows_of_rounds();
    for (column, blocks) in [("n_allocs", 3200), ("total_alloc", 3200), ("leaked_bytes", 800)] {
        let (mut within, mut within_a_third, mut estimated, mut total) = (0, 0, 0, 0);
        for row in &rows {
            let truth =
                if column == "n_allocs" { blocks } else { blocks * row.number("alloc_size") };
            let deviation = deviation(row, column, truth).abs();
            within += usize::from(deviation <= 1.0);
            within_a_third += usize::from(deviation <= 1.0 / 3.0);
            (estimated, total) = (estimated + row.number(column), total + truth);
        }
        assert!(within * 100 >= rows.len() * 95, "{column}: {within}");
        // A third of an exact 95% interval holds 49% of normal estimates.
        assert!(within_a_third * 100 <= rows.len() * 70, "{column}: {within_a_third}");
        // One block in 64 is picked, and this allows three standard errors.
        let picks = (rows.len() as u64 * blocks / 64) as f64;
        let bias = estimated as f64 / total as f64 - 1.0;
        assert!(bias.abs() < 3.0 / picks.sqrt(), "{column}: {bias}");
    }
}

#[test]
fn small_blocks_after_large_ones_are_estimated() {
    portable::small_blocks_after_large_ones_are_estimated();
}

#[test]
fn threads_that_end_within_one_interval_are_estimated_and_their_blocks_followed() {
    let output = record("--sample 4KiB --frees", "rhythms").arg("short_threads").ok();
    let row = row_with(&output, "alloc_size", "1001");
    assert!(deviation(&row, "n_allocs", 600).abs() < 2.0, "{row:?}");
    assert!(row.number("n_allocs_error") < 150, "{row:?}");
    assert_eq!(row.number("leaked_bytes"), 0);
}

#[test]
fn the_total_and_the_peak_are_within_their_errors() {
    let run = |options| record(&format!("--frees --by site {options}"), "rhythms").arg("rounds");
    let [exact, sampled] =
        ["", "--sample 64KiB"].map(|it| row_with(&run(it).ok(), "site", "rounds"));
    assert_eq!(exact.number("total_alloc"), 3200 * 68_096);
    for column in ["total_alloc", "peak_bytes", "leaked_bytes"] {
        assert!(deviation(&sampled, column, exact.number(column)).abs() < 2.0, "{sampled:?}");
        assert!(sampled.number(&format!("{column}_error")) < exact.number(column) / 4);
    }
}

#[test]
fn a_saved_profile_has_the_same_estimates_and_errors() {
    let directory = scratch();
    let run = record("--sample 64KiB --frees --save sampled.pb.gz", "rhythms").arg("rounds");
    let live = run.dir(&directory).ok();
    let read = tool("alloc-sizes").args("--format csv --frees sampled.pb.gz").dir(&directory).ok();
    assert_eq!(read.stdout, live.stdout);
    assert!(read.stderr.contains("estimates"), "{}", read.stderr);
}
