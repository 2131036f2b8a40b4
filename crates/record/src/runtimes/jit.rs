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
    /// What happens if it cannot write to its working directory, and has no flag against that.
    pub(super) without_directory: Option<WithoutDirectory>,
    /// Whether the process with this pid is the runtime, given a file that it runs or maps.
    pub(super) is_shown_by: fn(&Path, i32) -> bool,
    /// What it may have written, given its pid and a working directory.
    pub(super) files: fn(i32, &Path) -> Vec<Written>,
}

pub(super) struct WithoutDirectory {
    /// A command that is the runtime itself gets these. The variable cannot hold them.
    pub(super) arguments: &'static [&'static str],
    /// For any other.
    pub(super) warning: &'static str,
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
    /// The command's first word.
    program: PathBuf,
    /// The flags in the command and in our environment.
    given: BTreeSet<String>,
    /// By pid, and position in [`SETUPS`].
    processes: RefCell<BTreeMap<(i32, usize), Process>>,
    warnings: RefCell<BTreeSet<&'static str>>,
}

struct Process {
    directories: BTreeSet<PathBuf>,
    /// Those that it has from others than us. `None` if it had ended before we could look.
    flags: Option<BTreeSet<String>>,
}

impl JitFiles {
    /// Call it before the command starts, to which it may add arguments.
    pub fn new(run: &mut Run) -> Self {
        for setup in &SETUPS {
            if let (Some(remedy), Some(program)) = (&setup.without_directory, run.command.first())
                && (setup.is_shown_by)(Path::new(program), 0)
                && is_read_only(Path::new("."))
            {
                run.command.splice(1..1, remedy.arguments.iter().map(OsString::from));
            }
        }
        Self {
            started: SystemTime::now() - CLOCK_TICK,
            program: run.command.first().map(PathBuf::from).unwrap_or_default(),
            given: flags_in(&String::from_utf8_lossy(&given_words(run)), Path::new(".")),
            processes: RefCell::default(),
            warnings: RefCell::default(),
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
            let process = processes.entry((pid, index)).or_insert_with(Process::new);
            if process.flags.is_none() {
                process.look(pid, setup);
                if let Some((remedy, flags)) =
                    setup.without_directory.as_ref().zip(process.flags.as_ref())
                    && !flags.contains(remedy.arguments[0])
                    && is_read_only(Path::new(&format!("/proc/{pid}/cwd")))
                {
                    self.warnings.borrow_mut().insert(remedy.warning);
                }
            }
            // Its own may be gone from `/proc` by now.
            process.directories.extend(path.parent().filter(|_| is_jitdump).map(Path::to_owned));
        }
    }

    /// What the user should know of the processes that were noted.
    pub fn warnings(&self) -> BTreeSet<&'static str> {
        self.warnings.borrow().clone()
    }

    /// Removes the files, and returns those that are left: those that may be the user's, and those
    /// with names in them if their process runs on or `keeps_names`. `command` is the command's pid.
    pub fn remove(&self, command: Option<u32>, keeps_names: bool) -> Vec<PathBuf> {
        let mut left = BTreeSet::new();
        for ((pid, index), process) in self.processes.take() {
            let setup = &SETUPS[index];
            let is_command = command == Some(pid as u32) && (setup.is_shown_by)(&self.program, 0);
            let knows_flags = process.flags.is_some() || is_command;
            let flags = process.flags.unwrap_or_default();
            let is_given = |flag: &&str| self.given.contains(*flag) || flags.contains(*flag);
            for file in process.directories.iter().flat_map(|it| (setup.files)(pid, it)) {
                if file.asked_by.iter().any(is_given) || !self.is_new(&file.path) {
                    continue;
                }
                let is_needed = file.has_names && (keeps_names || is_running(pid));
                if is_needed || !knows_flags || fs::remove_file(&file.path).is_err() {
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
        self.remove(None, false);
    }
}

impl Process {
    fn new() -> Self {
        Self { directories: [env::current_dir().unwrap_or(".".into())].into(), flags: None }
    }

    /// Learns its flags and its directory, if it still runs.
    fn look(&mut self, pid: i32, setup: &Setup) {
        let read = |file| fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default();
        let (arguments, environment) = (read("cmdline"), read("environ"));
        if let Ok(directory) = fs::read_link(format!("/proc/{pid}/cwd"))
            && !arguments.is_empty()
            && !environment.is_empty()
        {
            let words = [arguments, environment].concat();
            let words = String::from_utf8_lossy(&words).replace(setup.flags, "");
            self.flags = Some(flags_in(&words, &directory));
            self.directories.insert(directory);
        }
    }
}

fn is_read_only(directory: &Path) -> bool {
    directory.is_dir() && tempfile::tempfile_in(directory).is_err()
}

/// The flags in `text`, and in the files of flags that it names for a JVM.
fn flags_in(text: &str, directory: &Path) -> BTreeSet<String> {
    const LARGEST_FILE: u64 = 16 << 20;
    let mut text = text.to_owned();
    for word in text.clone().split(|c: char| c.is_whitespace() || c == '\0') {
        let name = word.split_once("-XX:VMOptionsFile=").or_else(|| word.split_once('@'));
        if let Some(path) = name.map(|(_, name)| directory.join(name))
            && path.metadata().is_ok_and(|file| file.is_file() && file.len() < LARGEST_FILE)
        {
            text.push(' ');
            text += &String::from_utf8_lossy(&fs::read(path).unwrap_or_default());
        }
    }
    let words = text.split(|c: char| c.is_whitespace() || "\0=\"';".contains(c));
    // V8 takes an underscore for a hyphen.
    words.filter(|word| word.starts_with('-')).map(|word| word.replace('_', "-")).collect()
}
