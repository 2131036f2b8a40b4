//! What `/proc` says of a thread.

use std::fs;

use proftally_capture::TaskId;

use super::counters::Scheduling;
use crate::proc_fields::Fields;

/// The scheduler's own counts for the thread's whole life.
pub(super) fn scheduling(tid: i32) -> Option<Scheduling> {
    if let Some(sched) = Fields::read(tid, "sched") {
        let (switches, migrations) =
            (sched.number("nr_switches")?, sched.number("se.nr_migrations")?);
        return Some(Scheduling { switches, migrations });
    }
    let status = Fields::status(tid)?;
    let voluntary: u64 = status.number("voluntary_ctxt_switches")?;
    let involuntary: u64 = status.number("nonvoluntary_ctxt_switches")?;
    Some(Scheduling { switches: voluntary + involuntary, migrations: 0 })
}

/// How often the thread has been given a CPU.
pub(super) fn turns(tid: i32) -> Option<u64> {
    let totals = fs::read_to_string(format!("/proc/{tid}/task/{tid}/schedstat")).ok()?;
    totals.split_whitespace().nth(2)?.parse().ok()
}

/// Whether [`scheduling`] knows of migrations. Before Linux 6.15 that takes `CONFIG_SCHED_DEBUG`.
pub(super) fn has_migrations() -> bool {
    fs::exists("/proc/self/sched").unwrap_or(false)
}

/// Whether `/proc` numbers processes as we do, which it does not for another pid namespace.
pub(super) fn is_of_our_namespace() -> bool {
    fs::read_link("/proc/self").is_ok_and(|pid| pid.as_os_str() == &*std::process::id().to_string())
}

/// The strings of `cmdline` or `environ`.
pub(super) fn strings(TaskId { pid, .. }: TaskId, file: &str) -> Vec<Vec<u8>> {
    let bytes = fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default();
    let strings = bytes.split_inclusive(|&byte| byte == 0);
    strings.map(|string| string.strip_suffix(&[0]).unwrap_or(string).to_vec()).collect()
}
