//! Every thread gets its own counts, and the program behaves as it does alone.
//!
//! The guests run these tests too, on other kernels and as an ordinary user.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use proftally_tests::{Output, Run, fixture, scratch, skip, tool, tool_path};

use crate::csv;

fn has_perf_events() -> bool {
    let is_allowed = Run::new(fixture("counting/may-perf")).output().status == Some(0);
    if !is_allowed {
        skip("perf events are forbidden here");
    }
    is_allowed
}

pub(crate) fn count(options: &str, scene: &str) -> Run {
    csv("read-values").args(options).arg("--").arg(fixture("counting/scenes")).args(scene)
}

/// The page faults of the threads of one name, or of the unknown row for none.
pub(crate) fn faults(output: &Output, thread: &str) -> u64 {
    let rows = output.rows().into_iter().filter(|row| row.text("event").starts_with("page-faults"));
    rows.filter(|row| row.text("thread") == thread).map(|row| row.number("value")).sum()
}

/// Starting a thread takes a few faults of its own.
#[track_caller]
pub(crate) fn assert_three_threads(output: &Output) {
    for pages in [100, 200, 300] {
        let counted = faults(output, &format!("touch-{pages}"));
        assert!((pages..pages + 30).contains(&counted), "{}{}", output.stdout, output.stderr);
    }
}

#[track_caller]
fn assert_exact(output: &Output) {
    assert_three_threads(output);
    assert!(output.rows().iter().all(|row| !row.text("tid").is_empty()), "{}", output.stdout);
}

/// Starts a program with all its streams piped.
pub(crate) fn spawn(command: &mut Command) -> Child {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

/// Waits for a line from a program that then says nothing until it is prompted.
#[track_caller]
pub(crate) fn expect_line(stream: &mut Option<impl Read>, expected: &str) {
    let mut line = String::new();
    BufReader::new(stream.as_mut().unwrap()).read_line(&mut line).unwrap();
    assert_eq!(line.trim_end(), expected);
}

/// Signals a process of ours or, with a minus sign, its group.
pub(crate) fn kill(signal: &str, target: &str) {
    Run::new("sh").arg("-c").arg(format!("kill -s {signal} -- {target}")).ok();
}

fn finish(child: Child) -> Output {
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Output {
        status: output.status.code(),
        stdout: text(output.stdout),
        stderr: text(output.stderr),
    }
}

#[track_caller]
fn wait_until(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed().as_secs() < 100, "it never happened");
        sleep(Duration::from_millis(20));
    }
}

/// The tool's helper process is ready when it traces every thread, or else has mapped a ring.
pub(crate) fn wait_until_attached(tool: &Child, process: &Child) {
    let read = |path: String| fs::read_to_string(path).unwrap_or_default();
    wait_until(|| {
        let mut threads = fs::read_dir(format!("/proc/{}/task", process.id())).unwrap().flatten();
        let children = read(format!("/proc/{0}/task/{0}/children", tool.id()));
        let has_ring = |pid| read(format!("/proc/{pid}/maps")).contains("[perf_event]");
        threads.all(|it| !read(format!("{}/status", it.path().display())).contains("TracerPid:\t0"))
            || children.split_whitespace().any(has_ring)
    });
}

/// Attaches to a process that then starts three threads, which still run when the tool leaves.
pub(crate) fn count_attached() -> Output {
    let mut process = spawn(Command::new(fixture("counting/scenes")).arg("on-request"));
    expect_line(&mut process.stdout, "ready");
    let mut command = Command::new("env");
    command.arg("--default-signal").arg(tool_path("read-values"));
    let tool = spawn(command.args(["--format", "csv", "--attach", &process.id().to_string()]));
    wait_until_attached(&tool, &process);
    process.stdin.as_mut().unwrap().write_all(b"x").unwrap();
    expect_line(&mut process.stdout, "done");
    kill("INT", &tool.id().to_string());
    let output = finish(tool);
    assert_eq!(output.status, Some(0), "{}", output.stderr);
    assert!(process.wait().unwrap().success());
    output
}

#[test]
fn threads_are_exact_also_after_vfork() {
    if has_perf_events() {
        assert_exact(&count("", "threads").ok());
        assert_exact(&count("-e page-faults", "vfork").ok());
    }
}

