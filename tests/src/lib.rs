//! What the integration tests share: the real binaries, fixtures, peers and public captures.

mod peers;
mod programs;
mod run;
mod steal;

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

pub use peers::{optional_fixture, peer, python_with, shared, skip};
pub use programs::real_programs_run_unharmed;
pub use run::{Output, Row, Run};
pub use steal::with_stolen_time;

/// The processors that the tests may run on, as a list for `taskset`, and the first of them.
pub fn processors() -> [String; 2] {
    let status = std::fs::read_to_string("/proc/self/status").expect("/proc is mounted");
    let all = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:"));
    let all = all.expect("the status lists them").trim();
    [all.to_owned(), all.chars().take_while(char::is_ascii_digit).collect()]
}

/// The workspace's root.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the tests lie in the workspace")
}

/// The path of one of the five tools.
pub fn tool_path(name: &str) -> PathBuf {
    let tools = env::var_os("PROFTALLY_TEST_TOOLS");
    tools.map_or_else(|| target().join("debug"), PathBuf::from).join(name)
}

/// One of the five tools, ready for its arguments.
pub fn tool(name: &str) -> Run {
    Run::new(tool_path(name))
}

/// A file that a fixture directory's `build.sh` made, such as `cpu/split`.
pub fn fixture(name: &str) -> PathBuf {
    let path = fixtures().join(name);
    assert!(path.exists(), "{} was not built", path.display());
    path
}

/// A directory that is removed when the test ends.
pub fn scratch() -> tempfile::TempDir {
    tempfile::tempdir().expect("a temporary directory")
}

/// Runs Cargo in the workspace, without the variables that it sets for a test. `ring` is built
/// anew whenever those change, and so is all that depends on it.
#[track_caller]
pub fn run_cargo(arguments: &str) {
    let mut cargo = Command::new(env!("CARGO"));
    for name in env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
        if name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(name);
        }
    }
    let status = cargo.args(arguments.split(' ')).current_dir(root()).status();
    assert!(status.is_ok_and(|status| status.success()), "`cargo {arguments}` failed");
}

/// A guest names its own, which may be for another architecture.
fn fixtures() -> PathBuf {
    let fixtures = env::var_os("PROFTALLY_TEST_FIXTURES");
    fixtures.map_or_else(|| target().join("fixtures"), PathBuf::from)
}

/// The build directory, with the tools and fixtures in it up to date.
fn target() -> &'static Path {
    static TARGET: OnceLock<PathBuf> = OnceLock::new();
    TARGET.get_or_init(|| {
        if env::var_os("PROFTALLY_TESTS_PREPARED").is_none() {
            run_cargo("xtask prepare");
        }
        root().join(env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
    })
}
