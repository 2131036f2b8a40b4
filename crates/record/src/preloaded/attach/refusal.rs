//! Says why a process cannot be entered, and what would allow it.

use std::time::Duration;
use std::{env, fs};

use proftally_capture::TaskId;
use rustix::process::geteuid;

use super::Failure;
use super::process::living_thread;
use crate::outside::procfs;
use crate::preloaded::unseen;
use crate::target::processes;

/// Set to 1, it has us enter a process whatever its seccomp filter might do.
const DESPITE_SECCOMP: &str = "PROFTALLY_DESPITE_SECCOMP";

/// A `status` file of `/proc`.
struct Status(String);

impl Status {
    fn read(path: &str) -> Self {
        Self(String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned())
    }

    fn of(pid: i32) -> Self {
        Self::read(&procfs::path(living_thread(pid), "status"))
    }

    fn field(&self, name: &str) -> &str {
        let mut lines = self.0.lines();
        lines.find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).unwrap_or("").trim()
    }

    fn seccomp(&self) -> [&str; 2] {
        [self.field("Seccomp"), self.field("Seccomp_filters")]
    }
}

/// The id that a thread has in its own pid namespace.
pub(super) fn inner_id(task: TaskId) -> Option<u32> {
    Status::read(&procfs::path(task, "status")).field("NSpid").rsplit('\t').next()?.parse().ok()
}

pub(super) fn runs(pid: i32) -> bool {
    !matches!(procfs::state(living_thread(pid)), None | Some(b'Z' | b'X'))
}

/// Refuses a process that entering would harm, or in which nothing could be recorded.
pub(super) fn check(pid: i32) -> Result<(), Failure> {
    let status = Status::of(pid);
    let program = procfs::path(living_thread(pid), "exe");
    let has_other_filter = !matches!(status.field("Seccomp"), "" | "0")
        && status.seccomp() != Status::read("/proc/self/status").seccomp();
    let cause = if let Some(cause) = unseen::obstacle_in_running(program.as_ref()) {
        cause
    } else if is_debugger(status.field("TracerPid")) {
        format!("process {} is tracing it; end that debugger first", status.field("TracerPid"))
    } else if status.field("State").starts_with('T') {
        format!("it is stopped; `kill -CONT {pid}` continues it")
    } else if status.field("x86_Thread_features").contains("shstk") {
        "it has a shadow stack, which forbids calls from outside; start it under this tool".into()
    } else if has_other_filter && env::var_os(DESPITE_SECCOMP).is_none_or(|value| value != "1") {
        format!(
            "its seccomp filter might kill it for the recorder's system calls. Attach from inside \
             its container, or set {DESPITE_SECCOMP}=1 if the filter only fails calls, as \
             Docker's does"
        )
    } else {
        return Ok(());
    };
    Err(Failure::Refused(cause))
}

/// Another run of this tool lets go again in a moment.
fn is_debugger(tracer: &str) -> bool {
    let name = |process: &str| fs::read(format!("/proc/{process}/comm")).ok();
    !tracer.is_empty() && name(tracer).is_some_and(|tracer| Some(tracer) != name("self"))
}

pub(super) fn why_denied(pid: i32) -> String {
    let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    let (status, us) = (Status::of(pid), geteuid().as_raw().to_string());
    let is_ours = status.field("Uid").split_whitespace().take(3).all(|user| user == us);
    match scope.trim() {
        "3" => "kernel.yama.ptrace_scope=3 forbids tracing until the next boot".into(),
        _ if geteuid().is_root() => {
            "root lacks CAP_SYS_PTRACE here (in a container, `--cap-add SYS_PTRACE` gives it), \
             or a security module forbids tracing"
                .into()
        }
        _ if !is_ours => "it is another user's; attach as that user or as root".into(),
        level @ ("1" | "2") => format!(
            "kernel.yama.ptrace_scope={level} forbids tracing it; attach as root, or allow it \
             with `sudo sysctl kernel.yama.ptrace_scope=0`"
        ),
        _ => "it has changed its user or made itself undumpable; attach as root".into(),
    }
}

pub(super) fn why_no_safe_point(pid: i32, patience: Duration) -> String {
    if !runs(pid) {
        return "it has ended".into();
    }
    let is_stuck = |task: TaskId| procfs::state(task) != Some(b'R');
    let advice = if processes::threads(pid).into_iter().all(is_stuck) {
        format!("`hitprof --wall --attach {pid}` shows what they wait for")
    } else {
        "try again, or start it under this tool".into()
    };
    format!(
        "in {} s none of its threads came to a point where it is safe to load a library: outside \
         libc, the allocator and signal handlers, or waiting for input or time, and not in a long \
         write; {advice}",
        patience.as_secs()
    )
}
