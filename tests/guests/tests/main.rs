//! The recorders' tests that `cargo xtask guests` runs on other kernels and architectures.
//!
//! A test's name says where it runs. `docs/contributing.md` lists the words.

mod allocations;
mod attaching;
mod base;
mod counting;
mod locks;
mod outside;
mod python;
mod sampling;
mod symbols;

use proftally_tests::{Run, tool};

/// A tool that writes CSV to standard output while it records.
fn csv(name: &str) -> Run {
    tool(name).args("--format csv -o -")
}
