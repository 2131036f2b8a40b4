//! Downloads any Debian suite's packages from this machine's mirror, and installs nothing.

use std::path::{Path, PathBuf};

use anyhow::Context;
use xshell::{Shell, TempDir, cmd};

use crate::portable::Architecture;

/// apt, with its lists and downloads in a temporary directory.
pub(super) struct Apt<'a> {
    shell: &'a Shell,
    state: TempDir,
}

impl<'a> Apt<'a> {
    pub(super) fn new(
        shell: &'a Shell,
        suite: &str,
        architecture: Architecture,
    ) -> anyhow::Result<Self> {
        let state = shell.create_temp_dir()?;
        let _directory = shell.push_dir(state.path());
        shell.create_dir("lists/partial")?;
        shell.create_dir("archives/partial")?;
        shell.write_file("sources.list", format!("deb {} {suite} main\n", mirror(shell)?))?;
        let (directory, architecture) = (state.path().display(), architecture.debian_name());
        let configuration = format!(
            r#"#clear APT::Architectures;
            #clear APT::Update;
            #clear Acquire::IndexTargets::deb::DEP-11;
            APT {{ Architecture "{architecture}"; Install-Recommends false; Sandbox::User root; }};
            Acquire {{ Languages none; Retries 3; GzipIndexes false; }};
            Debug::NoLocking true;
            Dir::Cache "{directory}";
            Dir::Cache::pkgcache "pkgcache.bin";
            Dir::State {{ Lists "{directory}/lists"; status /dev/null; }};
            Dir::Etc {{ SourceList "{directory}/sources.list"; SourceParts /dev/null; }};
            "#
        );
        shell.write_file("apt.conf", configuration)?;
        cmd!(shell, "apt-get -c apt.conf -qq --error-on=any update").quiet().run()?;
        Ok(Self { shell, state })
    }

    /// The names of a package and of all that it depends on.
    pub(super) fn dependencies(&self, package: &str) -> anyhow::Result<Vec<String>> {
        let _directory = self.shell.push_dir(self.state.path());
        let tree =
            cmd!(self.shell, "apt-cache -c apt.conf depends --recurse --important {package}")
                .read()?;
        Ok(tree.lines().filter(|line| !line.starts_with(' ')).map(str::to_owned).collect())
    }

    pub(super) fn download(&self, packages: &[String]) -> anyhow::Result<Vec<PathBuf>> {
        let _directory = self.shell.push_dir(self.state.path().join("archives"));
        cmd!(self.shell, "apt-get -c ../apt.conf -qq download {packages...}").quiet().run()?;
        self.downloaded()
    }

    pub(super) fn download_with_dependencies(
        &self,
        packages: &[&str],
    ) -> anyhow::Result<Vec<PathBuf>> {
        let _directory = self.shell.push_dir(self.state.path());
        cmd!(self.shell, "apt-get -c apt.conf -qq --download-only install {packages...}").read()?;
        self.downloaded()
    }

    fn downloaded(&self) -> anyhow::Result<Vec<PathBuf>> {
        let mut files = self.shell.read_dir(self.state.path().join("archives"))?;
        files.retain(|file| file.extension() == Some("deb".as_ref()));
        Ok(files)
    }
}

/// Unpacks packages into `root`, in which `/bin` and the like lead into `/usr`.
pub(super) fn unpack(shell: &Shell, packages: &[PathBuf], root: &Path) -> anyhow::Result<()> {
    for name in ["bin", "sbin", "lib", "lib64"] {
        shell.create_dir(root.join("usr").join(name))?;
        std::os::unix::fs::symlink(format!("usr/{name}"), root.join(name))?;
    }
    let script = r#"dpkg-deb --fsys-tarfile "$0" | tar -x --keep-directory-symlink -C "$1""#;
    for package in packages {
        cmd!(shell, "bash -o pipefail -c {script} {package} {root}").quiet().run()?;
    }
    Ok(())
}

fn mirror(shell: &Shell) -> anyhow::Result<String> {
    let (format, label) = ("$(REPO_URI)", "Label: Debian");
    let mirrors = cmd!(shell, "apt-get indextargets --format {format} {label}").read()?;
    let mirror = mirrors.lines().next().map(str::to_owned);
    mirror.context("apt knows no Debian mirror: guests need Debian, after `apt-get update`")
}
