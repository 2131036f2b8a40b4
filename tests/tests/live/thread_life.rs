//! Each thread's life is split as its own clocks say, and its waits have their causes.
//!
//! The guests use these checks too. Each takes the tool, which may be denied perf events.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use proftally_tests::{Output, Row, Run, fixture, scratch, with_stolen_time};

/// A function's or a state's share of the thread's life may be off by this much.
const TOLERANCE: f64 = 0.05;

fn is_emulated() -> bool {
    std::env::var_os("PROFTALLY_GUEST").is_some()
}

/// What `shares` printed about each `function`, or about its first `thread`.
fn own_clocks(output: &Output, about: &str) -> BTreeMap<String, u64> {
    let lines = output.stderr.lines().filter_map(|line| line.strip_prefix(about));
    let pairs = lines.filter_map(|line| line.trim().split_once(' '));
    pairs.filter_map(|(name, time)| Some((name.to_owned(), time.parse().ok()?))).collect()
}

#[track_caller]
fn assert_share(what: &str, measured: u64, expected: u64, output: &Output) {
    let life = own_clocks(output, "thread ")["life"];
    assert!(
        (measured.abs_diff(expected) as f64) < life as f64 * TOLERANCE,
        "{what} has {measured} ns and should have {expected}\n{}{}",
        output.stderr,
        output.stdout
    );
}

/// The fixture's clocks miss how long it took to load and to exit, which an emulator draws out. So
/// `all` may exceed the life that they give, and the states may share that excess. They
/// may also have the time that was `stolen`, which the scheduler's totals lack.
#[track_caller]
fn assert_states([running, runnable, blocked]: [u64; 3], stolen: u64, output: &Output) {
    let own = own_clocks(output, "thread ");
    let all = running + runnable + blocked;
    assert!(all >= own["life"] - own["life"] / 100, "{all} ns in all\n{}", output.stderr);
    let excess = all.saturating_sub(own["life"]);
    for (state, measured) in [("running", running), ("runnable", runnable)] {
        let nearest = own[state].clamp(measured.saturating_sub(excess + stolen), measured);
        assert_share(state, nearest, own[state], output);
    }
    if !is_emulated() {
        assert_share("the life", all, own["life"], output);
    }
}

/// Without perf events, running and preempted time has no stack. That is all of `compute`, and a
/// little of the others.
pub(crate) fn assert_shares(hitprof: Run, program: &str, arguments: &str, has_samples: bool) {
    let hitprof = hitprof.args("--wall --format csv -o - --inclusive --by thread,function,state");
    let hitprof = hitprof.arg("--").arg(fixture(program)).args(arguments);
    let (output, stolen) = with_stolen_time(|| hitprof.ok());
    let mut rows = output.rows();
    rows.retain(|row| row.text("pid") == row.text("tid"));
    let sum = |column: &str, key: &str, value: &str| -> u64 {
        rows.iter().filter(|row| row.text(key) == value).map(|row| row.number(column)).sum()
    };
    let mut functions = own_clocks(&output, "function ");
    assert_eq!(functions.len(), 5, "{}", output.stderr);
    let is_stackless = |row: &&Row| row.text("function") == "[unknown]";
    let awake = rows.iter().filter(is_stackless).filter(|row| row.text("state") != "blocked");
    let awake: u64 = awake.map(|row| row.number("weight")).sum();
    let stackless = if !has_samples {
        awake.saturating_sub(functions.remove("compute").unwrap())
    } else if is_emulated() {
        // An emulator's system time is long, and it takes no samples while its host runs others.
        awake
    } else {
        0
    };
    functions.insert("main".into(), functions.values().sum());
    for (name, &expected) in &functions {
        let measured = sum("inclusive_weight", "function", name);
        let nearest = expected.clamp(measured, measured + stackless);
        assert_share(name, nearest, expected, &output);
    }
    let states = ["running", "runnable", "blocked"].map(|it| sum("weight", "state", it));
    assert_states(states, stolen, &output);
}

