//! The alias file: `ADDRESS NAME` on each line.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail};
use proftally_profile::{LabelValue, Profile};

const SEPARATORS: [char; 4] = [' ', '\t', ';', ','];

pub(crate) struct Aliases {
    file: PathBuf,
    names: Names,
}

/// Each name and its line, by its key in lower case.
type Names = BTreeMap<String, (Arc<str>, usize)>;

impl Aliases {
    pub(crate) fn read(file: &Path) -> anyhow::Result<Self> {
        let read = || parse(&encoding_rs::UTF_8.decode(&fs::read(file)?).0);
        Ok(Self {
            file: file.to_owned(),
            names: read().with_context(|| file.display().to_string())?,
        })
    }

    /// Renames objects by address or name, and threads by id or name. Returns a warning if the
    /// file or some of its lines named nothing.
    pub(crate) fn apply(&self, profile: &mut Profile) -> Option<String> {
        let mut unused: BTreeSet<usize> = self.names.values().map(|&(_, line)| line).collect();
        let mut exactly = |key: &str| {
            let (name, line) = self.names.get(key)?;
            unused.remove(line);
            Some(Arc::clone(name))
        };
        // An address may be written without its `0x`, but a thread's id never with one.
        let mut object_alias = |key: &str| {
            let key = normalize(key);
            let other = key.strip_prefix("0x").map_or_else(|| format!("0x{key}"), Into::into);
            exactly(&key).or_else(|| exactly(&other))
        };
        *profile = profile.with_label_texts("object", |labels| {
            for wanted in ["address", "object"] {
                if let Some((_, LabelValue::Text(text))) =
                    labels.iter().find(|(key, _)| &**key == wanted)
                    && let Some(name) = object_alias(text)
                {
                    return Some(name);
                }
            }
            None
        });
        let mut alias = |key: &str| exactly(&normalize(key));
        *profile = profile.with_thread_names(|it| {
            it.tid.and_then(|tid| alias(&tid.to_string())).or_else(|| alias(it.name.as_deref()?))
        });
        let (file, count) = (self.file.display(), unused.len());
        if self.names.is_empty() {
            return Some(format!("{file}: no line has both an address and a name"));
        }
        let first = unused.first()?;
        Some(format!(
            "{file}: lines that name nothing in the capture: {count}, the first on line {first}"
        ))
    }
}

fn parse(text: &str) -> anyhow::Result<Names> {
    let text = text.replace("\r\n", "\n");
    let mut names = Names::new();
    let mut header: Option<Header> = None;
    for (line, number) in text.split(['\n', '\r']).zip(1..) {
        let content = line.trim().trim_matches(SEPARATORS);
        if content.is_empty() || content.starts_with('#') {
            continue;
        }
        if let Some(found) = Header::parse(line) {
            header = Some(found);
            continue;
        }
        let (key, name) = match header.as_ref().map_or_else(|| split(content), |it| it.select(line))
        {
            Some(pair) => pair,
            // A title.
            None if names.is_empty() && header.is_none() && !is_address(content) => continue,
            None => bail!("line {number}: {content} has no name after it"),
        };
        let (known, first) = names.entry(normalize(&key)).or_insert((name.as_str().into(), number));
        if **known != name {
            bail!("line {number}: {key} is named {name} here, but {known} on line {first}");
        }
    }
    Ok(names)
}

/// The first word, and all the rest.
fn split(line: &str) -> Option<(String, String)> {
    let unquote = |text: &'_ str| text.trim_matches(SEPARATORS).trim_matches('"').to_owned();
    line.split_once(SEPARATORS).map(|(key, name)| (unquote(key), unquote(name)))
}

/// The first row of a table that a spreadsheet saved.
struct Header {
    delimiter: u8,
    address: usize,
    name: usize,
}

impl Header {
    fn parse(line: &str) -> Option<Self> {
        b",;\t".iter().find_map(|&delimiter| {
            let cells = cells(&line.to_lowercase(), delimiter);
            let column = |title: &str| cells.iter().position(|cell| cell == title);
            Some(Self { delimiter, address: column("address")?, name: column("name")? })
        })
    }

    fn select(&self, line: &str) -> Option<(String, String)> {
        let cells = cells(line, self.delimiter);
        let cell = |column: usize| cells.get(column).filter(|it| !it.is_empty()).cloned();
        cell(self.address).zip(cell(self.name))
    }
}

fn cells(line: &str, delimiter: u8) -> Vec<String> {
    let mut builder = csv::ReaderBuilder::new();
    builder.has_headers(false).delimiter(delimiter).trim(csv::Trim::All);
    builder.from_reader(line.as_bytes()).deserialize().flatten().next().unwrap_or_default()
}

fn is_address(key: &str) -> bool {
    key.starts_with(|c: char| c.is_ascii_digit())
}

/// `0x00AB` is `0xab`, and `00AB` is `ab`.
fn normalize(key: &str) -> String {
    let key = key.to_lowercase();
    let (prefix, digits) = key.split_at(if key.starts_with("0x") { 2 } else { 0 });
    u64::from_str_radix(digits, 16).map_or(key.clone(), |address| format!("{prefix}{address:x}"))
}