#[test]
fn a_thread_that_execs_takes_its_counts_to_the_first_ones_row() {
    if has_perf_events() {
        let output = count("-e page-faults", "thread-exec").ok();
        assert_exact(&output);
        assert_eq!(output.rows().len(), 4);
        assert!((400..800).contains(&faults(&output, "scenes")), "{}", output.stdout);
    }
}

#[test]
fn threads_that_outlive_the_command_have_their_own_rows() {
    if has_perf_events() {
        let (input, _keeps_the_daemon_alive) = std::io::pipe().unwrap();
        let output = count("", "daemon").stdin(input).ok();
        assert_exact(&output);
        assert!(output.stderr.contains("left 1 process"), "{}", output.stderr);
    }
}

#[test]
fn threads_that_outlive_an_attachment_have_their_own_rows() {
    let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    if !has_perf_events() {
        return;
    }
    let output = count_attached();
    if output.stderr.contains("ptrace is forbidden") {
        assert!(scope.trim() >= "1", "{}", output.stderr);
        assert_nothing_is_missing(&output);
    } else {
        assert_exact(&output);
    }
}

/// What inherited counters promise on any kernel: each thread's row, and an exact total.
#[track_caller]
pub(crate) fn assert_nothing_is_missing(output: &Output) {
    let names = ["touch-100", "touch-200", "touch-300", ""];
    let total: u64 = names.iter().map(|name| faults(output, name)).sum();
    assert!((600..700).contains(&total), "{}{}", output.stdout, output.stderr);
    assert!(faults(output, "") == 0 || output.stderr.contains("unknown row"), "{}", output.stderr);
}

#[test]
fn without_tracing_the_total_is_exact_and_lasting_threads_have_their_counts() {
    if has_perf_events() {
        assert_nothing_is_missing(&count("--no-ptrace", "threads").ok());
        assert_three_threads(&count("--no-ptrace", "slow").ok());
    }
}

/// The thread stops for the tracer at its start and at each signal, which `getrusage` counts.
#[test]
fn stops_for_the_tracer_are_not_the_programs_context_switches() {
    if !has_perf_events() {
        return;
    }
    for event in ["context-switches", "context-switches:u"] {
        let output = count(&format!("-e {event}"), "naps 50").ok();
        let told = output.stderr.lines().find_map(|line| line.strip_prefix("switches "));
        let own = told.unwrap().parse::<u64>().unwrap() - 51;
        let counted = output.sums("thread", "value")["napper"];
        // It can be preempted before its first stop, and after it has called `getrusage`.
        assert!(own > 25 && counted.abs_diff(own) <= 5, "{counted} against {own}");
    }
}

#[test]
fn job_control_and_signals_work_as_they_do_alone() {
    if !has_perf_events() {
        return;
    }
    let scenes = fixture("counting/scenes");
    let alone = Run::new(&scenes).arg("jobs").ok().stdout;
    assert!(alone.contains("50 signals, sum 1275") && alone.contains(", 0 beats"), "{alone}");
    assert_eq!(tool("read-values").arg("--").arg(&scenes).arg("jobs").ok().stdout, alone);
    if cfg!(target_arch = "x86_64") {
        let output = tool("read-values").arg("--").arg(&scenes).arg("ignored").ok();
        assert_eq!(output.stdout, "epoll_wait gave 0\n");
    }
}

/// Ctrl-Z stops the tool too, and the program's handler must run meanwhile.
#[test]
fn the_program_handles_a_suspension_while_the_tool_is_stopped() {
    if !has_perf_events() {
        return;
    }
    let directory = scratch();
    let report = directory.path().join("report.csv");
    let mut command = Command::new("env");
    command.arg("--default-signal").arg(tool_path("read-values")).args(["--format", "csv", "-o"]);
    command.arg(&report).arg("--").arg(fixture("counting/scenes")).arg("suspend");
    let mut tool = spawn(command.process_group(0));
    expect_line(&mut tool.stdout, "ready");
    let (pid, group) = (tool.id(), format!("-{}", tool.id()));
    kill("TSTP", &group);
    expect_line(&mut tool.stdout, "suspending");
    wait_until(|| fs::read_to_string(format!("/proc/{pid}/stat")).unwrap().contains(") T "));
    // The program may not have stopped itself yet, so one `SIGCONT` can come too early.
    while tool.try_wait().unwrap().is_none() {
        kill("CONT", &group);
        sleep(Duration::from_millis(200));
    }
    assert_exact(&Output { stdout: fs::read_to_string(report).unwrap(), ..finish(tool) });
}

