//! Builds the tools, fixtures and tests that a guest runs.

use std::path::PathBuf;

use anyhow::Context;
use serde_json::Value;
use xshell::{Cmd, Shell};

use super::list::Guest;
use crate::portable::{self, Toolchain};
use crate::{fixtures, workspace};

/// Builds for one guest: with this machine's compilers if their programs run there.
pub(super) struct Programs<'a> {
    shell: &'a Shell,
    portable: Option<Toolchain>,
}

impl<'a> Programs<'a> {
    pub(super) fn new(shell: &'a Shell, guest: &Guest) -> anyhow::Result<Self> {
        let portable =
            guest.needs_portable_build().then(|| Toolchain::fetch(shell, guest.architecture));
        Ok(Self { shell, portable: portable.transpose()? })
    }

    /// Returns their directory.
    pub(super) fn build_tools(&self, tools: &[String]) -> anyhow::Result<PathBuf> {
        self.cargo_build().args(tools.iter().map(|tool| format!("--bin={tool}"))).run()?;
        Ok(match &self.portable {
            Some(toolchain) => portable::target().join(toolchain.triple()).join("debug"),
            None => workspace::target().join("debug"),
        })
    }

    /// Returns their directory.
    pub(super) fn build_fixtures(&self) -> anyhow::Result<PathBuf> {
        match &self.portable {
            Some(toolchain) => fixtures::build_portable(self.shell, toolchain),
            None => fixtures::build(self.shell),
        }
    }

    /// Returns the test program.
    pub(super) fn build_test(&self, name: &str) -> anyhow::Result<String> {
        let messages = self
            .cargo_build()
            .args(["--test", name, "--features=proftally-guest-tests/guests"])
            .arg("--message-format=json-render-diagnostics")
            .read()?;
        for line in messages.lines() {
            let message: Value = serde_json::from_str(line)?;
            if message["target"]["kind"][0] == "test" {
                let program = message["executable"].as_str().map(str::to_owned);
                return program.context("Cargo did not name the test program");
            }
        }
        anyhow::bail!("Cargo built no test named {name}")
    }

    fn cargo_build(&self) -> Cmd<'a> {
        let cargo = match &self.portable {
            Some(toolchain) => {
                toolchain.cargo(self.shell, "build").arg("--target-dir").arg(portable::target())
            }
            None => workspace::plain_cargo(self.shell).arg("build"),
        };
        cargo.args(["--quiet", "--workspace"]).quiet()
    }
}
