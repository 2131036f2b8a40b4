//! Keeps downloads outside the checkout, where all checkouts share them.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::Context;
use rustix::fs::{FlockOperation, flock};

/// The directory `name`, which `fill` fills unless an earlier run did so from the same `recipe`.
pub(crate) fn entry(
    name: &str,
    recipe: &str,
    fill: impl FnOnce(&Path) -> anyhow::Result<()>,
) -> anyhow::Result<PathBuf> {
    let cache = directory()?;
    fs::create_dir_all(&cache)?;
    let lock = File::create(cache.join(format!("{name}.lock")))?;
    flock(&lock, FlockOperation::LockExclusive)?;

    let (entry, stamp) = (cache.join(name), cache.join(format!("{name}.recipe")));
    if entry.exists() && fs::read_to_string(&stamp).is_ok_and(|made_from| made_from == recipe) {
        return Ok(entry);
    }
    eprintln!("fetching {}", entry.display());
    fs::write(&stamp, "unfinished")?;
    if entry.exists() {
        fs::remove_dir_all(&entry)?;
    }
    fill(&entry).with_context(|| format!("cannot fetch {name}"))?;
    fs::write(&stamp, recipe)?;
    Ok(entry)
}

fn directory() -> anyhow::Result<PathBuf> {
    let base = env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    let base = base.or_else(|| Some(env::home_dir()?.join(".cache")));
    Ok(base.context("neither XDG_CACHE_HOME nor HOME is set")?.join("proftally-xtask"))
}
