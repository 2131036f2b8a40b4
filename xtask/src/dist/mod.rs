//! Installs the tools, and makes their Debian packages and their tarball.

mod check;
mod debian;
mod licences;
mod package;

use std::env;
use std::path::{Path, PathBuf};

use anyhow::Context;
use xshell::{Shell, cmd};

pub(crate) use check::{Options as CheckOptions, run as check};
use package::{Layout, Package};

use crate::workspace::{self, TOOLS};

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(clap::Args)]
pub(crate) struct Tools {
    /// Only these tools
    #[arg(value_name = "TOOL", value_parser = TOOLS, default_values = TOOLS)]
    names: Vec<String>,
}

#[derive(clap::Args)]
pub(crate) struct Install {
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
    for package in Package::build_all(shell, &options.tools.names)? {
        package.write(shell, &prefix, Layout::AsBuilt)?;
    }
    println!("Installed in {}.", prefix.display());
    Ok(())
}

pub(crate) fn run(shell: &Shell, tools: &Tools) -> anyhow::Result<()> {
    shell.set_var("SOURCE_DATE_EPOCH", source_date(shell)?);
    let maintainer = shell.path_exists("/usr/bin/dpkg-deb").then(|| debian::maintainer(shell));
    let maintainer = maintainer.transpose()?;
    let packages = Package::build_all(shell, &tools.names)?;
    let output = workspace::target().join("dist");
    shell.remove_path(&output)?;
    shell.create_dir(&output)?;
    tarball(shell, &packages, &output)?;
    match maintainer {
        Some(maintainer) => debian::build_all(shell, &packages, &maintainer, &output)?,
        None => eprintln!("No .deb was made: dpkg-deb is not installed."),
    }
    shell.read_dir(&output)?.iter().for_each(|file| println!("{}", file.display()));
    Ok(())
}

/// Seconds since 1970. Every time in the archives is this one.
fn source_date(shell: &Shell) -> anyhow::Result<String> {
    let date = env::var("SOURCE_DATE_EPOCH");
    let date = date.or_else(|_| cmd!(shell, "git log -1 --format=%ct").read());
    date.context("outside a Git checkout, set SOURCE_DATE_EPOCH")
}

fn tarball(shell: &Shell, packages: &[Package], output: &Path) -> anyhow::Result<()> {
    let name = format!("proftally-{VERSION}-{}-linux", env::consts::ARCH);
    let stage = shell.create_temp_dir()?;
    let stage = stage.path();
    for package in packages {
        package.write(shell, &stage.join(&name), Layout::Stripped)?;
    }
    let (archive, date) = (output.join(format!("{name}.tar")), shell.var("SOURCE_DATE_EPOCH")?);
    let same_bytes = ["--format=gnu", "--sort=name", "--owner=0", "--group=0", "--numeric-owner"];
    cmd!(shell, "tar -C {stage} {same_bytes...} --mtime=@{date} -cf {archive} {name}")
        .quiet()
        .run()?;
    Ok(cmd!(shell, "gzip --no-name {archive}").quiet().run()?)
}
