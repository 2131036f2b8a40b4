//! Recording a server that runs before the tool does, or after it.

use std::fs::{self, File};
use std::process::{Child, Command};
use std::thread;
use std::time::{Duration, Instant};

use proftally_tests::{Run, fixture, scratch, tool, tool_path};

const WORKERS: [&str; 3] = ["first", "helper", "second"];
/// An emulated machine cannot keep up with stacks.
const SAMPLES: &str = "hitprof --no-stacks";
const WALL: &str = "hitprof --wall --no-stacks --frequency 100";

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

    /// Starts a tool there, with rows by program. A `--` among the options has it start the server.
    fn record(&self, name_and_options: &str) -> Child {
        let mut words = name_and_options.split(' ');
        let mut command = Command::new(tool_path(words.next().unwrap()));
        command.args("--by program --every 500ms -o rows.csv".split(' ')).args(words);
        if name_and_options.ends_with(" --") {
            command.arg(fixture("service/server"));
        }
        let _ = fs::remove_file(self.directory.path().join("rows.csv"));
        let said = File::create(self.directory.path().join("said")).unwrap();
        command.current_dir(&self.directory).stderr(said).spawn().unwrap()
    }

    /// Records until these workers have rows, and asserts that no other has. It returns the tool's
    /// messages.
    #[track_caller]
    fn record_until(&self, name_and_options: &str, workers: &[&str]) -> String {
        let has = |rows: &str, worker: &str| rows.split([',', '\n']).any(|cell| cell == worker);
        let mut tool = self.record(name_and_options);
        self.wait_for_file("rows.csv", |rows| workers.iter().all(|it| has(rows, it)).then_some(()));
        Run::new("sh").arg("-c").arg(format!("kill {}", tool.id())).ok();
        let status = tool.wait().unwrap();
        let (rows, said) = (self.read("rows.csv"), self.read("said"));
        assert!(status.success(), "{name_and_options}: {status}\n{said}");
        assert_eq!(Vec::from_iter(WORKERS.into_iter().filter(|it| has(&rows, it))), workers);
        said
    }

    /// Waits until the process has said something that passes the test.
    #[track_caller]
    fn wait_for(&self, name: &str, test: impl Fn(&Status) -> bool) -> Status {
        self.wait_for_file(name, |text| {
            let numbers: Vec<u64> = text.split_whitespace().flat_map(str::parse).collect();
            let [pid, rounds, shared_mappings] = numbers[..] else { return None };
            Some(Status { pid, rounds, shared_mappings }).filter(&test)
        })
    }

    #[track_caller]
    fn wait_for_file<T>(&self, name: &str, answer: impl Fn(&str) -> Option<T>) -> T {
        let deadline = Instant::now() + Duration::from_secs(90);
        loop {
            let text = self.read(name);
            if let Some(answer) = answer(&text) {
                return answer;
            }
            assert!(Instant::now() < deadline, "{name} stays at {text:?}\n{}", self.read("said"));
            thread::sleep(Duration::from_millis(10));
        }
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.directory.path().join(name)).unwrap_or_default()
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
        assert_eq!(self.read("log"), "");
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

#[test]
fn a_tree_has_every_descendant_and_serves_on() {
    let server = Server::started();
    let master = server.pid("master");
    for words in [SAMPLES, WALL, "read-values -e task-clock", "contention"] {
        let said = server.record_until(&format!("{words} --attach {master} --tree"), &WORKERS);
        assert!(!said.contains("left out"), "{words}: {said}");
        server.assert_serves();
    }
}

#[test]
fn a_list_has_only_its_processes_and_says_how_many_are_left_out() {
    let server = Server::started();
    let [master, helper, second] = ["master", "helper", "second"].map(|name| server.pid(name));
    for words in [SAMPLES, "read-values -e task-clock"] {
        server.record_until(&format!("{words} --attach {helper},{second}"), &["helper", "second"]);
    }
    let said = tool("hitprof").args(&format!("--duration 300ms --attach {master}")).ok().stderr;
    assert!(!said.contains("mostly slept"), "{said}");
    // Each of the three may just be running a shell.
    let says = |count| said.contains(&format!(" {count} child processes from before"));
    assert!((3..=6).any(says), "{said}");
}

#[test]
fn a_command_that_keeps_running_is_left_unharmed_with_the_library_idle() {
    for words in [SAMPLES, "read-values -e task-clock", "alloc-sizes --frees", "contention"] {
        let server = Server::planned();
        let said = server.record_until(&format!("{words} --keep-running --"), &WORKERS);
        let notice = format!("the command runs on as process {}", server.pid("master"));
        assert!(said.contains(&notice), "{words}: {said}");
        server.assert_serves();
    }
}

#[test]
fn the_end_of_the_duration_leaves_it_running() {
    let server = Server::planned();
    let run = tool("alloc-sizes").args("--format json -o report --keep-running --duration 1s --");
    run.arg(fixture("service/server")).dir(&server.directory).ok();
    server.assert_serves();
    let report: String = server.read("report").split_whitespace().collect();
    assert!(report.contains(&format!("\"running_pid\":{},", server.pid("master"))), "{report}");
}

#[test]
fn the_library_goes_idle_when_the_tool_is_killed() {
    for words in ["alloc-sizes", "alloc-sizes --frees --stacks", "contention"] {
        let server = Server::planned();
        let mut tool = server.record(&format!("{words} --keep-running --"));
        for name in WORKERS {
            server.wait_for(name, |status| status.shared_mappings > 0);
        }
        tool.kill().unwrap();
        tool.wait().unwrap();
        server.assert_serves();
    }
}
