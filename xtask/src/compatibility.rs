//! Holds the workspace to the oldest Rust that it supports, and to the API that it released.

use anyhow::Context;
use xshell::{Shell, cmd};

use crate::portable::{self, Architecture, Toolchain};
use crate::{cache, workspace};

/// The commit of the last release, and the crates whose API it made public.
const RELEASE: &str = "9e0db99";
const RELEASED_CRATES: [&str; 2] = ["proftally-capture", "proftally-calls"];

const SEMVER_CHECKS: &str = "0.51.0";

#[derive(clap::Args)]
pub(crate) struct ApiOptions {
    /// Only build cargo-semver-checks
    #[arg(long)]
    fetch: bool,
    /// Where the clone lacks the release's commit, say so and pass
    #[arg(long)]
    skip_without_history: bool,
}

pub(crate) fn check_oldest_rust(shell: &Shell) -> anyhow::Result<()> {
    let cargo = Toolchain::fetch(shell, Architecture::X86_64)?.cargo(shell, "check");
    Ok(cargo.args(["--workspace", "--locked", "--target-dir"]).arg(portable::target()).run()?)
}

pub(crate) fn check_api(shell: &Shell, options: &ApiOptions) -> anyhow::Result<()> {
    let cargo = workspace::cargo();
    let tool = cache::entry("cargo-semver-checks", SEMVER_CHECKS, |root| {
        // Optimising it takes far longer than it saves in one run.
        let profile = [r#"profile.dev.package."*".opt-level=0"#, "profile.dev.debug=false"];
        Ok(cmd!(shell, "{cargo} install --quiet --locked --debug --root={root}")
            .args(profile.map(|setting| format!("--config={setting}")))
            .arg(format!("cargo-semver-checks@{SEMVER_CHECKS}"))
            .run()?)
    })?;
    if options.fetch {
        return Ok(());
    }
    let commit = format!("{RELEASE}^{{commit}}");
    let commit = cmd!(shell, "git rev-parse --quiet --verify {commit}").read().ok();
    let lack = format!("this clone lacks the release, {RELEASE}; `git fetch --unshallow` gets it");
    if commit.is_none() && options.skip_without_history {
        println!("SKIPPED check-api: {lack}");
        return Ok(());
    }
    let commit = commit.context(lack)?;
    let packages = RELEASED_CRATES.map(|name| format!("--package={name}"));
    // No version number excuses a break, so the check is that of a minor release.
    Ok(cmd!(shell, "{tool}/bin/cargo-semver-checks semver-checks {packages...}")
        .args(["--release-type=minor", "--baseline-rev", &commit])
        .run()?)
}
