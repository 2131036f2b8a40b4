//! Where things are.

use std::env;
use std::path::{Path, PathBuf};

use xshell::{Cmd, Shell};

pub(crate) const TOOLS: [&str; 5] =
    ["hitprof", "alloc-sizes", "contention", "read-values", "pprof-write"];

/// Cargo's own path, which it tells the programs that it runs.
pub(crate) fn cargo() -> String {
    env::var("CARGO").unwrap_or_else(|_| "cargo".to_owned())
}

/// Cargo, without the variables that it sets for the programs that it runs. `ring` is built anew
/// whenever those change, so this shares its builds with a Cargo that is started by hand.
pub(crate) fn plain_cargo(shell: &Shell) -> Cmd<'_> {
    let names = env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    names
        .filter(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
        .fold(shell.cmd(cargo()), Cmd::env_remove)
}

pub(crate) fn root() -> PathBuf {
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    xtask.parent().expect("xtask lies in the workspace").to_owned()
}

pub(crate) fn target() -> PathBuf {
    root().join(env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}

/// A shell at the workspace's root, in which no peer asks the network for symbols.
pub(crate) fn shell() -> anyhow::Result<Shell> {
    let shell = Shell::new()?;
    shell.change_dir(root());
    shell.set_var("DEBUGINFOD_URLS", "");
    Ok(shell)
}
