//! Runtimes whose own functions have names only if they write a map, and why one wrote none.

mod jit;
mod jvm;
mod node;

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::time::SystemTime;

pub use self::jit::JitFiles;
pub(crate) use self::jit::environment;
use crate::Run;
use crate::target::processes::is_running;

struct Runtime {
    program: &'static str,
    /// Any of these in its arguments or its environment asks for a map.
    settings: &'static [&'static str],
    without_setting: &'static str,
    with_setting: &'static str,
    /// The command that has a running one write its map, which then does not grow.
    on_request: Option<&'static str>,
}

const RUNTIMES: [Runtime; 3] = [
    jvm::RUNTIME,
    node::RUNTIME,
    Runtime {
        program: "python",
        settings: &["PYTHONPERFSUPPORT=1", "-Xperf", "-X\0perf"],
        without_setting: "Python's functions are shown with --interpreted",
        with_setting: "Python writes it from version 3.12",
        on_request: None,
    },
];

/// The last process that ran each of [`RUNTIMES`], by its index.
#[derive(Default)]
pub(crate) struct Runtimes(BTreeMap<usize, Process>);

struct Process {
    pid: i32,
    /// `None` if it had ended before we could look.
    has_setting: Option<bool>,
    /// Its map has another path than we would expect. Naming finds it, or says that it did not.
    is_in_container: bool,
    /// Where it would write a jitdump, which does as well as a map.
    jitdump: Option<PathBuf>,
    noted: SystemTime,
}

impl Runtimes {
    pub(crate) fn note(&mut self, pid: i32, program: &[u8]) {
        let program = String::from_utf8_lossy(program);
        let program = program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        let Some(index) = RUNTIMES.iter().position(|runtime| runtime.program == program) else {
            return;
        };
        let read = |file| fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default();
        let (arguments, environment) = (read("cmdline"), read("environ"));
        let has_setting = (!arguments.is_empty())
            .then(|| RUNTIMES[index].is_set_in(&[arguments, environment].concat()));
        let directory =
            fs::read_link(format!("/proc/{pid}/cwd")).or_else(|_| std::env::current_dir());
        let jitdump = directory.ok().map(|it| it.join(format!("jit-{pid}.dump")));
        let (is_in_container, noted) = (is_in_container(pid), SystemTime::now());
        self.0.insert(index, Process { pid, has_setting, is_in_container, jitdump, noted });
    }

    /// A line for each runtime that wrote no map, or none that is recent.
    pub(crate) fn warnings(&self, run: &Run) -> Vec<String> {
        let mut warnings = Vec::new();
        for (&index, process) in self.0.iter().filter(|(_, process)| !process.is_in_container) {
            warnings.extend(RUNTIMES[index].warning(process, run));
        }
        warnings
    }
}

/// The command and our environment, separated by zeros.
fn given_words(run: &Run) -> Vec<u8> {
    let mut given = run.command.join("\0".as_ref());
    for (name, value) in std::env::vars_os() {
        given.extend(["\0".into(), name, "=".into(), value]);
    }
    given.into_encoded_bytes()
}

fn map_of(pid: i32) -> PathBuf {
    format!("/tmp/perf-{pid}.map").into()
}

fn is_in_container(pid: i32) -> bool {
    ["ns/mnt", "ns/pid", "root"].iter().any(|link| {
        let ours = fs::read_link(format!("/proc/self/{link}")).ok();
        fs::read_link(format!("/proc/{pid}/{link}")).is_ok_and(|theirs| Some(theirs) != ours)
    })
}

impl Runtime {
    fn warning(&self, process: &Process, run: &Run) -> Option<String> {
        if self.program == "python" && run.interpreted {
            return None;
        }
        let Process { pid, has_setting, noted, .. } = *process;
        let (program, map) = (self.program, map_of(pid));
        let written = map.metadata().and_then(|map| map.modified()).ok();
        let map = map.display();
        let runs_on = is_running(pid);
        if let Some(request) = self.on_request.filter(|_| runs_on) {
            let request = request.replace("PID", &pid.to_string());
            return match written {
                None => Some(format!(
                    "{program}'s own functions have no names, because there is no {map}: run \
                     `{request}` shortly before the recording ends, or before reading a saved one"
                )),
                Some(time) if time < noted => Some(format!(
                    "{map} is older than the recording, so code that was compiled since has no \
                     name or a wrong one: `{request}` renews it"
                )),
                Some(_) => None,
            };
        }
        if written.is_some() || process.jitdump.as_ref().is_some_and(|path| path.exists()) {
            return None;
        }
        let is_set_up =
            || environment(run).iter().any(|(_, it)| self.is_set_in(it.as_encoded_bytes()));
        if has_setting.unwrap_or_else(|| is_set_up() || self.is_set_in(&given_words(run))) {
            let why = self.with_setting;
            Some(format!(
                "{program}'s own functions have no names, because there is no {map}: {why}"
            ))
        } else {
            Some(self.without_setting.to_owned())
        }
    }

    /// `words` are separated by zeros.
    fn is_set_in(&self, words: &[u8]) -> bool {
        let words = String::from_utf8_lossy(words);
        self.settings.iter().any(|setting| words.contains(setting))
    }
}
