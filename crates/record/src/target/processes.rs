//! What `/proc` says of processes.

use std::fs;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use proftally_capture::TaskId;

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

/// A process's threads, the first one first. There are none once it has been reaped.
pub(crate) fn threads(pid: i32) -> Vec<TaskId> {
    let entries = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten();
    let tids = entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    tids.map(|tid| TaskId { pid, tid }).collect()
}

pub(super) fn with_stats() -> impl Iterator<Item = (i32, Stat)> {
    all().filter_map(|pid| Some((pid, Stat::read(pid)?)))
}

/// The children of `roots`, their children and so on, each once and without the roots. A process
/// that `is_skipped` hides its own descendants too.
pub(super) fn descendants(roots: &[i32], is_skipped: impl Fn(i32) -> bool) -> Vec<(i32, Stat)> {
    let is_root: HashSet<i32> = roots.iter().copied().collect();
    let mut by_parent: HashMap<i32, Vec<(i32, Stat)>> = HashMap::default();
    for pid in all().filter(|&pid| !is_root.contains(&pid) && !is_skipped(pid)) {
        if let Some(stat) = Stat::read(pid) {
            by_parent.entry(stat.parent).or_default().push((pid, stat));
        }
    }
    let (mut found, mut parents) = (Vec::new(), roots.to_vec());
    while let Some(parent) = parents.pop() {
        for (pid, stat) in by_parent.remove(&parent).unwrap_or_default() {
            parents.push(pid);
            found.push((pid, stat));
        }
    }
    found
}

/// "process 7" or "processes 7, 8", for a message. Of very many, the last are only counted.
pub fn list(pids: &[i32]) -> String {
    const MOST: usize = 8;
    let shown: Vec<String> = pids.iter().take(MOST).map(i32::to_string).collect();
    match pids.len() {
        1 => format!("process {}", shown[0]),
        ..=MOST => format!("processes {}", shown.join(", ")),
        count => format!("processes {} and {} more", shown.join(", "), count - MOST),
    }
}

#[derive(Clone, Copy)]
pub(super) struct Stat {
    pub(super) has_ended: bool,
    pub(super) parent: i32,
    pub(super) session: i32,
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
            session: field(6)? as i32,
            born: field(22)?,
            user: time(field(14)? + field(16)?),
            system: time(field(15)? + field(17)?),
        })
    }
}
