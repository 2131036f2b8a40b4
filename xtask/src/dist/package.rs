//! Builds the tools, and lists the files that belong to each.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use xshell::{Shell, cmd};

use super::compiler::Compiler;
use super::licences::Crates;

/// The package of the libraries that the tools load into a recorded program.
pub(super) const PRELOAD: &str = "proftally-preload";

/// A tool, or the preload libraries.
pub(super) struct Package {
    pub(super) name: String,
    pub(super) summary: String,
    pub(super) needs_preload: bool,
    files: Vec<(Kind, Vec<u8>)>,
    /// The `strip` that knows its architecture.
    strip: &'static str,
}

enum Kind {
    Program,
    Library(String),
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
    pub(super) fn build_all(
        shell: &Shell,
        compiler: &Compiler,
        tools: &[String],
    ) -> anyhow::Result<Vec<Self>> {
        let crates = Crates::read(shell, compiler.triple(shell)?)?;
        let mut packages = Vec::new();
        let mut libraries = BTreeMap::new();
        for (tool, built) in tools.iter().zip(compiler.build(shell, tools)?) {
            let files = tool_files(shell, compiler, &built.program)?;
            let mut package = Self::new(shell, compiler, &crates, tool, files)?;
            for library in &built.libraries {
                let bytes = shell.read_binary_file(library)?;
                // They are empty on a platform that has no recorders.
                if bytes.is_empty() {
                    continue;
                }
                package.needs_preload = true;
                let recorder = library.file_name().context("a library has a name")?.display();
                let name = format!("libproftally-{recorder}");
                let first = libraries.entry(name).or_insert_with(|| bytes.clone());
                ensure!(*first == bytes, "{tool} has another {recorder} than the other tools");
            }
            packages.push(package);
        }
        if !libraries.is_empty() {
            let files = libraries.into_iter().map(|(name, bytes)| (Kind::Library(name), bytes));
            packages.push(Self::new(shell, compiler, &crates, PRELOAD, files.collect())?);
        }
        Ok(packages)
    }

    fn new(
        shell: &Shell,
        compiler: &Compiler,
        crates: &Crates,
        name: &str,
        mut files: Vec<(Kind, Vec<u8>)>,
    ) -> anyhow::Result<Self> {
        for licence in ["LICENSE-APACHE", "LICENSE-MIT"] {
            files.push((Kind::OwnLicence(licence), shell.read_binary_file(licence)?));
        }
        let linked = crates.linked_into(shell, name)?;
        let others = linked.licences(shell, &compiler.rustc())?.into_iter();
        files.extend(others.map(|(name, text)| (Kind::OtherLicences(name), text)));
        Ok(Self {
            name: name.into(),
            summary: linked.description().into(),
            needs_preload: false,
            files,
            strip: compiler.strip(),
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
            let (strip, binaries) = (self.strip, &binaries);
            cmd!(shell, "{strip} --remove-section=.comment {binaries...}").quiet().run()?;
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

fn tool_files(
    shell: &Shell,
    compiler: &Compiler,
    program: &Path,
) -> anyhow::Result<Vec<(Kind, Vec<u8>)>> {
    let print = |arguments: &[&str]| compiler.command(shell, program).args(arguments).output();
    let mut files = vec![(Kind::Program, shell.read_binary_file(program)?)];
    files.push((Kind::Manual, print(&["--man"])?.stdout));
    for name in ["bash", "fish", "zsh"] {
        files.push((Kind::Completions(name), print(&["--completions", name])?.stdout));
    }
    Ok(files)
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
