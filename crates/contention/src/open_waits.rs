//! Waits that had not ended when the capture did, and the deadlocks among them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use proftally_capture::Metric;
use proftally_profile::{Entry, Profile, UNKNOWN};
use proftally_table::{Content, file_name, printable};

use crate::waits::{is_blocking, object_name, thread_name};

const NAMED_IN_A_WARNING: usize = 3;
const FRAMES: usize = 12;

/// For every form of report: that waits are open, and each cycle among them.
pub(crate) fn warnings(profile: &Profile) -> Vec<String> {
    let open = open(profile);
    let count: u64 = open.iter().map(|entry| entry.metric(Metric::OpenWaits)).sum();
    let mut named: Vec<String> =
        open.iter().take(NAMED_IN_A_WARNING).map(|&it| describe(it)).collect();
    named.extend((open.len() > NAMED_IN_A_WARNING).then(|| "…".to_owned()));
    let still_open = (count > 0).then(|| {
        format!(
            "waits still open at the end, whose time is in no total: {count} ({})",
            named.join("; ")
        )
    });
    let deadlocks = cycles(&open).into_iter().map(|cycle| {
        let steps: Vec<String> = cycle.into_iter().map(describe).collect();
        format!("deadlock: {}", steps.join("; "))
    });
    still_open.into_iter().chain(deadlocks).collect()
}

/// Lists the open waits with their stacks.
pub(crate) fn write(profile: &Profile, top: usize, output: &mut dyn Write) -> io::Result<()> {
    let open = open(profile);
    if !open.is_empty() {
        writeln!(output, "\nStill waiting at the end:")?;
    }
    for &entry in open.iter().take(top) {
        let time = Content::Nanoseconds.show(entry.metric(Metric::OpenTime));
        writeln!(output, "  {}, for {time}", printable(&describe(entry)))?;
        let frames = entry.locations().flat_map(|location| {
            let named = location.frames.iter().map(|frame| match (&frame.file, frame.line) {
                (Some(file), Some(line)) => {
                    format!("{} ({}:{line})", frame.function, file_name(file))
                }
                _ => frame.function.to_string(),
            });
            named.chain(location.frames.is_empty().then(|| UNKNOWN.to_owned()))
        });
        frames
            .take(FRAMES)
            .try_for_each(|frame| writeln!(output, "      {}", printable(&frame)))?;
    }
    match open.len().saturating_sub(top) {
        0 => Ok(()),
        more => writeln!(output, "  … and {more} more (--top 0 shows all)"),
    }
}

/// Those on locks come first.
fn open(profile: &Profile) -> Vec<Entry<'_>> {
    let mut open: Vec<Entry<'_>> =
        profile.entries().filter(|it| it.metric(Metric::OpenWaits) > 0).collect();
    open.sort_by_cached_key(|&entry| {
        (Reverse(is_blocking(entry)), entry.thread(), object_name(entry))
    });
    open
}

fn describe(entry: Entry<'_>) -> String {
    let mut text = format!("{} waits for {}", thread_name(entry.thread()), object_name(entry));
    text.extend(entry.number("holder_tid").map(|tid| format!(", which thread {tid} holds")));
    text.extend(entry.text("holder").map(|function| format!(" since {function}")));
    text
}

/// Each ring of threads in which every one waits for the next.
fn cycles<'a>(open: &[Entry<'a>]) -> Vec<Vec<Entry<'a>>> {
    let waiting: BTreeMap<i64, Entry<'a>> =
        open.iter().filter_map(|&entry| Some((entry.thread().tid?.into(), entry))).collect();
    let mut seen: BTreeSet<i64> = BTreeSet::new();
    let mut cycles = Vec::new();
    for &start in waiting.keys() {
        let mut path: Vec<i64> = Vec::new();
        let mut next = Some(start);
        while let Some(tid) = next.filter(|tid| waiting.contains_key(tid) && seen.insert(*tid)) {
            path.push(tid);
            next = waiting[&tid].number("holder_tid");
        }
        if let Some(first) = path.iter().position(|&tid| Some(tid) == next) {
            cycles.push(path[first..].iter().map(|tid| waiting[tid]).collect());
        }
    }
    cycles
}
