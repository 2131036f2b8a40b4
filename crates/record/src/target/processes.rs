//! What `/proc` says of processes.

use std::fs;
use std::time::Duration;

/// The id of every process.
pub(crate) fn all() -> impl Iterator<Item = i32> {
    let entries = fs::read_dir("/proc").into_iter().flatten();
    entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
}

pub(crate) fn is_running(pid: i32) -> bool {
    Stat::read(pid).is_some_and(|stat| !stat.has_ended)
}

/// Whether the process runs and has a program loaded, which gives it a command line.
pub(crate) fn runs_a_program(pid: i32) -> bool {
    fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|words| !words.is_empty())
}

/// The children of `root`, their children and so on.
pub(super) fn descendants(root: i32) -> Vec<(i32, Stat)> {
    let mut others: Vec<_> = all().filter_map(|pid| Some((pid, Stat::read(pid)?))).collect();
    let (mut found, mut parents) = (Vec::new(), vec![root]);
    while let Some(parent) = parents.pop() {
        for (pid, stat) in others.extract_if(.., |(_, stat)| stat.parent == parent) {
            parents.push(pid);
            found.push((pid, stat));
        }
    }
    found
}

#[derive(Clone, Copy)]
pub(super) struct Stat {
    pub(super) has_ended: bool,
    parent: i32,
    /// Tells the process from a later one with the same pid.
    pub(super) born: u64,
    pub(super) user: Duration,
    pub(super) system: Duration,
}

impl Stat {
    pub(super) fn read(pid: i32) -> Option<Self> {
        let bytes = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let text = String::from_utf8_lossy(&bytes);
        let after_name: Vec<&str> = text.rsplit_once(')')?.1.split_whitespace().collect();
        // Numbered as in proc_pid_stat(5), where the state is the third.
        let field = |number: usize| after_name.get(number - 3)?.parse::<u64>().ok();
        let time = |ticks: u64| {
            Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second())
        };
        Some(Self {
            // A first thread that exits before the others is a zombie too.
            has_ended: matches!(*after_name.first()?, "Z" | "X") && field(20)? <= 1,
            parent: field(4)? as i32,
            born: field(22)?,
            user: time(field(14)? + field(16)?),
            system: time(field(15)? + field(17)?),
        })
    }
}
