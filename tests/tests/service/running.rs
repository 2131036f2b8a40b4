//! Recording a server that runs before the tool does, or after it. The guests run these too.

use std::collections::BTreeSet;
use std::process::{Child, Command};
use std::time::{Duration, Instant};
use std::{fs, thread};

use proftally_tests::{Output, Run, fixture, scratch, tool};

const WORKERS: [&str; 3] = ["first", "helper", "second"];

/// `server.c` in a directory of its own. It ends when that is removed.
struct Server {
    directory: tempfile::TempDir,
    master: Option<Child>,
}

/// What one of its processes has said last.
struct Status {
    pid: u64,
    rounds: u64,
    shared_mappings: u64,
}

impl Server {
    fn planned() -> Self {
        let directory = scratch();
        fs::write(directory.path().join("alive"), "").unwrap();
        Self { directory, master: None }
    }

    fn started() -> Self {
        let mut server = Self::planned();
        let mut master = Command::new(fixture("service/server"));
        server.master = Some(master.current_dir(&server.directory).spawn().unwrap());
        server.assert_serves();
        server
    }

    /// Has the tool start it.
    fn under(&self, tool: Run) -> Run {
        tool.args("--keep-running --").arg(fixture("service/server")).dir(&self.directory)
    }

    /// Waits until the process has said something that passes the test.
    #[track_caller]
    fn wait_for(&self, name: &str, test: impl Fn(&Status) -> bool) -> Status {
        let deadline = Instant::now() + Duration::from_secs(60);
        loop {
            let text = fs::read_to_string(self.directory.path().join(name)).unwrap_or_default();
            let numbers: Vec<u64> = text.split_whitespace().flat_map(str::parse).collect();
            if let [pid, rounds, shared_mappings] = numbers[..] {
                let status = Status { pid, rounds, shared_mappings };
                if test(&status) {
                    return status;
                }
            }
            assert!(Instant::now() < deadline, "{name} stays at {text:?}");
            thread::sleep(Duration::from_millis(10));
        }
    }

    fn pid(&self, name: &str) -> u64 {
        self.wait_for(name, |_| true).pid
    }

    /// Every worker goes on, holds nothing of a recorder's, and has no complaint.
    #[track_caller]
    fn assert_serves(&self) {
        for name in WORKERS {
            let before = self.wait_for(name, |_| true).rounds;
            self.wait_for(name, |now| now.rounds > before + 1 && now.shared_mappings == 0);
        }
        assert_eq!(fs::read_to_string(self.directory.path().join("log")).unwrap(), "");
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = fs::remove_file(self.directory.path().join("alive"));
        if let Some(master) = &mut self.master {
            let _ = master.wait();
        }
    }
}

/// One of the tools, with rows by program.
fn by_program(words: &str) -> Run {
    let (name, options) = words.split_once(' ').unwrap_or((words, ""));
    tool(name).args(options).args("--by program --format csv -o - --duration 1500ms")
}

fn workers_in(output: &Output) -> Vec<&'static str> {
    let seen: BTreeSet<String> = output.rows().iter().map(|it| it.text("process").into()).collect();
    WORKERS.into_iter().filter(|&name| seen.contains(name)).collect()
}

#[test]
fn a_tree_has_every_descendant_and_serves_on() {
    let server = Server::started();
    let master = server.pid("master");
    for words in ["hitprof", "hitprof --wall", "read-values -e task-clock", "contention"] {
        let output = by_program(words).args(&format!("--attach {master} --tree")).ok();
        assert_eq!(workers_in(&output), WORKERS, "{words}: {}", output.stderr);
        assert!(!output.stderr.contains("left out"), "{words}: {}", output.stderr);
        server.assert_serves();
    }
}

#[test]
fn a_list_has_only_its_processes_and_says_how_many_are_left_out() {
    let server = Server::started();
    let [master, helper, second] = ["master", "helper", "second"].map(|name| server.pid(name));
    for words in ["hitprof", "read-values -e task-clock"] {
        let output = by_program(words).args(&format!("--attach {helper},{second}")).ok();
        assert_eq!(workers_in(&output), ["helper", "second"], "{words}");
    }
    let output = by_program("hitprof").args(&format!("--attach {master}")).ok();
    assert_eq!(workers_in(&output), [""; 0]);
    assert!(!output.stderr.contains("mostly slept"), "{}", output.stderr);
    // Each of the three may just be running a shell.
    let says = |count| output.stderr.contains(&format!(" {count} child processes from before"));
    assert!((3..=6).any(says), "{}", output.stderr);
}

#[test]
fn a_command_that_keeps_running_is_left_unharmed_with_the_library_idle() {
    let tools = ["hitprof", "read-values -e task-clock", "alloc-sizes --frees", "contention"];
    for words in tools {
        let server = Server::planned();
        let output = server.under(by_program(words)).ok();
        assert_eq!(workers_in(&output), WORKERS, "{words}: {}", output.stderr);
        let notice = format!("the command runs on as process {}", server.pid("master"));
        assert!(output.stderr.contains(&notice), "{words}: {}", output.stderr);
        server.assert_serves();
    }
}

#[test]
fn the_library_goes_idle_when_the_tool_is_killed() {
    for words in ["alloc-sizes", "alloc-sizes --frees --by site", "contention"] {
        let server = Server::planned();
        let (name, options) = words.split_once(' ').unwrap_or((words, ""));
        let mut command = Command::new(proftally_tests::tool_path(name));
        command.args(options.split_whitespace()).args(["--keep-running", "--"]);
        command.arg(fixture("service/server")).current_dir(&server.directory);
        let mut tool = command.spawn().unwrap();
        for name in WORKERS {
            server.wait_for(name, |status| status.shared_mappings > 0);
        }
        tool.kill().unwrap();
        tool.wait().unwrap();
        server.assert_serves();
    }
}
