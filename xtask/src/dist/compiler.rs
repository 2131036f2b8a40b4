//! Makes release builds, with this machine's compilers or with the portable toolchain.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde_json::Value;
use xshell::{Cmd, Shell, cmd};

use super::package::PRELOAD;
use crate::portable::{Architecture, GLIBC, Toolchain};
use crate::workspace;

/// With the others' features, this tool would carry the preload libraries and the naming of code.
const BUILT_ALONE: &str = "read-values";

pub(super) struct Compiler {
    portable: Option<Toolchain>,
}

/// One tool's files.
#[derive(Clone)]
pub(super) struct Built {
    pub(super) program: PathBuf,
    /// The preload libraries that the program carries.
    pub(super) libraries: Vec<PathBuf>,
}

impl Compiler {
    /// Without an architecture, it is this machine's own.
    pub(super) fn new(shell: &Shell, architecture: Option<Architecture>) -> anyhow::Result<Self> {
        let portable = architecture.map(|architecture| Toolchain::fetch(shell, architecture));
        Ok(Self { portable: portable.transpose()? })
    }

    pub(super) fn architecture(&self) -> &'static str {
        self.portable.as_ref().map_or(env::consts::ARCH, |toolchain| toolchain.architecture.name())
    }

    pub(super) fn triple(&self, shell: &Shell) -> anyhow::Result<String> {
        match &self.portable {
            Some(toolchain) => Ok(toolchain.triple()),
            None => Ok(cmd!(shell, "rustc --print=host-tuple").read()?),
        }
    }

    pub(super) fn rustc(&self) -> PathBuf {
        self.portable.as_ref().map_or("rustc".into(), Toolchain::rustc)
    }

    pub(super) fn strip(&self) -> &'static str {
        if self.portable.is_some() { "llvm-strip" } else { "strip" }
    }

    /// Builds the tools, and returns their files in the same order.
    ///
    /// Those that name code are built together, or a feature that only one of them has would build
    /// the shared crates twice. The linker leaves out what a tool does not call.
    pub(super) fn build(&self, shell: &Shell, tools: &[String]) -> anyhow::Result<Vec<Built>> {
        let (alone, together): (Vec<_>, Vec<_>) = tools.iter().partition(|it| *it == BUILT_ALONE);
        let mut built = BTreeMap::new();
        for group in [together, alone].iter().filter(|group| !group.is_empty()) {
            built.extend(self.build_together(shell, group)?);
        }
        let files_of = |tool: &String| {
            built.get(tool).cloned().with_context(|| format!("Cargo did not build {tool}"))
        };
        tools.iter().map(files_of).collect()
    }

    fn build_together(
        &self,
        shell: &Shell,
        tools: &[&String],
    ) -> anyhow::Result<BTreeMap<String, Built>> {
        let cargo = match &self.portable {
            Some(toolchain) => toolchain.cargo(shell, "build"),
            None => shell.cmd(workspace::cargo()).arg("build"),
        };
        // These flags would have other release builds start over each time.
        let messages = cargo
            .args(tools.iter().map(|tool| format!("--package={tool}")))
            .args(["--release", "--locked", "--target-dir"])
            .arg(workspace::target().join("packaging"))
            .arg("--message-format=json-render-diagnostics")
            .env("CARGO_ENCODED_RUSTFLAGS", flags_without_paths(shell)?)
            .read()?;

        let (mut programs, mut libraries) = (BTreeMap::new(), Vec::new());
        for line in messages.lines() {
            let message: Value = serde_json::from_str(line)?;
            if let Some(path) = message["executable"].as_str()
                && let Some(tool) = message["target"]["name"].as_str()
            {
                programs.insert(tool.to_owned(), PathBuf::from(path));
            }
            let package = message["package_id"].as_str().unwrap_or_default();
            if let Some(directory) = message["out_dir"].as_str()
                && package.contains(&format!("#{PRELOAD}@"))
            {
                libraries = shell.read_dir(directory)?;
                libraries.retain(|file| file.extension() == Some("so".as_ref()));
            }
        }
        if self.portable.is_some() {
            for binary in libraries.iter().chain(programs.values()) {
                check_glibc(shell, binary)?;
            }
        }
        let with_libraries =
            |(tool, program)| (tool, Built { program, libraries: libraries.clone() });
        Ok(programs.into_iter().map(with_libraries).collect())
    }

    /// A command that runs a program which this compiler built.
    pub(super) fn command<'a>(&self, shell: &'a Shell, program: &Path) -> Cmd<'a> {
        match &self.portable {
            Some(toolchain) if !toolchain.architecture.is_this_machines() => {
                toolchain.emulate(shell, program)
            }
            _ => shell.cmd(program),
        }
    }
}

/// Fails if `binary` asks for a version of a symbol that the oldest glibc lacks.
fn check_glibc(shell: &Shell, binary: &Path) -> anyhow::Result<()> {
    let numbers = |version: &str| -> Option<Vec<u32>> {
        version.split('.').map(|number| number.parse().ok()).collect()
    };
    let versions = cmd!(shell, "llvm-readelf --version-info {binary}").read()?;
    // The versions that a library defines come first, and are not asked of glibc.
    let (_, needs) = versions.split_once("Version needs").context("it needs no glibc")?;
    for needed in needs.split_whitespace().filter_map(|word| word.strip_prefix("GLIBC_")) {
        let is_old = numbers(needed).is_some() && numbers(needed) <= numbers(GLIBC);
        ensure!(is_old, "{} needs GLIBC_{needed}", binary.display());
    }
    Ok(())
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
