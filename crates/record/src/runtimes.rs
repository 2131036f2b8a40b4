//! Runtimes whose own functions have names only if they write a map, and why one wrote none.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::Path;

struct Runtime {
    program: &'static str,
    /// Any of these in its arguments or its environment asks for a map.
    settings: &'static [&'static str],
    without_setting: &'static str,
    with_setting: &'static str,
}

const RUNTIMES: [Runtime; 3] = [
    Runtime {
        program: "java",
        settings: &["+DumpPerfMapAtExit"],
        without_setting: "Java methods have no names unless the JVM runs with \
            -XX:+PreserveFramePointer -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit",
        with_setting: "a JVM writes it only when it exits normally, or when \
            `jcmd PID Compiler.perfmap` asks",
    },
    Runtime {
        program: "node",
        settings: &["--perf-basic-prof", "--perf_basic_prof"],
        without_setting: "JavaScript functions have no names unless node runs with --perf-basic-prof",
        with_setting: "node writes it only if it may create files in /tmp",
    },
    Runtime {
        program: "python",
        settings: &["PYTHONPERFSUPPORT=1", "-Xperf", "-X\0perf"],
        without_setting: "Python functions are shown only with PYTHONPERFSUPPORT=1, from Python 3.12",
        with_setting: "Python writes it from version 3.12",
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
        self.0.insert(index, Process { pid, has_setting, is_in_container: is_in_container(pid) });
    }

    /// A line for each runtime that wrote no map. `command` is what the user asked to run.
    pub(crate) fn warnings(&self, command: &[OsString]) -> Vec<String> {
        let mut given = command.join("\0".as_ref());
        for (name, value) in std::env::vars_os() {
            given.extend(["\0".into(), name, "=".into(), value]);
        }
        let mut warnings = Vec::new();
        for (&index, process) in &self.0 {
            let (runtime, map) = (&RUNTIMES[index], format!("/tmp/perf-{}.map", process.pid));
            if Path::new(&map).exists() || process.is_in_container {
                continue;
            }
            if process.has_setting.unwrap_or_else(|| runtime.is_set_in(given.as_encoded_bytes())) {
                warnings.push(format!(
                    "{}'s own functions have no names, because there is no {map}: {}",
                    runtime.program, runtime.with_setting
                ));
            } else {
                warnings.push(runtime.without_setting.to_owned());
            }
        }
        warnings
    }
}

fn is_in_container(pid: i32) -> bool {
    ["ns/mnt", "ns/pid", "root"].iter().any(|link| {
        let ours = fs::read_link(format!("/proc/self/{link}")).ok();
        fs::read_link(format!("/proc/{pid}/{link}")).is_ok_and(|theirs| Some(theirs) != ours)
    })
}

impl Runtime {
    /// `words` are separated by zeros.
    fn is_set_in(&self, words: &[u8]) -> bool {
        let words = String::from_utf8_lossy(words);
        self.settings.iter().any(|setting| words.contains(setting))
    }
}
