//! node, which writes a jitdump and a log into its working directory, and a map into `/tmp`.

use std::fs;
use std::path::{Path, PathBuf};

use super::jit::{Setup, WithoutDirectory, Written};
use super::{Runtime, map_of};

const MAP_FLAGS: &[&str] = &["--perf-basic-prof", "--perf-basic-prof-only-functions"];
const JITDUMP_FLAGS: &[&str] = &["--perf-prof"];
const LOG_FLAGS: &[&str] = &[
    "--perf-basic-prof",
    "--perf-basic-prof-only-functions",
    "--perf-prof",
    "--prof",
    "--log",
    "--log-all",
    "--log-code",
    "--log-deopt",
    "--log-ic",
    "--log-maps",
];

pub(super) const RUNTIME: Runtime = Runtime {
    program: "node",
    settings: &["--perf-basic-prof", "--perf_basic_prof"],
    without_setting: "JavaScript functions have no names unless node runs with \
        --perf-basic-prof; --jit sets that up for a command",
    with_setting: "node writes it only if it may create files in /tmp",
    on_request: None,
};

pub(super) const SETUP: Setup = Setup {
    variable: "NODE_OPTIONS",
    // The jitdump has times and lines, but waits in a buffer and is lost if node is killed.
    flags: "--perf-prof --perf-basic-prof --interpreted-frames-native-stack",
    without_directory: Some(WithoutDirectory {
        // `+` is a temporary file. V8 refuses `/dev/null`.
        arguments: &["--no-logfile-per-isolate", "--logfile=+"],
        warning: "node cannot write to its working directory, so under --jit it prints V8's log \
            to standard output; give it --no-logfile-per-isolate --logfile=+",
    }),
    is_shown_by,
    files,
};

fn is_shown_by(path: &Path, pid: i32) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    // A program that embeds node has any name, but only V8 puts a log beside its jitdump.
    let has_logs = || path.parent().is_some_and(|directory| !logs(directory, pid).is_empty());
    matches!(&*name, "node" | "nodejs")
        || name.starts_with("libnode.so")
        || name == jitdump_name(pid) && has_logs()
}

fn files(pid: i32, directory: &Path) -> Vec<Written> {
    let mut files = vec![
        Written { path: map_of(pid), asked_by: MAP_FLAGS, has_names: true },
        Written {
            path: directory.join(jitdump_name(pid)),
            asked_by: JITDUMP_FLAGS,
            has_names: true,
        },
    ];
    let logs = logs(directory, pid).into_iter();
    files.extend(logs.map(|path| Written { path, asked_by: LOG_FLAGS, has_names: false }));
    files
}

fn jitdump_name(pid: i32) -> String {
    format!("jit-{pid}.dump")
}

/// Each thread that runs JavaScript has an `isolate-ADDRESS-PID-v8.log`.
fn logs(directory: &Path, pid: i32) -> Vec<PathBuf> {
    let end = format!("-{pid}-v8.log");
    let is_log = |entry: &fs::DirEntry| {
        let name = entry.file_name();
        name.to_str().is_some_and(|name| name.starts_with("isolate-") && name.ends_with(&end))
    };
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.filter(is_log).map(|entry| entry.path()).collect()
}
