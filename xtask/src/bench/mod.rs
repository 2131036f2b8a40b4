//! Runs the tools and their peers by turns, checks that the answers agree, and prints ratios.

mod asleep;
mod case;
mod generated;
mod inputs;
mod measure;
mod perf_data;
mod periods;
mod python;
mod recorders;
mod reports;
mod service;

use std::env;
use std::path::PathBuf;

use anyhow::ensure;
use xshell::{Shell, cmd};

use crate::{fixtures, workspace};
use case::Case;

const CALLS: &str = "counted calls beside backtrace()";

/// Options of `cargo xtask bench`.
#[derive(clap::Args)]
pub(crate) struct Options {
    /// Only the cases whose name contains one of these
    names: Vec<String>,
    /// Timed runs of each command
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    runs: u16,
}

pub(crate) fn run(shell: &Shell, options: &Options) -> anyhow::Result<()> {
    let is_chosen =
        |name: &str| options.names.is_empty() || options.names.iter().any(|it| name.contains(it));
    let cases: Vec<&Case> = perf_data::CASES
        .iter()
        .chain(reports::CASES)
        .chain(recorders::CASES)
        .chain(periods::CASES)
        .chain(python::CASES)
        .filter(|it| is_chosen(it.name))
        .collect();
    ensure!(
        !cases.is_empty()
            || is_chosen(CALLS)
            || is_chosen(asleep::NAME)
            || is_chosen(service::ATTACHING)
            || is_chosen(service::MEMORY)
            || is_chosen(periods::DELAYS),
        "no case has such a name"
    );
    let cargo = workspace::cargo();
    let tools = workspace::TOOLS.map(|tool| format!("--package={tool}"));
    cmd!(shell, "{cargo} build --release {tools...}").run()?;
    cmd!(shell, "{cargo} build --release --package xtask --example count-rows").run()?;
    fixtures::build(shell)?;

    let target = workspace::target();
    let release = [target.join("release"), target.join("release/examples")];
    let path: Vec<PathBuf> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    shell.set_var("PATH", env::join_paths(release.iter().chain(&path))?);
    // Without it, CPython serves small objects from pools that no recorder sees.
    shell.set_var("PYTHONMALLOC", "malloc");
    let peers = env::var("PROFTALLY_PEERS").unwrap_or("/opt/proftally-peers".into());
    shell.set_var("PYTHON", format!("{peers}/python3.12/bin"));
    shell.set_var("FIXTURES", target.join("fixtures"));
    shell.set_var("SCRIPTS", workspace::root().join("tests/fixtures/bench"));
    shell.change_dir(shell.create_dir(target.join("bench"))?);

    println!("| case | ours | peer | peer's | time ratio | goal | memory ratio | answers |");
    println!("|---|---|---|---|---|---|---|---|");
    let mut agree = true;
    for case in cases {
        agree &= case.run(shell, options.runs.into())?;
    }
    if is_chosen(asleep::NAME) {
        asleep::run(shell)?;
    }
    if is_chosen(periods::DELAYS) {
        periods::print_delays(shell)?;
    }
    if is_chosen(service::ATTACHING) {
        service::print_attaching(shell, options.runs.into())?;
    }
    if is_chosen(service::MEMORY) {
        service::print_memory(shell)?;
    }
    if is_chosen(CALLS) {
        // These take nanoseconds, so the program times itself.
        println!("\n{CALLS}:");
        let example = ["--package=proftally-calls", "--example=call_cost"];
        cmd!(shell, "{cargo} run --quiet --release {example...}").quiet().run()?;
    }
    ensure!(agree, "some answers differ from the peer's");
    Ok(())
}
