//! The alias file: `ADDRESS NAME` on each line.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail};
use proftally_profile::Profile;

const SEPARATORS: [char; 4] = [' ', '\t', ';', ','];

pub(crate) struct Aliases {
    file: PathBuf,
    /// Each name and its line, by normalized address.
    names: BTreeMap<String, (Arc<str>, usize)>,
}

impl Aliases {
    pub(crate) fn read(file: &Path) -> anyhow::Result<Self> {
        let read = || parse(&encoding_rs::UTF_8.decode(&fs::read(file)?).0);
        Ok(Self {
            file: file.to_owned(),
            names: read().with_context(|| file.display().to_string())?,
        })
    }

    /// Renames objects by address or name, and threads by id or name. Returns a warning if some
    /// lines named nothing.
    pub(crate) fn apply(&self, profile: &mut Profile) -> Option<String> {
        let mut unused: BTreeSet<usize> = self.names.values().map(|&(_, line)| line).collect();
        let mut alias = |key: &str| {
            let (name, line) = self.names.get(&normalize(key))?;
            unused.remove(line);
            Some(Arc::clone(name))
        };
        profile.rename_objects(&mut alias);
        profile.rename_threads(|it| {
            it.tid.and_then(|tid| alias(&tid.to_string())).or_else(|| alias(it.name.as_deref()?))
        });
        let (file, count) = (self.file.display(), unused.len());
        let first = unused.first()?;
        Some(format!(
            "{file}: lines that name nothing in the capture: {count}, the first on line {first}"
        ))
    }
}

fn parse(text: &str) -> anyhow::Result<BTreeMap<String, (Arc<str>, usize)>> {
    let unquote = |text: &'_ str| text.trim_matches(SEPARATORS).trim_matches('"').to_owned();
    let mut names: BTreeMap<String, (Arc<str>, usize)> = BTreeMap::new();
    for (line, number) in text.lines().map(|line| line.trim().trim_matches(SEPARATORS)).zip(1..) {
        let (key, name) = match line.split_once(SEPARATORS) {
            _ if line.is_empty() || line.starts_with('#') => continue,
            Some((key, name)) => (unquote(key), unquote(name)),
            // A title, unless it looks like an address.
            None if names.is_empty() && !is_address(line) => continue,
            None => bail!("line {number}: {line} has no name after it"),
        };
        // A header.
        if ["name", "alias"].contains(&&*name.to_lowercase()) && !is_address(&key) {
            continue;
        }
        let (known, first) = names.entry(normalize(&key)).or_insert((name.as_str().into(), number));
        if **known != name {
            bail!("line {number}: {key} is named {name} here, but {known} on line {first}");
        }
    }
    Ok(names)
}

fn is_address(key: &str) -> bool {
    key.starts_with(|c: char| c.is_ascii_digit())
}

/// `0x00AB` and `ab` are one address.
fn normalize(key: &str) -> String {
    let key = key.to_lowercase();
    let address = u64::from_str_radix(key.strip_prefix("0x").unwrap_or(&key), 16);
    address.map_or(key, |address| format!("{address:x}"))
}