/// Returns the sum of each event in the first thread.
pub(crate) fn assert_times(read_values: Run, arguments: &str) -> BTreeMap<String, u64> {
    let read_values = read_values.args("-e running-time,runnable-time,blocked-time");
    let read_values = read_values.args("--format csv -o - --").arg(fixture("outside/shares"));
    let (output, stolen) = with_stolen_time(|| read_values.args(arguments).ok());
    let rows = output.rows().into_iter().filter(|row| row.text("thread") == "shares");
    let values: Vec<_> = rows.map(|row| (row.text("event").into(), row.number("value"))).collect();
    let sums: BTreeMap<String, u64> = values.iter().cloned().collect();
    assert_eq!(sums.len(), values.len(), "one thread has several rows\n{}", output.stdout);
    let states = ["running-time", "runnable-time", "blocked-time"].map(|it| sums[it]);
    assert_states(states, stolen, &output);
    sums
}

/// Asks for what [`assert_resources`] checks.
pub(crate) const BY_RESOURCE: &str =
    "--wall --state blocked --format csv -o - --by thread-name,syscall,resource";

/// `announcement` has what `resources` printed, and `directory` is where it ran.
#[track_caller]
pub(crate) fn assert_resources(output: &Output, announcement: &str, directory: &Path) {
    let port = announcement.lines().find_map(|line| line.strip_prefix("port ")).unwrap();
    let directory = directory.canonicalize().unwrap();
    let directory = directory.display();
    let rows = output.rows();
    for (thread, call, resource) in [
        ("pipe", "read", "pipe".to_owned()),
        ("file", "read", format!("{directory}/queue")),
        ("file-lock", "flock", format!("lock on {directory}/guard")),
        ("tcp", "recvfrom", format!("tcp 127.0.0.1:{port}")),
        ("epoll", "epoll_", format!("tcp 127.0.0.1:{port} (listening)")),
        ("unix", "poll", "unix ".to_owned()),
        ("child", "wait4", "child helper".to_owned()),
        ("mutex", "futex", "ledger_lock".to_owned()),
    ] {
        let of_thread = rows.iter().filter(|row| row.text("thread") == thread);
        let longest = of_thread.max_by_key(|row| row.number("weight"));
        let is_right = longest.is_some_and(|row| {
            row.text("syscall").contains(call) && row.text("resource").contains(&resource)
        });
        assert!(is_right, "{thread} waits for {resource}\n{}{}", output.stdout, output.stderr);
    }
}

pub(crate) fn assert_resources_of_a_command(hitprof: Run, milliseconds: u32) {
    let directory = scratch();
    let hitprof = hitprof.dir(&directory).args(BY_RESOURCE).arg("--");
    let output = hitprof.arg(fixture("outside/resources")).arg(milliseconds.to_string()).ok();
    assert_resources(&output, &output.stderr, directory.path());
}

/// `resources`, running until it is dropped.
pub(crate) struct Waiting {
    child: Child,
    pub(crate) announcement: String,
    pub(crate) directory: tempfile::TempDir,
}

impl Waiting {
    pub(crate) fn start(idle_threads: u32) -> Self {
        let directory = scratch();
        let mut command = Command::new(fixture("outside/resources"));
        command.arg("-1").arg(idle_threads.to_string()).current_dir(&directory);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut announcement = String::new();
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut announcement).unwrap();
        let waiting = Self { child, announcement, directory };
        waiting.wait_until_asleep();
        waiting
    }

    pub(crate) fn pid(&self) -> String {
        self.child.id().to_string()
    }

    /// It fails if any of its waits was interrupted.
    pub(crate) fn assert_unharmed(mut self) {
        drop(self.child.stdin.take());
        assert!(self.child.wait().unwrap().success());
    }

    fn wait_until_asleep(&self) {
        let is_awake = |thread: std::fs::DirEntry| {
            !std::fs::read_to_string(thread.path().join("stat")).unwrap().contains(") S ")
        };
        let threads = format!("/proc/{}/task", self.pid());
        while std::fs::read_dir(&threads).unwrap().flatten().any(is_awake) {
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
    }
}
