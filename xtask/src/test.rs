//! Runs the tests against freshly built tools and fixtures.

use xshell::{Shell, cmd};

use crate::{fixtures, workspace};

pub(crate) fn run(shell: &Shell, arguments: &[String]) -> anyhow::Result<()> {
    prepare(shell)?;
    let cargo = workspace::cargo();
    cmd!(shell, "{cargo} test --workspace --no-fail-fast {arguments...}")
        .env("PROFTALLY_TESTS_PREPARED", "1")
        .run()?;
    Ok(())
}

pub(crate) fn prepare(shell: &Shell) -> anyhow::Result<()> {
    let cargo = workspace::cargo();
    let tools = workspace::TOOLS.map(|tool| format!("--bin={tool}"));
    cmd!(shell, "{cargo} build --quiet --workspace {tools...}").quiet().run()?;
    fixtures::build(shell)?;
    Ok(())
}
