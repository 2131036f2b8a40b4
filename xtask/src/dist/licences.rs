//! Finds the crates that a program is made of, and gathers their licences.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::Context;
use serde_json::Value;
use xshell::{Shell, cmd};

use crate::workspace;

const LICENCE_FILES: [&str; 5] = ["LICENSE", "LICENCE", "COPYING", "COPYRIGHT", "NOTICE"];

/// What `cargo metadata` says of every crate that one platform builds.
pub(super) struct Crates {
    metadata: Value,
    triple: String,
}

/// The crates in one program, the program's own first.
pub(super) struct Linked<'a>(Vec<&'a Value>);

impl Crates {
    pub(super) fn read(shell: &Shell, triple: String) -> anyhow::Result<Self> {
        let cargo = workspace::cargo();
        let metadata = "metadata --locked --format-version=1 --filter-platform";
        let json = shell.cmd(cargo).args(metadata.split(' ')).arg(&triple).read()?;
        Ok(Self { metadata: serde_json::from_str(&json)?, triple })
    }

    pub(super) fn linked_into(&self, shell: &Shell, package: &str) -> anyhow::Result<Linked<'_>> {
        let cargo = workspace::cargo();
        let list =
            ["--locked", "--edges=normal,no-proc-macro", "--prefix=none", "--target", &self.triple];
        let tree = cmd!(shell, "{cargo} tree --package={package} {list...}").read()?;
        let all =
            self.metadata["packages"].as_array().context("`cargo metadata` lists no packages")?;
        let is_in = |line: &str, it: &Value| format!("{line} ").starts_with(&(title(it) + " "));
        let find = |line| all.iter().find(|it| is_in(line, it));
        let linked =
            tree.lines().map(|line| find(line).with_context(|| format!("no crate {line}")));
        Ok(Linked(linked.collect::<Result<_, _>>()?))
    }
}

impl Linked<'_> {
    pub(super) fn description(&self) -> &str {
        text(&self.0[0]["description"])
    }

    /// The files that state other people's terms, with their names.
    pub(super) fn licences(
        &self,
        shell: &Shell,
        rustc: &Path,
    ) -> anyhow::Result<Vec<(&'static str, Vec<u8>)>> {
        let mut files = vec![("THIRD-PARTY-LICENSES", self.notice(shell)?.into_bytes())];
        let sysroot = PathBuf::from(cmd!(shell, "{rustc} --print=sysroot").read()?);
        // A distribution's compiler keeps this in its own package.
        let standard =
            shell.read_binary_file(sysroot.join("share/doc/rust/COPYRIGHT-library.html"));
        files.extend(standard.ok().map(|text| ("THIRD-PARTY-RUST.html", text)));
        Ok(files)
    }

    /// A list of the crates, and then each distinct licence text once.
    fn notice(&self, shell: &Shell) -> anyhow::Result<String> {
        let others = self.0.iter().filter(|it| !it["source"].is_null());
        let others: BTreeMap<String, &Value> = others.map(|&it| (title(it), it)).collect();
        let mut notice = "Linked in:\n\nThe Rust standard library: MIT OR Apache-2.0\n".to_owned();
        let mut texts: BTreeMap<String, BTreeSet<&str>> = BTreeMap::new();
        for (title, it) in &others {
            let licence =
                it["license"].as_str().with_context(|| format!("{title} has no licence"))?;
            let files = licence_files(shell, it)?;
            let remark = if files.is_empty() { authors(it) } else { String::new() };
            writeln!(notice, "{title}: {licence}{remark}")?;
            for file in files {
                texts.entry(shell.read_file(file)?.trim_end().into()).or_default().insert(title);
            }
        }
        for (text, titles) in texts {
            let titles = Vec::from_iter(titles).join("\n");
            write!(notice, "\n{0}\n{titles}\n{0}\n\n{text}\n", "=".repeat(78))?;
        }
        Ok(notice)
    }
}

fn licence_files(shell: &Shell, package: &Value) -> anyhow::Result<Vec<PathBuf>> {
    let directory = Path::new(text(&package["manifest_path"])).with_file_name("");
    let mut files = shell.read_dir(&directory)?;
    files.retain(|file| {
        let name = file.file_name().unwrap_or_default().to_string_lossy().to_uppercase();
        file.is_file() && LICENCE_FILES.iter().any(|start| name.starts_with(start))
    });
    // The C library that it carries.
    files.extend(Some(directory.join("zstd/LICENSE")).filter(|file| file.exists()));
    Ok(files)
}

fn authors(package: &Value) -> String {
    let names: Vec<&str> = package["authors"].as_array().into_iter().flatten().map(text).collect();
    format!(" (it has no licence file; its authors are {})", names.join(", "))
}

/// As `cargo tree` prints it.
fn title(package: &Value) -> String {
    format!("{} v{}", text(&package["name"]), text(&package["version"]))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
