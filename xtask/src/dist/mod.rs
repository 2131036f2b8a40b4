//! Installs the tools, and makes their Debian packages and their tarball.

mod check;
mod compiler;
mod debian;
mod licences;
mod package;

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use xshell::{Shell, cmd};

pub(crate) use check::{Options as CheckOptions, run as check};
use compiler::Compiler;
use package::{Layout, Package};

use crate::portable::Architecture;
use crate::workspace::{self, TOOLS};

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(clap::Args)]
pub(crate) struct Tools {
    /// Only these tools
    #[arg(value_name = "TOOL", value_parser = TOOLS, default_values = TOOLS)]
    names: Vec<String>,
}

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The architecture to build for, with glibc 2.28
    #[arg(long, default_value = "x86_64")]
    arch: Architecture,
    /// Build with this machine's compilers, for its architecture and its glibc
    #[arg(long, conflicts_with = "arch")]
    native: bool,
    #[command(flatten)]
    tools: Tools,
}

#[derive(clap::Args)]
pub(crate) struct Install {
    /// Build as `dist` does, in place of using this machine's compilers
    #[arg(long)]
    arch: Option<Architecture>,
    /// Where the files will be when they are used
    #[arg(long, value_name = "DIR", default_value = "/usr/local")]
    prefix: PathBuf,
    /// Write them below this directory, as if it were the root
    #[arg(long, value_name = "DIR", default_value = "/")]
    destdir: PathBuf,
    #[command(flatten)]
    tools: Tools,
}

pub(crate) fn install(shell: &Shell, options: &Install) -> anyhow::Result<()> {
    let prefix = options.prefix.strip_prefix("/").ok().context("--prefix must be absolute")?;
    let prefix = std::path::absolute(&options.destdir)?.join(prefix);
    let compiler = Compiler::new(shell, options.arch)?;
    for package in Package::build_all(shell, &compiler, &options.tools.names)? {
        package.write(shell, &prefix, Layout::AsBuilt)?;
    }
    println!("Installed in {}.", prefix.display());
    Ok(())
}

pub(crate) fn run(shell: &Shell, options: &Options) -> anyhow::Result<()> {
    shell.set_var("SOURCE_DATE_EPOCH", source_date(shell)?);
    let compiler = Compiler::new(shell, (!options.native).then_some(options.arch))
        .context("the portable toolchain needs micromamba on x86-64; `--native` needs neither")?;
    let is_foreign = compiler.architecture() != env::consts::ARCH;
    let makes_debs = !is_foreign && shell.path_exists("/usr/bin/dpkg-deb");
    let maintainer = makes_debs.then(|| debian::maintainer(shell)).transpose()?;
    let packages = Package::build_all(shell, &compiler, &options.tools.names)?;

    let output = shell.create_dir(directory())?;
    tarball(shell, &packages, compiler.architecture())?;
    if let Some(maintainer) = maintainer {
        // `apt install *.deb` must not find those of an earlier run.
        cmd!(shell, "find {output} -name '*.deb' -delete").quiet().run()?;
        debian::build_all(shell, &packages, &maintainer, &output)?;
    } else if !is_foreign {
        eprintln!("No .deb was made: dpkg-deb is not installed.");
    }
    for file in shell.read_dir(&output)? {
        println!("{}", file.display());
    }
    Ok(())
}

fn directory() -> PathBuf {
    workspace::target().join("dist")
}

fn tarball_name(architecture: &str) -> String {
    format!("proftally-{VERSION}-{architecture}-linux")
}

/// Unpacks the tarball that `dist` made into `prefix`.
pub(crate) fn unpack(shell: &Shell, architecture: &str, prefix: &Path) -> anyhow::Result<()> {
    let archive = directory().join(tarball_name(architecture) + ".tar.gz");
    ensure!(archive.exists(), "first run `cargo xtask dist --arch {architecture}`");
    shell.remove_path(prefix)?;
    shell.create_dir(prefix)?;
    Ok(cmd!(shell, "tar -C {prefix} --strip-components=1 -xzf {archive}").quiet().run()?)
}

/// Seconds since 1970. Every time in the archives is this one.
fn source_date(shell: &Shell) -> anyhow::Result<String> {
    let date = env::var("SOURCE_DATE_EPOCH");
    let date = date.or_else(|_| cmd!(shell, "git log -1 --format=%ct").read());
    date.context("outside a Git checkout, set SOURCE_DATE_EPOCH")
}

fn tarball(shell: &Shell, packages: &[Package], architecture: &str) -> anyhow::Result<()> {
    let name = tarball_name(architecture);
    let stage = shell.create_temp_dir()?;
    let stage = stage.path();
    for package in packages {
        package.write(shell, &stage.join(&name), Layout::Stripped)?;
    }
    let (archive, date) =
        (directory().join(format!("{name}.tar")), shell.var("SOURCE_DATE_EPOCH")?);
    let same_bytes = ["--format=gnu", "--sort=name", "--owner=0", "--group=0", "--numeric-owner"];
    cmd!(shell, "tar -C {stage} {same_bytes...} --mtime=@{date} -cf {archive} {name}")
        .quiet()
        .run()?;
    Ok(cmd!(shell, "gzip --force --no-name {archive}").quiet().run()?)
}
