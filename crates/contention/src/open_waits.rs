//! Waits that had not ended when the capture did, and the deadlocks among them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use proftally_capture::{LockKind, Metric};
use proftally_profile::{Entry, ProcessIdentity, Profile, UNKNOWN};
use proftally_table::{Content, file_name, printable};

use crate::waits::{is_blocking, object_name, thread_name};

const NAMED_IN_A_WARNING: usize = 3;
/// Most programs end with idle threads, so their stacks are kept short.
const IDLE_FRAMES: usize = 5;
const FRAMES: usize = 16;

/// A line for the forms that have no list of open waits.
pub(crate) fn summary(profile: &Profile) -> Option<String> {
    let open = open(profile);
    let count: u64 = open.iter().map(|entry| entry.metric(Metric::OpenWaits)).sum();
    let mut named: Vec<String> =
        open.iter().take(NAMED_IN_A_WARNING).map(|&it| describe(it, &open)).collect();
    if open.len() > NAMED_IN_A_WARNING {
        named.push("--format text lists all".to_owned());
    }
    let named = named.join("; ");
    (count > 0).then(|| format!("waits still open at the end, in no total: {count} ({named})"))
}

/// A line for each cycle.
pub(crate) fn deadlocks(profile: &Profile) -> Vec<String> {
    let open = open(profile);
    let line = |cycle: Vec<Entry<'_>>| {
        let steps: Vec<String> = cycle.into_iter().map(|it| describe(it, &open)).collect();
        format!("deadlock: {}", steps.join("; "))
    };
    cycles(&open).into_iter().map(line).collect()
}

/// Lists the deadlocks and then the other open waits, with their stacks.
pub(crate) fn write(profile: &Profile, top: usize, output: &mut dyn Write) -> io::Result<()> {
    let open = open(profile);
    let cycles = cycles(&open);
    for cycle in &cycles {
        writeln!(output, "\nDeadlock:")?;
        cycle.iter().try_for_each(|&entry| write_wait(entry, FRAMES, &open, output))?;
    }
    let stuck: BTreeSet<_> = cycles.iter().flatten().map(|entry| entry.thread()).collect();
    let others: Vec<_> = open.iter().filter(|entry| !stuck.contains(entry.thread())).collect();
    if !others.is_empty() {
        writeln!(output, "\nStill waiting at the end (in no total):")?;
    }
    for &&entry in others.iter().take(top) {
        let is_idle = !is_blocking(entry) && top != usize::MAX;
        write_wait(entry, if is_idle { IDLE_FRAMES } else { FRAMES }, &open, output)?;
    }
    match others.len().saturating_sub(top) {
        0 => Ok(()),
        more => writeln!(output, "  … and {more} more (--top 0 shows all)"),
    }
}

fn write_wait(
    entry: Entry<'_>,
    depth: usize,
    open: &[Entry<'_>],
    output: &mut dyn Write,
) -> io::Result<()> {
    let time = Content::Nanoseconds.show(entry.metric(Metric::OpenTime));
    writeln!(output, "  {} ({time} so far)", printable(&describe(entry, open)))?;
    let frames = entry.locations().flat_map(|location| {
        let named = location.frames.iter().map(|frame| match (&frame.file, frame.line) {
            (Some(file), Some(line)) => format!("{} ({}:{line})", frame.function, file_name(file)),
            _ => frame.function.to_string(),
        });
        named.chain(location.frames.is_empty().then(|| UNKNOWN.to_owned()))
    });
    frames.take(depth).try_for_each(|frame| writeln!(output, "      {}", printable(&frame)))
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

fn describe(entry: Entry<'_>, open: &[Entry<'_>]) -> String {
    let waiter = thread_name(entry.thread());
    let Some(holder) = holder(entry) else {
        return format!("{waiter} waits for {}", object_name(entry));
    };
    let known = open.iter().find(|&&other| task(other) == Some(holder));
    let holder = known.map_or(format!("thread {}", holder.1), |it| thread_name(it.thread()));
    if entry.text("kind").is_some_and(|kind| &**kind == LockKind::Join.name()) {
        return format!("{waiter} waits for {holder} to end");
    }
    let place = entry.text("holder_site").map_or(String::new(), |site| format!(" in {site}"));
    format!("{waiter} waits for {}, which {holder} took{place}", object_name(entry))
}

/// A process and a thread id.
type Task<'a> = (ProcessIdentity<'a>, i64);

fn task(entry: Entry<'_>) -> Option<Task<'_>> {
    Some((entry.thread().process_identity(), entry.thread().tid?.into()))
}

fn holder(entry: Entry<'_>) -> Option<Task<'_>> {
    Some((entry.thread().process_identity(), entry.number("holder_tid")?))
}

/// Each ring of threads in which every one waits for the next.
fn cycles<'a>(open: &[Entry<'a>]) -> Vec<Vec<Entry<'a>>> {
    let waiting: BTreeMap<Task<'a>, Entry<'a>> =
        open.iter().filter_map(|&entry| Some((task(entry)?, entry))).collect();
    let mut seen: BTreeSet<Task<'a>> = BTreeSet::new();
    let mut cycles = Vec::new();
    for &start in waiting.keys() {
        let mut path: Vec<Task<'a>> = Vec::new();
        let mut next = Some(start);
        while let Some(task) = next.filter(|task| waiting.contains_key(task) && seen.insert(*task))
        {
            path.push(task);
            next = holder(waiting[&task]);
        }
        if let Some(first) = path.iter().position(|&task| Some(task) == next) {
            cycles.push(path[first..].iter().map(|task| waiting[task]).collect());
        }
    }
    cycles
}
