//! Installs the last commit in every way that the manual offers, and uses what was installed.

mod cargo;
mod packages;
mod user;

use std::path::Path;
use std::time::Instant;

use xshell::{Shell, cmd};

use super::Tools;
use user::User;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub(crate) enum Way {
    /// `cargo install --git`, with the system's zstd
    Git,
    /// `cargo install` from the output of `cargo package`
    Crates,
    /// The .debs, the tarball and `cargo xtask install`, built offline from vendored crates
    Packages,
    /// As `packages`, and a second build in another directory gives the same bytes
    Reproduce,
}

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The ways to check
    #[arg(long, value_delimiter = ',', default_value = "git,crates,reproduce")]
    ways: Vec<Way>,
    #[command(flatten)]
    tools: Tools,
}

/// What every way is checked with.
struct Check<'a> {
    shell: &'a Shell,
    tools: &'a [String],
    /// A directory outside the checkout.
    scratch: &'a Path,
    user: User<'a>,
}

pub(crate) fn run(shell: &Shell, options: &Options) -> anyhow::Result<()> {
    let scratch = shell.create_temp_dir()?;
    let scratch = scratch.path();
    let check =
        Check { shell, tools: &options.tools.names, scratch, user: User::new(shell, scratch)? };
    for way in &options.ways {
        let start = Instant::now();
        match way {
            Way::Git => cargo::from_git(&check)?,
            Way::Crates => cargo::from_crates(&check)?,
            Way::Packages => _ = packages::build_and_use(&check)?,
            Way::Reproduce => packages::reproduce(&check)?,
        }
        println!("ok: {way:?}, in {} s", start.elapsed().as_secs());
    }
    Ok(())
}

impl Check<'_> {
    /// A shell in a fresh clone.
    fn clone_as(&self, name: &str) -> anyhow::Result<Shell> {
        let clone = self.scratch.join(name);
        self.shell.remove_path(&clone)?;
        cmd!(self.shell, "git -c advice.detachedHead=false clone --quiet . {clone}").run()?;
        let shell = self.shell.clone();
        shell.change_dir(clone);
        Ok(shell)
    }
}
