//! Installs each tool with Cargo.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use xshell::{Shell, cmd};

use super::Check;
use crate::dist::VERSION;
use crate::workspace;

pub(super) fn from_git(check: &Check<'_>) -> anyhow::Result<()> {
    let shell = check.shell.clone();
    shell.set_var("CARGO_TARGET_DIR", build_directory(check)?);
    shell.set_var("ZSTD_SYS_USE_PKG_CONFIG", "1");
    let prefix = check.scratch.join("from-git");
    let url = format!("file://{}", workspace::root().display());
    for tool in check.tools {
        install(&shell, tool, &prefix, &["--locked", "--git", &url, tool])?;
        let libraries = cmd!(shell, "ldd {prefix}/bin/{tool}").read()?;
        ensure!(libraries.contains("libzstd.so"), "{tool} does not use the system's zstd");
    }
    check.user.tries(&prefix, check.tools)
}

pub(super) fn from_crates(check: &Check<'_>) -> anyhow::Result<()> {
    let shell = check.clone_as("to-publish")?;
    let cargo = workspace::cargo();
    let unpublished =
        ["--exclude=xtask", "--exclude=proftally-tests", "--exclude=proftally-guest-tests"];
    cmd!(shell, "{cargo} package --quiet --locked --no-verify --workspace {unpublished...}")
        .env_remove("CARGO_TARGET_DIR")
        .run()?;
    let unpacked = shell.create_dir(check.scratch.join("crates"))?;
    for file in shell.read_dir("target/package")?.iter().filter(|file| file.is_file()) {
        cmd!(shell, "tar -C {unpacked} -xzf {file}").quiet().run()?;
    }

    // The libraries come from their archives, as they would from a registry.
    let mut patches = "[patch.crates-io]\n".to_owned();
    for directory in shell.read_dir(&unpacked)? {
        let name = directory.file_name().and_then(|name| name.to_str()?.strip_suffix(VERSION));
        let name = name.context("an archive has another version")?.trim_end_matches('-');
        for file in ["LICENSE-APACHE", "LICENSE-MIT", "README.md"] {
            ensure!(
                shell.read_file(directory.join(file)).ok() == Some(shell.read_file(file)?),
                "{name} lacks {file}"
            );
        }
        patches += &format!("{name} = {{ path = {directory:?} }}\n");
    }
    shell.change_dir(&unpacked);
    shell.set_var("CARGO_TARGET_DIR", build_directory(check)?);
    shell.write_file(".cargo/config.toml", patches)?;

    let prefix = check.scratch.join("from-crates");
    for tool in check.tools {
        install(&shell, tool, &prefix, &["--offline", "--path", &format!("{tool}-{VERSION}")])?;
    }
    for (library, targets) in
        [("proftally-alloc", "--lib"), ("proftally-calls", "--lib"), ("proftally", "--examples")]
    {
        let manifest = format!("--manifest-path={library}-{VERSION}/Cargo.toml");
        cmd!(shell, "{cargo} build --quiet --offline --release {manifest} {targets}").run()?;
    }
    check.user.tries(&prefix, check.tools)
}

/// It starts with the dependencies of the workspace's release build, if there is one. Our own
/// crates must go, since Cargo would take them for those of the commit, however old they are.
fn build_directory(check: &Check<'_>) -> anyhow::Result<PathBuf> {
    let (shell, cargo) = (check.shell, workspace::cargo());
    let (release, directory) = (workspace::target().join("release"), check.scratch.join("build"));
    if release.exists() && !directory.exists() {
        shell.create_dir(&directory)?;
        cmd!(shell, "cp -a {release} {directory}").run()?;
        cmd!(shell, "{cargo} clean --release --workspace --target-dir={directory}").run()?;
    }
    Ok(directory)
}

fn install(shell: &Shell, tool: &str, prefix: &Path, source: &[&str]) -> anyhow::Result<()> {
    let cargo = workspace::cargo();
    let report = "--message-format=json-render-diagnostics";
    let install = cmd!(shell, "{cargo} install --quiet {report} --root={prefix} {source...}");
    eprintln!("$ {install}");
    let built = install.read()?;
    let is_built = |library: &str| built.contains(&format!("\"name\":\"proftally_{library}\""));
    for library in ["symbols", "preload"] {
        let is_needed = tool != "read-values";
        ensure!(is_built(library) == is_needed, "{tool} builds {library}: {}", is_built(library));
    }
    Ok(())
}
