//! The tests of attaching that also run in the guests.

use std::io::{BufRead, BufReader};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use proftally_tests::{Output, Run, fixture, tool, tool_path};
use rustix::process::{Pid, Signal, kill_process};

/// The kinds of thread in `busy.c` that can be entered.
pub(crate) const KINDS: &str =
    "allocating computing sleeping polling waiting signalled loading forking starting";

/// A fixture that runs, and has said that it is ready.
pub(crate) struct Program {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Program {
    pub(crate) fn of(name: &str, arguments: &str) -> Self {
        Self::start(Command::new(fixture(name)), arguments)
    }

    pub(crate) fn start(mut command: Command, arguments: &str) -> Self {
        command.args(arguments.split_whitespace()).stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        let mut program = Self { child, output };
        assert_eq!(program.line(), "ready");
        program
    }

    pub(crate) fn line(&mut self) -> String {
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        line.trim_end().into()
    }

    pub(crate) fn spawn_tool(&self, options: &str) -> Child {
        let mut command = Command::new(tool_path("alloc-sizes"));
        command.args(["--attach", &self.child.id().to_string(), "--format=csv", "-o", "-"]);
        command.args(options.split_whitespace()).stdout(Stdio::piped()).stderr(Stdio::null());
        command.spawn().unwrap()
    }

    pub(crate) fn wait(&mut self) {
        let status = self.child.wait().unwrap();
        assert!(status.success(), "{status}");
    }

    pub(crate) fn finish(mut self) {
        self.wait();
    }

    /// The process that has one of its threads in its hands.
    fn tracer(&self) -> Option<String> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.child.id())).unwrap().flatten();
        let mut all = threads.filter_map(|it| fs::read_to_string(it.path().join("status")).ok());
        all.find_map(|status| {
            let tracer = status.lines().find_map(|line| line.strip_prefix("TracerPid:\t"))?;
            (tracer != "0").then(|| tracer.to_owned())
        })
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub(crate) fn attached(program: &Program, options: &str) -> Run {
    tool("alloc-sizes").args("-o - --attach").arg(program.child.id().to_string()).args(options)
}

/// It may have ended already.
fn signal(pid: impl ToString, signal: Signal) {
    let _ = kill_process(Pid::from_raw(pid.to_string().parse().unwrap()).unwrap(), signal);
}

/// Ends a recording as a user would, and returns its report.
pub(crate) fn interrupt(tool: Child) -> Output {
    signal(tool.id(), Signal::INT);
    let output = tool.wait_with_output().unwrap();
    let stdout = String::from_utf8(output.stdout).unwrap();
    Output { status: output.status.code(), stdout, stderr: String::new() }
}

/// Compares with the table in `scripted.c`.
#[track_caller]
pub(crate) fn has_the_known_allocations(output: &Output, unfreed_column: &str) {
    let rows = output.rows();
    for (size, count, unfreed, site) in [
        (1001, 1000, 250, "with_malloc"),
        (1002, 100, 0, "with_calloc"),
        (1003, 50, 50, "with_strdup"),
        (1004, 30, 0, "with_alignment"),
        (1005, 200, 0, "on_old_thread"),
        (1006, 300, 0, "on_new_thread"),
        (1007, 70, 0, "in_plugin"),
    ] {
        let of_size = rows.iter().filter(|row| row.number("alloc_size") == size);
        let found: Vec<_> = of_size
            .map(|row| (row.number("n_allocs"), row.number(unfreed_column), row.text("site")))
            .collect();
        assert_eq!(found, [(count, unfreed * size, site)], "{}", output.stdout);
    }
}

/// The blocks and bytes of those that `scripted.c` forgets.
pub(crate) fn freed_from_before(output: &Output) -> (i64, i64) {
    let rows = output.rows();
    let earlier = rows.iter().filter(|row| row.text("site") == "[allocated before attaching]");
    let forgotten = earlier.filter(|row| (1000..=1024).contains(&row.number("alloc_size")));
    forgotten.fold((0, 0), |(blocks, bytes), row| {
        (blocks - row.signed("live_blocks"), bytes - row.signed("growth_bytes"))
    })
}

pub(crate) fn the_counts_are_exact() {
    for name in ["attach/scripted", "attach/scripted-fixed"] {
        let program = Program::of(name, "attached allocate forget");
        let output = attached(&program, "--growth --by size,site --format csv").ok();
        has_the_known_allocations(&output, "live_bytes");
        assert_eq!(freed_from_before(&output), (400, 400_000));
        program.finish();
    }
}

/// The program goes on only once it has its own allocator back.
pub(crate) fn a_process_can_be_recorded_again() {
    let script = "attached allocate say detached say ".repeat(2);
    let mut program = Program::of("attach/scripted", &script);
    for _ in 0..2 {
        let tool = program.spawn_tool("--frees --by size,site");
        assert_eq!(program.line(), "said");
        has_the_known_allocations(&interrupt(tool), "leaked_bytes");
        assert_eq!(program.line(), "said");
    }
    program.finish();
}

pub(crate) fn a_busy_program_is_not_harmed(by_default: u32) {
    let count = attachments(by_default);
    attachments_do_no_harm(KINDS, count / 2);
    attachments_do_no_harm(&KINDS.replace("polling", ""), count / 2);
}

fn attachments(by_default: u32) -> u32 {
    env::var("PROFTALLY_TEST_ATTACHMENTS").map_or(by_default, |count| count.parse().unwrap())
}

/// Every other tool is killed, within a few milliseconds of taking a thread. So is its tracer,
/// unless that could leave an `epoll_wait` interrupted.
pub(crate) fn attachments_do_no_harm(kinds: &str, count: u32) {
    let mut program = Program::of("attach/busy", kinds);
    for round in 0..u64::from(count) {
        if round % 2 == 1 {
            attached(&program, "--frees --duration 10ms --format csv").ok();
            continue;
        }
        let (mut tool, start) = (program.spawn_tool("--frees --by site"), Instant::now());
        while program.tracer().is_none() && start.elapsed() < Duration::from_secs(1) {
            thread::yield_now();
        }
        thread::sleep(Duration::from_micros(round * 997 % 10_000));
        if let Some(tracer) = program.tracer().filter(|_| !kinds.contains("polling")) {
            signal(tracer, Signal::KILL);
        }
        tool.kill().unwrap();
        tool.wait().unwrap();
    }
    signal(program.child.id(), Signal::TERM);
    assert_eq!(program.line(), "unharmed", "{kinds}");
    program.finish();
}
