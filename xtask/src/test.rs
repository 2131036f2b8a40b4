//! Runs the tests against freshly built tools and fixtures.

use xshell::Shell;

use crate::{fixtures, workspace};

pub(crate) fn run(shell: &Shell, arguments: &[String]) -> anyhow::Result<()> {
    prepare(shell)?;
    let cargo = workspace::plain_cargo(shell).args(["test", "--workspace", "--no-fail-fast"]);
    cargo.args(arguments).env("PROFTALLY_TESTS_PREPARED", "1").run()?;
    Ok(())
}

pub(crate) fn prepare(shell: &Shell) -> anyhow::Result<()> {
    let cargo = workspace::plain_cargo(shell).args(["build", "--quiet", "--workspace"]);
    let tools = workspace::TOOLS.map(|tool| format!("--bin={tool}"));
    cargo.args(tools).quiet().run()?;
    fixtures::build(shell)?;
    Ok(())
}
