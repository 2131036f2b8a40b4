//! Which threads, times and events a report keeps.

use std::ops::Range;

use anyhow::bail;
use clap::Args;
use proftally_track::Folding;
use regex::Regex;

use crate::time::Window;

/// The threads and times to keep.
#[derive(Args, Clone, Debug)]
#[command(about = None, long_about = None)]
pub struct Filter {
    /// Keep these processes
    #[arg(long = "pid", value_name = "PID,...", value_delimiter = ',', help_heading = "Filter")]
    pids: Vec<i32>,
    /// Keep these threads
    #[arg(long = "tid", value_name = "TID,...", value_delimiter = ',', help_heading = "Filter")]
    tids: Vec<i32>,
    /// Keep the processes whose name matches
    #[arg(long, value_name = "REGEX", help_heading = "Filter")]
    process: Option<Regex>,
    /// Keep the threads whose name matches
    #[arg(long, value_name = "REGEX", help_heading = "Filter")]
    thread: Option<Regex>,
    /// Keep this time, as in 1.5s..2s or 14:03:07.2..14:03:08; either end may be left out
    #[arg(long, value_name = "START..END", value_parser = Window::parse, help_heading = "Filter")]
    pub(crate) time: Option<Window>,
}

/// A thread as a filter sees it: its pid, its tid, its process's name and its own.
pub type Task<'a> = (Option<i32>, Option<i32>, Option<&'a str>, Option<&'a str>);

impl Filter {
    /// Whether `--time` was given.
    pub fn has_window(&self) -> bool {
        self.time.is_some()
    }

    /// The nanoseconds since the capture's start to keep, unless they depend on the time of day.
    pub fn window(&self) -> Option<Range<u64>> {
        self.time.as_ref()?.elapsed()
    }

    /// Whether a thread is kept.
    pub fn keeps(&self, (pid, tid, process, thread): Task<'_>) -> bool {
        let matches = |pattern: &Option<Regex>, name: Option<&str>| {
            pattern.as_ref().is_none_or(|pattern| name.is_some_and(|name| pattern.is_match(name)))
        };
        self.keeps_ids(pid, tid) && matches(&self.process, process) && matches(&self.thread, thread)
    }

    /// Refuses a filter that a capture with these threads cannot serve.
    pub fn check<'a>(
        &self,
        has_times: bool,
        threads: impl IntoIterator<Item = Task<'a>>,
    ) -> anyhow::Result<()> {
        if self.time.is_some() && !has_times {
            bail!("--time needs the time of each event, which this capture does not keep");
        }
        let mut needs_pids = !self.pids.is_empty();
        let mut needs_tids = !self.tids.is_empty();
        let mut needs_processes = self.process.is_some();
        let mut needs_threads = self.thread.is_some();
        let mut lacking = None;
        for (pid, tid, process, thread) in threads {
            needs_pids &= pid.is_none();
            needs_tids &= tid.is_none();
            needs_processes &= process.is_none();
            needs_threads &= thread.is_none();
            lacking = if needs_pids {
                Some("--pid needs process ids")
            } else if needs_tids {
                Some("--tid needs thread ids")
            } else if needs_processes {
                Some("--process needs the names of processes")
            } else if needs_threads {
                Some("--thread needs the names of threads")
            } else {
                return Ok(());
            };
        }
        match lacking {
            Some(need) => bail!("{need}, which this capture does not keep"),
            None => Ok(()),
        }
    }

    /// How threads that have ended can be added up, if the report would allow `folding`.
    pub fn folding(&self, folding: Folding) -> Option<Folding> {
        self.tids.is_empty().then_some(Folding {
            by_process: folding.by_process || !self.pids.is_empty(),
            by_name: folding.by_name || self.thread.is_some(),
        })
    }

    pub(crate) fn has_ids(&self) -> bool {
        !self.pids.is_empty() || !self.tids.is_empty()
    }

    pub(crate) fn keeps_ids(&self, pid: Option<i32>, tid: Option<i32>) -> bool {
        let has =
            |ids: &[i32], id: Option<i32>| ids.is_empty() || id.is_some_and(|id| ids.contains(&id));
        has(&self.pids, pid) && has(&self.tids, tid)
    }
}

/// Whether `--event wanted` means the event of this name: `cycles` also means `cycles:u` and
/// `cpu_core/cycles/`.
pub fn event_matches(wanted: &str, name: &str) -> bool {
    let has_modifiers = |name: &str| {
        name.strip_prefix(wanted).is_some_and(|it| it.starts_with(':') || wanted.ends_with('/'))
    };
    if name.split('/').take(2).chain([name]).any(|name| name == wanted || has_modifiers(name)) {
        return true;
    }
    // perf writes `cycles:P` as `cpu_core/cycles/P` for one PMU, and adds `u` for an ordinary user.
    let Some((event, modifiers)) = wanted.rsplit_once(':') else { return false };
    let name_modifiers = name.trim_end_matches('/').rsplit([':', '/']).next().unwrap_or_default();
    let may_gain_u = !modifiers.contains(['u', 'k', 'h']);
    event_matches(event, name)
        && (name_modifiers == modifiers || may_gain_u && name_modifiers == format!("{modifiers}u"))
}

/// An event's name without the mark that an ordinary user's recording gives it.
pub fn unrestricted(event: &str) -> &str {
    if event.ends_with("/u") {
        &event[..event.len() - 1]
    } else {
        event.strip_suffix(":u").unwrap_or(event)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_is_meant_with_any_modifiers_and_on_any_pmu() {
        for name in ["cycles", "cycles:ppp", "cpu_core/cycles/", "cpu_atom/cycles:u/"] {
            assert!(event_matches("cycles", name), "{name}");
        }
        for name in ["cycles:P", "cycles:Pu", "cpu_core/cycles/P", "cpu_atom/cycles:Pu/"] {
            assert!(event_matches("cycles:P", name) && !event_matches("cycles:p", name), "{name}");
        }
        assert!(event_matches("page-faults/period=10/", "page-faults/period=10/u"));
        assert!(!event_matches("cycles", "ref-cycles") && !event_matches("cycles:u", "cycles:k"));
    }
}
