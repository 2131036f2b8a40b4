//! Names of programs that run in a container, or whose files a deploy has replaced.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use proftally_tests::{Output, Run, fixture, scratch, skip, tool_path};

use crate::{csv, has_perf_events};

const FILES: [&str; 2] = ["service", "libwork.so"];
const FUNCTIONS: [&str; 4] = ["main", "own_work", "exported_work", "hidden_work"];
const SITES: [&str; 2] = ["own_work", "hidden_work"];
const SAMPLING: &str = "-e cpu-clock:u --inclusive";
/// A container whose files and `/tmp` exist nowhere else, and end with it.
const CONTAINER: &str = "--mount --pid --fork --kill-child";
const OWN_USERS: &str = "--map-root-user";
const FILL_AND_RUN: &str = r#"cd "$1" && shift && mount -t tmpfs none /tmp &&
    cp service libwork.so /tmp && exec /tmp/service "$@""#;

struct Service(Child);

impl Service {
    fn start(command: &mut Command) -> Self {
        let mut service = Self(command.stdout(Stdio::piped()).spawn().unwrap());
        let mut line = String::new();
        BufReader::new(service.0.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        assert_eq!(line, "started\n");
        service
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn deploy(directory: &Path) {
    for file in FILES {
        Run::new("cp").arg(fixture("deployed").join(file)).arg(directory).ok();
    }
}

fn has_containers() -> bool {
    let unshare =
        Run::new("unshare").arg(OWN_USERS).args(CONTAINER).args("mount -t tmpfs none /tmp");
    let has_them = unshare.output().status == Some(0);
    if !has_them {
        skip("user namespaces are forbidden here");
    }
    has_them
}

fn in_container(tool: Run, users: &str, arguments: &str) -> Output {
    let unshare =
        tool.arg("--").arg("unshare").args(users).args(CONTAINER).args("sh -c").arg(FILL_AND_RUN);
    unshare.arg("sh").arg(fixture("deployed")).args(arguments).ok()
}

/// The words before a command that take from root what `map_files` needs.
fn without_privilege() -> Vec<&'static str> {
    let drop = vec!["setpriv", "--bounding-set=-all", "--inh-caps=-all"];
    let is_root = Run::new("id").arg("-u").ok().stdout == "0\n";
    if is_root { drop } else { vec!["env"] }
}

#[track_caller]
fn assert_names(output: &Output, functions: &[&str]) {
    for function in functions {
        let names = |line: &str| line.split([',', ';', ' ']).any(|word| word == *function);
        assert!(output.stdout.lines().any(names), "no {function}: {output:?}");
    }
}

#[test]
fn a_container_that_has_ended_keeps_its_names_and_its_jit_map() {
    if has_perf_events() && has_containers() {
        let output = in_container(csv("hitprof").args(SAMPLING), OWN_USERS, "400 jit");
        assert_names(&output, &FUNCTIONS);
        assert_names(&output, &["generated_work"]);
    }
}

#[test]
fn allocations_in_a_container_that_has_ended_have_names() {
    if has_containers() {
        // From another user namespace, the library could not reach the tool.
        let tool = Run::new("unshare").arg(OWN_USERS).arg(tool_path("alloc-sizes"));
        let output = in_container(tool.args("--format csv -o - --by site"), "", "600");
        assert_names(&output, &SITES);
    }
}

#[test]
fn files_that_are_deleted_during_the_recording_keep_their_names() {
    let cases = [("hitprof", SAMPLING, &FUNCTIONS[..]), ("alloc-sizes", "--by site", &SITES)];
    for (tool, options, names) in cases {
        if tool == "hitprof" && !has_perf_events() {
            continue;
        }
        let directory = scratch();
        deploy(directory.path());
        let run = csv(tool).dir(&directory).args(options).args("-- sh -c");
        assert_names(&run.arg("./service 600; rm service libwork.so").ok(), names);
    }
}

#[test]
fn files_that_were_replaced_before_attaching_have_names_without_privilege() {
    if !has_perf_events() {
        return;
    }
    let (directory, prefix) = (scratch(), without_privilege());
    deploy(directory.path());
    let mut command = Command::new(prefix[0]);
    let service = Service::start(
        command.args(&prefix[1..]).arg(directory.path().join("service")).arg("30000"),
    );
    for file in FILES {
        fs::remove_file(directory.path().join(file)).unwrap();
        fs::copy(fixture("cpu/split-fp"), directory.path().join(file)).unwrap();
    }
    let attach = |options: &str| {
        let hitprof = Run::new(prefix[0]).args(&prefix[1..].join(" ")).arg(tool_path("hitprof"));
        let attach = format!("--format csv --duration 500ms --attach {}", service.0.id());
        hitprof.args(SAMPLING).args(&attach).args(options)
    };

    // The program comes from `exe`. The library is only in memory, without its local symbols.
    let output = attach("").ok();
    assert_names(&output, &["own_work", "exported_work"]);
    let hits = output.sums("function", "inclusive_hits");
    assert!(hits["main"] >= hits["own_work"] + hits["exported_work"], "{output:?}");
    assert!(!hits.contains_key("hidden_work"), "{output:?}");
    assert!(output.stderr.contains("only its exported names"), "{output:?}");

    assert_names(&attach("--debug-dir").arg(fixture("deployed")).ok(), &FUNCTIONS);
}
