//! Reports and exports under hard conditions: odd values and names, large inputs, and the system's
//! limits.

mod costs;
mod drafts;
mod escapes;
mod first_screen;
mod idle;
mod limits;
mod profile;
mod reshaping;
mod terminal;
mod weights;

use std::fs;

use proftally_tests::{Run, scratch, tool, tool_path};
use tempfile::TempDir;

const TOOLS: [&str; 5] = ["hitprof", "alloc-sizes", "contention", "read-values", "pprof-write"];

/// A directory with the file `in`.
fn with_input(content: impl AsRef<[u8]>) -> TempDir {
    let directory = scratch();
    fs::write(directory.path().join("in"), content).unwrap();
    directory
}

fn run(name: &str, directory: &TempDir, arguments: &str) -> Run {
    tool(name).dir(directory).args(arguments)
}

/// A script in which `$0` is the tool.
fn shell(name: &str, directory: &TempDir, script: &str) -> Run {
    Run::new("bash").dir(directory).arg("-c").arg(script).arg(tool_path(name))
}

fn files(directory: &TempDir) -> Vec<String> {
    let entries = fs::read_dir(directory).unwrap();
    let mut names: Vec<_> =
        entries.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

/// One folded stack of `main` and `depth` functions below it.
fn deep_stack(depth: usize) -> String {
    let frames: String = (1..=depth).map(|level| format!(";f{level}")).collect();
    format!("main{frames} 1\n")
}
