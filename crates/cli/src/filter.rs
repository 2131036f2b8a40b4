//! Which threads, times and events a report keeps.

use std::ops::Range;

use anyhow::bail;
use clap::Args;
use regex::Regex;

use crate::options::parse_time;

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
    /// Keep this time since the capture's start, as in 1.5s..2s; either end may be left out
    #[arg(long, value_name = "START..END", value_parser = parse_window, help_heading = "Filter")]
    time: Option<Range<u64>>,
}

/// A thread as a filter sees it: its pid, its tid, its process's name and its own.
pub type Task<'a> = (Option<i32>, Option<i32>, Option<&'a str>, Option<&'a str>);

impl Filter {
    /// The nanoseconds since the capture's start to keep.
    pub fn window(&self) -> Option<Range<u64>> {
        self.time.clone()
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
        let mut unserved = [
            (!self.pids.is_empty()).then_some("--pid needs process ids"),
            (!self.tids.is_empty()).then_some("--tid needs thread ids"),
            self.process.as_ref().map(|_| "--process needs the names of processes"),
            self.thread.as_ref().map(|_| "--thread needs the names of threads"),
        ];
        let mut is_empty = true;
        for (pid, tid, process, thread) in threads {
            let known = [pid.is_some(), tid.is_some(), process.is_some(), thread.is_some()];
            unserved.iter_mut().zip(known).filter(|it| it.1).for_each(|(need, _)| *need = None);
            is_empty = false;
            if unserved == [None; 4] {
                break;
            }
        }
        match unserved.into_iter().flatten().next() {
            Some(need) if !is_empty => bail!("{need}, which this capture does not keep"),
            _ => Ok(()),
        }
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
    name.split('/').take(2).chain([name]).any(|name| name == wanted || has_modifiers(name))
}

/// An event's name without the mark that an ordinary user's recording gives it.
pub fn unrestricted(event: &str) -> &str {
    let without_u = event.strip_suffix('u');
    let after_terms = without_u.filter(|name| name.ends_with('/'));
    after_terms.or_else(|| without_u?.strip_suffix(':')).unwrap_or(event)
}

fn parse_window(text: &str) -> Result<Range<u64>, String> {
    let (start, end) = text.split_once("..").ok_or("expected START..END, as in 1.5s..2s")?;
    let nanoseconds = |text: &str, open: u64| match text.trim() {
        "" => Ok(open),
        time => {
            u64::try_from(parse_time(time)?.as_nanos()).map_err(|_| format!("{time} is too long"))
        }
    };
    let window = nanoseconds(start, 0)?..nanoseconds(end, u64::MAX)?;
    if window.is_empty() { Err("the start must lie before the end".into()) } else { Ok(window) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_takes_units_fractions_and_open_ends() {
        assert_eq!(parse_window("1.5s..2"), Ok(1_500_000_000..2_000_000_000));
        assert_eq!(parse_window("..250us"), Ok(0..250_000));
        assert_eq!(parse_window("0.1ms.."), Ok(100_000..u64::MAX));
        assert!(parse_window("2s..1s").is_err() && parse_window("1s").is_err());
    }

    #[test]
    fn an_event_is_meant_with_any_modifiers_and_on_any_pmu() {
        for name in ["cycles", "cycles:ppp", "cpu_core/cycles/", "cpu_atom/cycles:u/"] {
            assert!(event_matches("cycles", name), "{name}");
        }
        assert!(event_matches("page-faults/period=10/", "page-faults/period=10/u"));
        assert!(!event_matches("cycles", "ref-cycles") && !event_matches("cycles:u", "cycles:k"));
    }
}
