//! `--budget`, `--fail-above`, and the Markdown that tells of them.

mod fail_above;
mod limits;
mod markdown;
mod noise;

use std::path::Path;

use proftally_tests::{Output, Run, fixture, tool};

fn run(name: &str, directory: impl AsRef<Path>, arguments: &str) -> Run {
    tool(name).dir(directory).args(arguments)
}

/// Records `budgeted.c` with these sizes.
fn record(name: &str, directory: impl AsRef<Path>, options: &str, sizes: &str) -> Run {
    run(name, directory, options).arg("--").arg(fixture("recording/budgeted")).args(sizes)
}

#[track_caller]
fn assert_says(output: &Output, phrases: &[&str]) {
    for phrase in phrases {
        assert!(output.stderr.contains(phrase), "no {phrase:?} in\n{}", output.stderr);
    }
}
