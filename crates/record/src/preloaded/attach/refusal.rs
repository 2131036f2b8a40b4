//! Says why a process cannot be entered, and what would allow it.

use std::time::Duration;
use std::{env, fs, process};

use proftally_capture::TaskId;
use rustix::process::geteuid;

use super::Failure;
use super::process::living_thread;
use crate::outside::procfs;
use crate::preloaded::unseen;
use crate::proc_fields::Fields;
use crate::target::processes;

/// Set to 1, it has us enter a process whatever its seccomp filter might do.
const DESPITE_SECCOMP: &str = "PROFTALLY_DESPITE_SECCOMP";

fn status_of(pid: i32) -> Fields {
    Fields::status(living_thread(pid).tid).unwrap_or_default()
}

fn seccomp(status: &Fields) -> [Option<u32>; 2] {
    [status.number("Seccomp"), status.number("Seccomp_filters")]
}

pub(super) fn runs(pid: i32) -> bool {
    !procfs::has_ended(living_thread(pid))
}

/// Refuses a process that entering would harm, or in which nothing could be recorded.
pub(super) fn check(pid: i32) -> Result<(), Failure> {
    let status = status_of(pid);
    let program = procfs::path(living_thread(pid), "exe");
    let has_other_filter = status.number::<u32>("Seccomp").is_some_and(|mode| mode != 0)
        && seccomp(&status) != seccomp(&status_of(process::id() as i32));
    let cause = if let Some(cause) = unseen::obstacle_in_running(program.as_ref()) {
        cause
    } else if let Some(tracer) = status.tracer().filter(|&tracer| is_debugger(tracer)) {
        format!("process {tracer} is tracing it; end that debugger first")
    } else if status.text("State").is_some_and(|state| state.starts_with('T')) {
        format!("it is stopped; `kill -CONT {pid}` continues it")
    } else if status.text("x86_Thread_features").is_some_and(|it| it.contains("shstk")) {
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
fn is_debugger(tracer: i32) -> bool {
    let name = |pid: i32| procfs::name(TaskId { pid, tid: pid });
    name(tracer).is_some_and(|tracer| Some(tracer) != name(process::id() as i32))
}

pub(super) fn why_denied(pid: i32) -> String {
    let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    let (status, us) = (status_of(pid), geteuid().as_raw().to_string());
    let users = status.text("Uid").unwrap_or_default();
    let is_ours = users.split_whitespace().take(3).all(|user| user == us);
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
