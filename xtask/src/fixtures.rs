//! Builds the programs in `tests/fixtures`, whose behaviour is known by construction.
//!
//! Each directory there has a `build.sh`, which runs in `target/fixtures/DIRECTORY` with the
//! source directory in `$SRC`. A variant whose compiler or library is missing is left out.
//!
//! A directory that also has a `portable.sh` is built by that script for the guests with another
//! architecture or an older glibc. There `cc` is the compiler for that guest.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Context;
use xshell::{Shell, cmd};

use crate::portable::{self, Toolchain};
use crate::workspace;

/// Returns the directory that holds them.
pub(crate) fn build(shell: &Shell) -> anyhow::Result<PathBuf> {
    let directory = workspace::target().join("fixtures");
    run_scripts(shell, "build.sh", &directory)?;
    Ok(directory)
}

pub(crate) fn build_portable(shell: &Shell, toolchain: &Toolchain) -> anyhow::Result<PathBuf> {
    let directory = portable::target().join("fixtures").join(toolchain.architecture.name());
    run_scripts(&toolchain.c_shell(shell)?, "portable.sh", &directory)?;
    Ok(directory)
}

fn run_scripts(shell: &Shell, script: &str, directory: &Path) -> anyhow::Result<()> {
    for source in shell.read_dir("tests/fixtures")? {
        let script = source.join(script);
        let name = source.file_name().context("a fixture directory has a name")?;
        let output = directory.join(name);
        let stamp = output.join(".built");
        if !script.exists() || stamp.exists() && last_change(&stamp)? >= last_change(&source)? {
            continue;
        }
        eprintln!("building the fixtures in {}", source.display());
        shell.remove_path(&output)?;
        let _directory = shell.push_dir(shell.create_dir(&output)?);
        cmd!(shell, "sh -eu {script}").env("SRC", &source).quiet().run()?;
        shell.write_file(&stamp, "")?;
    }
    Ok(())
}

fn last_change(path: &Path) -> anyhow::Result<SystemTime> {
    let mut latest = fs::metadata(path)?.modified()?;
    if path.is_dir() {
        for entry in fs::read_dir(path)? {
            latest = latest.max(last_change(&entry?.path())?);
        }
    }
    Ok(latest)
}
