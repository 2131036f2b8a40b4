//! Builds the tools, and lists the files that belong to each.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::Context;
use proftally_preload::Library;
use xshell::{Shell, cmd};

use super::licences::Crates;
use crate::workspace;

/// The package of the libraries that the tools load into a recorded program.
pub(super) const PRELOAD: &str = "proftally-preload";

/// A tool, or the preload libraries.
pub(super) struct Package {
    pub(super) name: String,
    pub(super) summary: String,
    pub(super) needs_preload: bool,
    files: Vec<(Kind, Vec<u8>)>,
}

enum Kind {
    Program,
    Library(&'static str),
    Manual,
    Completions(&'static str),
    OwnLicence(&'static str),
    OtherLicences(&'static str),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Layout {
    /// A distribution strips and compresses by its own rules.
    AsBuilt,
    Stripped,
    Debian,
}

impl Package {
    pub(super) fn build_all(shell: &Shell, tools: &[String]) -> anyhow::Result<Vec<Self>> {
        let crates = Crates::read(shell)?;
        let mut packages = Vec::new();
        for tool in tools {
            packages.push(Self::new(shell, &crates, tool, tool_files(shell, tool)?)?);
        }
        let libraries = Library::ALL.iter().filter(|library| !library.bytes.is_empty());
        let libraries: Vec<_> =
            libraries.map(|it| (Kind::Library(it.file_name), it.bytes.to_vec())).collect();
        if libraries.is_empty() {
            packages.iter_mut().for_each(|package| package.needs_preload = false);
        } else if packages.iter().any(|package| package.needs_preload) {
            packages.push(Self::new(shell, &crates, PRELOAD, libraries)?);
        }
        Ok(packages)
    }

    fn new(
        shell: &Shell,
        crates: &Crates,
        name: &str,
        mut files: Vec<(Kind, Vec<u8>)>,
    ) -> anyhow::Result<Self> {
        for licence in ["LICENSE-APACHE", "LICENSE-MIT"] {
            files.push((Kind::OwnLicence(licence), shell.read_binary_file(licence)?));
        }
        let linked = crates.linked_into(shell, name)?;
        let others = linked.licences(shell)?.into_iter();
        files.extend(others.map(|(name, text)| (Kind::OtherLicences(name), text)));
        Ok(Self {
            name: name.into(),
            summary: linked.description().into(),
            needs_preload: name != PRELOAD && linked.contains(PRELOAD),
            files,
        })
    }

    /// Writes its files below `prefix`, and returns the paths of the programs and libraries.
    pub(super) fn write(
        &self,
        shell: &Shell,
        prefix: &Path,
        layout: Layout,
    ) -> anyhow::Result<Vec<PathBuf>> {
        let mut binaries = Vec::new();
        for (kind, bytes) in &self.files {
            let Some(path) = kind.path(&self.name, layout) else { continue };
            let path = prefix.join(path);
            write_file(
                shell,
                &path,
                bytes,
                if matches!(kind, Kind::Program) { "755" } else { "644" },
            )?;
            match kind {
                Kind::Program | Kind::Library(_) => binaries.push(path),
                Kind::Manual | Kind::OtherLicences(_) if layout == Layout::Debian => {
                    compress(shell, &path)?;
                }
                _ => {}
            }
        }
        if layout != Layout::AsBuilt {
            let binaries = &binaries;
            cmd!(shell, "strip --remove-section=.comment {binaries...}").quiet().run()?;
        }
        Ok(binaries)
    }
}

impl Kind {
    fn path(&self, name: &str, layout: Layout) -> Option<String> {
        let is_debian = layout == Layout::Debian;
        Some(match self {
            Self::Program => format!("bin/{name}"),
            Self::Library(file) => format!("lib/proftally/{file}"),
            Self::Manual => format!("share/man/man1/{name}.1"),
            Self::Completions("bash") => format!("share/bash-completion/completions/{name}"),
            Self::Completions("fish") => format!("share/fish/vendor_completions.d/{name}.fish"),
            Self::Completions(_) if is_debian => format!("share/zsh/vendor-completions/_{name}"),
            Self::Completions(_) => format!("share/zsh/site-functions/_{name}"),
            // Debian has them in `copyright`.
            Self::OwnLicence(_) if is_debian => return None,
            Self::OwnLicence(file) | Self::OtherLicences(file) => {
                format!("share/doc/{name}/{file}")
            }
        })
    }
}

/// Each tool is built alone, so that it has the features and the crates that it asks for.
fn tool_files(shell: &Shell, tool: &str) -> anyhow::Result<Vec<(Kind, Vec<u8>)>> {
    // These flags would have other release builds start over each time.
    let (cargo, target) = (workspace::cargo(), workspace::target().join("packaging"));
    cmd!(shell, "{cargo} build --release --locked --package={tool} --target-dir={target}")
        .env("CARGO_ENCODED_RUSTFLAGS", flags_without_paths(shell)?)
        .quiet()
        .run()?;
    let program = target.join("release").join(tool);
    let print = |arguments: &[&str]| cmd!(shell, "{program} {arguments...}").output();
    let mut files = vec![(Kind::Program, shell.read_binary_file(&program)?)];
    files.push((Kind::Manual, print(&["--man"])?.stdout));
    for name in ["bash", "fish", "zsh"] {
        files.push((Kind::Completions(name), print(&["--completions", name])?.stdout));
    }
    Ok(files)
}

/// `RUSTFLAGS`, and what keeps this machine's directories out of the panic messages.
fn flags_without_paths(shell: &Shell) -> anyhow::Result<String> {
    let given = shell.var("RUSTFLAGS").unwrap_or_default();
    let mut flags: Vec<String> = given.split_whitespace().map(str::to_owned).collect();
    let cargo_home = env::var_os("CARGO_HOME").map(PathBuf::from);
    let cargo_home = cargo_home.or_else(|| Some(env::home_dir()?.join(".cargo")));
    let cargo_home = cargo_home.context("neither CARGO_HOME nor HOME is set")?;
    let places = [(workspace::root(), "."), (workspace::target(), "target"), (cargo_home, "cargo")];
    flags.extend(places.map(|(from, to)| format!("--remap-path-prefix={}={to}", from.display())));
    Ok(flags.join("\x1f"))
}

/// `install` ignores the umask, also for directories, and replaces a program that is running.
pub(super) fn write_file(
    shell: &Shell,
    path: &Path,
    bytes: &[u8],
    mode: &str,
) -> xshell::Result<()> {
    cmd!(shell, "install -D -m {mode} /dev/stdin {path}").stdin(bytes).quiet().run()
}

pub(super) fn compress(shell: &Shell, path: &Path) -> xshell::Result<()> {
    cmd!(shell, "gzip --best --no-name {path}").quiet().run()
}
