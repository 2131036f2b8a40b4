//! Has a command's runtimes name their generated code, and removes the files that this causes.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{env, fs};

use super::{given_words, jvm, node};
use crate::Run;
use crate::target::processes::is_running;

const SETUPS: [Setup; 2] = [node::SETUP, jvm::SETUP];
/// Files get their times from a clock that is up to a tick behind.
const CLOCK_TICK: Duration = Duration::from_millis(20);

/// How to ask one runtime, and what comes of it.
pub(super) struct Setup {
    /// The environment reaches a runtime that a script or a build tool starts.
    pub(super) variable: &'static str,
    pub(super) flags: &'static str,
    /// Whether the process with this pid is the runtime, given a file that it runs or maps.
    pub(super) is_shown_by: fn(&Path, i32) -> bool,
    /// What it may have written, given its pid and a working directory.
    pub(super) files: fn(i32, &Path) -> Vec<Written>,
}

pub(super) struct Written {
    pub(super) path: PathBuf,
    /// The file is the user's if they gave one of these flags themselves.
    pub(super) asked_by: &'static [&'static str],
    pub(super) has_names: bool,
}

/// The variables that [`Run::jit`] sets. The user's own flags come last, and so prevail.
pub(crate) fn environment(run: &Run) -> Vec<(OsString, OsString)> {
    let variable = |setup: &Setup| {
        let mut value = OsString::from(setup.flags);
        if let Some(own) = env::var_os(setup.variable) {
            value.extend([" ".into(), own]);
        }
        (setup.variable.into(), value)
    };
    SETUPS.iter().filter(|_| run.jit).map(variable).collect()
}

/// The files that runtimes write because of [`Run::jit`]. Dropping it removes them.
pub struct JitFiles {
    started: SystemTime,
    /// The flags in the command and in our environment.
    given: BTreeSet<String>,
    /// By pid, and position in [`SETUPS`].
    processes: RefCell<BTreeMap<(i32, usize), Process>>,
}

#[derive(Default)]
struct Process {
    directories: BTreeSet<PathBuf>,
    /// Those that it has from others than us.
    flags: BTreeSet<String>,
}

impl JitFiles {
    /// Call it before the command starts.
    pub fn new(run: &Run) -> Self {
        Self {
            started: SystemTime::now() - CLOCK_TICK,
            given: flags_in(&String::from_utf8_lossy(&given_words(run))),
            processes: RefCell::default(),
        }
    }

    /// A recorded process runs the program of this name, or maps the file at this path.
    pub fn note(&self, pid: i32, path: &[u8]) {
        let path = Path::new(OsStr::from_bytes(path));
        let is_jitdump = path.extension().is_some_and(|it| it == "dump");
        for (index, setup) in SETUPS.iter().enumerate() {
            if !(setup.is_shown_by)(path, pid) {
                continue;
            }
            let mut processes = self.processes.borrow_mut();
            let process = processes.entry((pid, index)).or_insert_with(|| Process::of(pid, setup));
            // Its own may be gone from `/proc` by now.
            process.directories.extend(path.parent().filter(|_| is_jitdump).map(Path::to_owned));
        }
    }

    /// Removes the files, and returns those that are left: all of a process that runs on, and with
    /// `keeps_names` those that have names in them.
    pub fn remove(&self, keeps_names: bool) -> Vec<PathBuf> {
        let mut left = BTreeSet::new();
        for ((pid, index), process) in self.processes.take() {
            let runs_on = is_running(pid);
            let in_directory = |directory: &PathBuf| (SETUPS[index].files)(pid, directory);
            for file in process.directories.iter().flat_map(in_directory) {
                let is_given =
                    |flag: &&str| self.given.contains(*flag) || process.flags.contains(*flag);
                if file.asked_by.iter().any(is_given) || !self.is_new(&file.path) {
                    continue;
                }
                let is_needed = file.has_names && (keeps_names || runs_on);
                if is_needed || fs::remove_file(&file.path).is_err() {
                    left.insert(file.path);
                }
            }
        }
        left.into_iter().collect()
    }

    fn is_new(&self, path: &Path) -> bool {
        let file = path.symlink_metadata().ok().filter(fs::Metadata::is_file);
        file.and_then(|file| file.modified().ok()).is_some_and(|time| time >= self.started)
    }
}

impl Drop for JitFiles {
    fn drop(&mut self) {
        self.remove(false);
    }
}

impl Process {
    fn of(pid: i32, setup: &Setup) -> Self {
        let read = |file| fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default();
        let words = [read("cmdline"), read("environ")].concat();
        let directories = [fs::read_link(format!("/proc/{pid}/cwd")), env::current_dir()];
        let mut directories: BTreeSet<_> = directories.into_iter().flatten().collect();
        if directories.is_empty() {
            directories.insert(".".into());
        }
        Self {
            directories,
            flags: flags_in(&String::from_utf8_lossy(&words).replace(setup.flags, "")),
        }
    }
}

/// V8 takes an underscore for a hyphen.
fn flags_in(text: &str) -> BTreeSet<String> {
    let words = text.split(|c: char| c.is_whitespace() || "\0=\"';".contains(c));
    words.filter(|word| word.starts_with('-')).map(|word| word.replace('_', "-")).collect()
}
