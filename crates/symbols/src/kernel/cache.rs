//! Keeps the running kernel's function names on disk, since `/proc/kallsyms` takes 50 ms to read.
//!
//! A line is `OFFSET NAME`, in ascending order, and the name is empty for what is no function.
//! Offsets count from the start of the kernel's code, so they hold for every boot of one build and
//! do not tell where it was loaded. Modules come and go, and are not kept.

use std::fmt::Write as _;
use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{self, Write as _};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::{env, process};

use super::kallsyms::Kallsyms;
use crate::build_id::hex;

/// The names of one build.
pub(super) struct Cache {
    path: PathBuf,
    /// The symbol that offsets count from.
    origin: &'static str,
}

impl Cache {
    /// `None` where the user has no private directory for it, as under `sudo` in another's home.
    pub(super) fn new(build_id: &[u8], origin: &str) -> Option<Self> {
        let origin = ["_text", "_stext"].into_iter().find(|&known| known == origin)?;
        let base = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|it| it.is_absolute());
        let directory = base.or_else(|| Some(env::home_dir()?.join(".cache")))?.join("proftally");
        let existing = directory.ancestors().find_map(|path| path.metadata().ok())?;
        let is_private =
            existing.uid() == rustix::process::geteuid().as_raw() && existing.mode() & 0o022 == 0;
        let path = directory.join(format!("{}-kernel{origin}", hex(build_id)));
        is_private.then_some(Self { path, origin })
    }

    /// The function at each offset. `None` unless the cache covers them all.
    pub(super) fn names(&self, offsets: impl Iterator<Item = u64>) -> Option<Vec<String>> {
        let text = fs::read(&self.path).ok()?;
        offsets.map(|offset| Some(name_at(&text, offset)?.to_owned())).collect()
    }

    /// Writes it, unless it is there. Without it later runs are only slower.
    pub(super) fn keep(&self, table: &Kallsyms) {
        let (Some(start), Some(end)) = (table.address_of(self.origin), table.address_of("_etext"))
        else {
            return;
        };
        if self.path.exists() || table.complaint.is_some() {
            return;
        }
        let mut text = String::new();
        for address in table.addresses().filter(|address| (start..=end).contains(address)) {
            let name = table.find(address).map_or("", |function| function.name);
            let _ = writeln!(text, "{:x} {name}", address - start);
        }
        let draft = self.path.with_extension(process::id().to_string());
        if write_new(&draft, &text).and_then(|()| fs::rename(&draft, &self.path)).is_err() {
            let _ = fs::remove_file(draft);
        }
    }
}

fn write_new(path: &Path, text: &str) -> io::Result<()> {
    // Other users' programs load the preload libraries from the same directory.
    DirBuilder::new().recursive(true).mode(0o755).create(path.parent().unwrap_or(path))?;
    let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)?;
    file.write_all(text.as_bytes())
}

/// The name on the last line at or below `offset`, by bisection. A later line must end it.
fn name_at(mut text: &[u8], offset: u64) -> Option<&str> {
    let (mut name, mut is_ended) = (None, false);
    while !text.is_empty() {
        let before_middle = text[..text.len() / 2].iter().rposition(|&byte| byte == b'\n');
        let start = before_middle.map_or(0, |newline| newline + 1);
        let end = start + text[start..].iter().position(|&byte| byte == b'\n')?;
        let (digits, line_name) = str::from_utf8(&text[start..end]).ok()?.split_once(' ')?;
        if u64::from_str_radix(digits, 16).ok()? <= offset {
            (name, text) = (Some(line_name), &text[end + 1..]);
        } else {
            (is_ended, text) = (true, &text[..start]);
        }
    }
    name.filter(|_| is_ended)
}
