//! What `/proc` says of a thread.

use std::fs::{self, File};
use std::io::Read;

use proftally_capture::TaskId;

use super::counters::Scheduling;

/// A file of `NAME: VALUE` lines.
pub(super) struct Fields(String);

impl Fields {
    pub(super) fn status(tid: i32) -> Option<Self> {
        Self::read(tid, "status")
    }

    /// The directory under `task` is about the thread alone, and cheaper than its process's.
    fn read(tid: i32, file: &str) -> Option<Self> {
        let mut bytes = Vec::with_capacity(4096);
        File::open(format!("/proc/{tid}/task/{tid}/{file}")).ok()?.read_to_end(&mut bytes).ok()?;
        Some(Self(String::from_utf8_lossy(&bytes).into_owned()))
    }

    /// The last line of that name counts, since the first one holds a name that the thread chose.
    fn text(&self, name: &str) -> Option<&str> {
        let mut lines = self.0.lines().rev();
        lines
            .find_map(|line| line.strip_prefix(name)?.trim_start().strip_prefix(':'))
            .map(str::trim)
    }

    pub(super) fn number<T: std::str::FromStr>(&self, name: &str) -> Option<T> {
        self.text(name)?.parse().ok()
    }

    /// The real and the effective id, from `Uid` or `Gid`.
    pub(super) fn ids(&self, name: &str) -> Option<(u32, u32)> {
        let mut ids = self.text(name)?.split_whitespace();
        Some((ids.next()?.parse().ok()?, ids.next()?.parse().ok()?))
    }

    /// Whether a mask such as `SigIgn` has the signal.
    pub(super) fn has_signal(&self, name: &str, signal: i32) -> bool {
        let mask = self.text(name).and_then(|mask| u128::from_str_radix(mask, 16).ok());
        mask.is_some_and(|mask| mask >> (signal - 1) & 1 == 1)
    }

    pub(super) fn is_zombie(&self) -> bool {
        self.text("State").is_some_and(|state| state.starts_with(['Z', 'X']))
    }

    /// Whether its process has pid 1 in its own namespace.
    pub(super) fn is_init(&self) -> bool {
        self.text("NStgid").is_some_and(|pids| pids.split_whitespace().last() == Some("1"))
    }

    pub(super) fn tracer(&self) -> Option<i32> {
        self.number("TracerPid").filter(|&pid| pid != 0)
    }

    pub(super) fn is_traced_by_us(&self) -> bool {
        self.tracer() == Some(std::process::id() as i32)
    }
}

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
    Fields::read(tid, "schedstat")?.0.split_whitespace().nth(2)?.parse().ok()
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
