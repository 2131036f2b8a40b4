//! A thread's `status` and `sched` in `/proc`.

use std::fs::File;
use std::io::Read;

/// A file of `NAME: VALUE` lines.
#[derive(Default)]
pub(crate) struct Fields(String);

impl Fields {
    pub(crate) fn status(tid: i32) -> Option<Self> {
        Self::read(tid, "status")
    }

    /// The directory under `task` is about the thread alone, and cheaper than its process's.
    pub(crate) fn read(tid: i32, file: &str) -> Option<Self> {
        let mut bytes = Vec::with_capacity(4096);
        File::open(format!("/proc/{tid}/task/{tid}/{file}")).ok()?.read_to_end(&mut bytes).ok()?;
        Some(Self(String::from_utf8_lossy(&bytes).into_owned()))
    }

    /// The last line of that name counts, since the first one holds a name that the thread chose.
    pub(crate) fn text(&self, name: &str) -> Option<&str> {
        let mut lines = self.0.lines().rev();
        lines
            .find_map(|line| line.strip_prefix(name)?.trim_start().strip_prefix(':'))
            .map(str::trim)
    }

    pub(crate) fn number<T: std::str::FromStr>(&self, name: &str) -> Option<T> {
        self.text(name)?.parse().ok()
    }

    /// In bytes, from a line such as `VmHWM`.
    pub(crate) fn size(&self, name: &str) -> Option<u64> {
        Some(self.text(name)?.trim_end_matches("kB").trim().parse::<u64>().ok()? << 10)
    }

    /// The thread's id in each pid namespace, from ours inwards.
    pub(crate) fn nested_ids(&self) -> Option<Vec<i32>> {
        self.text("NSpid")?.split_whitespace().map(|id| id.parse().ok()).collect()
    }

    /// The real and the effective id, from `Uid` or `Gid`.
    pub(crate) fn ids(&self, name: &str) -> Option<(u32, u32)> {
        let mut ids = self.text(name)?.split_whitespace();
        Some((ids.next()?.parse().ok()?, ids.next()?.parse().ok()?))
    }

    /// Whether a mask such as `SigIgn` has the signal.
    pub(crate) fn has_signal(&self, name: &str, signal: i32) -> bool {
        let mask = self.text(name).and_then(|mask| u128::from_str_radix(mask, 16).ok());
        mask.is_some_and(|mask| mask >> (signal - 1) & 1 == 1)
    }

    pub(crate) fn is_zombie(&self) -> bool {
        self.text("State").is_some_and(|state| state.starts_with(['Z', 'X']))
    }

    /// Whether its process has pid 1 in its own namespace.
    pub(crate) fn is_init(&self) -> bool {
        self.text("NStgid").is_some_and(|pids| pids.split_whitespace().last() == Some("1"))
    }

    pub(crate) fn tracer(&self) -> Option<i32> {
        self.number("TracerPid").filter(|&pid| pid != 0)
    }

    pub(crate) fn is_traced_by_us(&self) -> bool {
        self.tracer() == Some(std::process::id() as i32)
    }
}