#[test]
fn a_debugger_can_trace_what_it_starts() {
    if !has_perf_events() {
        return;
    }
    for script in ["exec \"$0\" run \"$1\"", "\"$0\" run \"$1\" || exit"] {
        let run = csv("read-values").args("-- sh -c").arg(script);
        let output = run.arg(fixture("counting/debugger")).arg(fixture("counting/scenes")).ok();
        assert!(output.stderr.contains("may be a debugger"), "{}", output.stderr);
        assert_nothing_is_missing_beside(&output, "scenes");
    }
}

/// Likewise, where the unknown row can also hold a part of one program's first thread.
#[track_caller]
fn assert_nothing_is_missing_beside(output: &Output, program: &str) {
    let names = ["touch-100", "touch-200", "touch-300", "", program];
    let total: u64 = names.iter().map(|name| faults(output, name)).sum();
    assert!((630..900).contains(&total), "{}{}", output.stdout, output.stderr);
}

/// The debugger becomes the sleeper's parent, which satisfies Yama.
#[test]
fn a_debugger_can_attach_to_a_process_that_we_trace() {
    if has_perf_events() {
        let script = "sleep 3 >&- 2>&- & exec \"$0\" attach $!";
        // At times the debugger starts before the sleeper has run at all.
        for _ in 0..20 {
            tool("read-values").args("-- sh -c").arg(script).arg(fixture("counting/debugger")).ok();
        }
    }
}

#[test]
fn a_program_under_a_debugger_is_counted_with_a_note() {
    if has_perf_events() {
        let run = Run::new(fixture("counting/debugger")).arg("run").arg(tool_path("read-values"));
        let output = run.args("--format csv -o - --").arg(fixture("counting/scenes")).ok();
        assert!(output.stderr.contains("a debugger has it"), "{}", output.stderr);
        assert_nothing_is_missing(&output);
    }
}

/// Runs a sanitizer's build as the command, after an `exec` and as a shell's child.
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
pub(crate) fn assert_sanitizer_is_unharmed(program: &std::path::Path) {
    for wrapper in [&[][..], &["env"], &["sh", "-c", "\"$0\" || exit"]] {
        let run = wrapper.iter().fold(csv("read-values").arg("--"), Run::arg);
        let output = run.arg(program).ok();
        assert!(output.stderr.contains("LeakSanitizer fails in a traced"), "{}", output.stderr);
        let total = faults(&output, "touch-300") + faults(&output, "");
        assert!(total >= 300, "{}", output.stdout);
    }
}

/// Needs root. The user nobody runs programs that belong to others, alone and under the tool.
pub(crate) fn assert_set_id_programs_keep_their_privileges() {
    let directory = scratch();
    // The tool is copied only if it lies out of that user's reach, since that is slow in a guest.
    let install = "chmod 755 .; ln -s \"$1\" tool
        setpriv --reuid 65534 test -x tool || cp --remove-destination \"$1\" tool
        for mode in 4755 4711 2755; do cp \"$0\" $mode; chown 1234:4321 $mode; chmod $mode $mode; done
        echo '#!./4755 option' > script; chmod 755 script";
    let run = Run::new("sh").dir(&directory).arg("-ec").arg(install);
    run.arg(fixture("counting/identity")).arg(tool_path("read-values")).ok();
    let as_nobody = || {
        let run = Run::new("setpriv").dir(&directory).env("GREETING", "hello");
        run.args("--reuid 65534 --regid 65534 --clear-groups")
    };
    for command in [
        &["./4755", "", "a b"][..],
        &["env", "./4711", "", "a b"],
        &["sh", "-c", "./2755 a; ./script b; ./4711 c; exit $?"],
    ] {
        let alone = command.iter().fold(as_nobody(), Run::arg).exits(7).stdout;
        if alone.contains("65534:65534") {
            return skip("set-id has no effect in the temporary directory");
        }
        let output = command.iter().fold(as_nobody().args("./tool --"), Run::arg).exits(7);
        assert_eq!(output.stdout, alone);
        assert!(output.stderr.contains("and its children are not recorded"), "{}", output.stderr);
    }
}
