//! The call counter, in programs whose calls are known by construction.

mod dependencies;
mod examples;
mod scenes;
mod switched_off;

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use proftally_tests::{Run, root, run_cargo, tool_path};

/// The directory that holds the libraries, and the Rust example in `examples`.
fn built() -> &'static Path {
    static BUILT: OnceLock<PathBuf> = OnceLock::new();
    BUILT.get_or_init(|| {
        let directory = tool_path("");
        run_cargo("build --quiet --workspace --lib --example=cache_misses");
        directory
    })
}

fn source(path: &str) -> PathBuf {
    root().join("crates/calls").join(path)
}

fn with_header(compiler: Run, directory: &Path) -> Run {
    compiler.dir(directory).arg("-I").arg(source("include"))
}

/// One entry of the text report.
#[derive(Debug)]
struct Backtrace {
    title: String,
    frames: Vec<String>,
}

impl Backtrace {
    fn all(report: &str) -> Vec<Self> {
        let entries = report.split_terminator("\n\n").map(|entry| {
            let mut lines = entry.lines().map(str::to_owned);
            Self { title: lines.next().unwrap(), frames: lines.collect() }
        });
        entries.collect()
    }

    fn functions(&self) -> Vec<&str> {
        let functions = self.frames.iter().map(|frame| frame.split_once('(')?.1.rsplit_once(") ["));
        functions.map(|parts| parts.unwrap().0).collect()
    }
}

fn titles(backtraces: &[Backtrace]) -> Vec<&str> {
    backtraces.iter().map(|backtrace| &*backtrace.title).collect()
}

/// `FILE:LINE` of the first line that holds `text`.
fn line_of(file: &Path, text: &str) -> String {
    let line = std::fs::read_to_string(file).unwrap().lines().position(|it| it.contains(text));
    format!("{}:{}", file.file_name().unwrap().display(), line.unwrap() + 1)
}
