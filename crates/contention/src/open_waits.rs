//! Waits that had not ended when the capture did, and the deadlocks among them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use proftally_capture::{LockKind, Metric};
use proftally_profile::{Entry, ProcessIdentity, Profile, Selection, UNKNOWN};
use proftally_table::{Content, counted, file_name, for_a_sentence, printable};

use crate::waits::{is_blocking, object_name, thread_name};

const NAMED_IN_A_WARNING: usize = 3;
/// Most programs end with idle threads, so their stacks are kept short.
const IDLE_FRAMES: usize = 5;
const FRAMES: usize = 16;

/// A line under the totals, which are small just when threads are stuck.
pub(crate) fn headline(waits: &Selection<'_>) -> Option<String> {
    let on_locks = waits.filter(is_blocking);
    let count = on_locks.metric(Metric::OpenWaits).filter(|&count| count > 0)?;
    let time = Content::Nanoseconds.show(on_locks.metric(Metric::OpenTime));
    Some(format!(
        "in no total: {} still waiting for a lock, {time} so far",
        counted(count, "thread")
    ))
}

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

pub(crate) fn has_cycle(profile: &Profile) -> bool {
    !cycles(&open(profile)).is_empty()
}

/// A line for each cycle, and for each wait for a lock whose holder is gone.
pub(crate) fn deadlocks(profile: &Profile) -> Vec<String> {
    let open = open(profile);
    let line = |cycle: Vec<Entry<'_>>| {
        let steps: Vec<String> = cycle.into_iter().map(|it| describe(it, &open)).collect();
        format!("deadlock: {}", steps.join("; "))
    };
    let mut lines: Vec<String> = cycles(&open).into_iter().map(line).collect();
    let abandoned = open.iter().filter(|entry| entry.number("holder_gone").is_some());
    lines.extend(abandoned.map(|&entry| format!("abandoned lock: {}", describe(entry, &open))));
    lines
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

fn write_wait<'a>(
    entry: Entry<'a>,
    depth: usize,
    open: &[Entry<'a>],
    output: &mut dyn Write,
) -> io::Result<()> {
    let time = Content::Nanoseconds.show(entry.metric(Metric::OpenTime));
    writeln!(output, "  {} ({time} so far)", printable(&describe(entry, open)))?;
    let frames = entry.locations_from_interpreted().flat_map(|location| {
        let named = location.frames.iter().map(|frame| match (&frame.file, frame.line) {
            (Some(file), Some(line)) => format!("{} ({}:{line})", frame.function, file_name(file)),
            _ => frame.function.to_string(),
        });
        named.chain(location.frames.is_empty().then(|| UNKNOWN.to_owned()))
    });
    frames
        .take(depth)
        .try_for_each(|frame| writeln!(output, "      {}", for_a_sentence(&printable(&frame))))?;
    // A holder that waits for a lock itself has its own place in the list.
    if let Some(stack) = entry.text("holder_stack")
        && wait_of_holder(entry, open).is_none()
    {
        writeln!(output, "    its holder is asleep in")?;
        let mut frames = stack.lines().take(depth);
        frames.try_for_each(|frame| {
            writeln!(output, "      {}", for_a_sentence(&printable(frame)))
        })?;
    }
    Ok(())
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

fn describe<'a>(entry: Entry<'a>, open: &[Entry<'a>]) -> String {
    let waiter = thread_name(entry.thread());
    let waits = if has_timeout(entry) { "waits with a timeout" } else { "waits" };
    let object = object_name(entry);
    if let Some(tid) = entry.number("holder_gone") {
        let holder = if tid > 0 { format!(" (thread {tid})") } else { String::new() };
        return format!(
            "{waiter} {waits} for {object}, whose holder{holder} has exited or was left behind in a fork"
        );
    }
    let Some(tid) = entry.number("holder_tid") else {
        return format!("{waiter} {waits} for {object}");
    };
    let holder = match (wait_of_holder(entry, open), entry.text("holder_thread")) {
        (Some(wait), _) => thread_name(wait.thread()),
        (None, Some(name)) => format!("{name} ({tid})"),
        (None, None) => format!("thread {tid}"),
    };
    if entry.text("kind").is_some_and(|kind| &**kind == LockKind::Join.name()) {
        return format!("{waiter} {waits} for {holder} to end");
    }
    // Only a watcher outside names the thread, and it does not see where the lock was taken.
    if entry.text("holder_thread").is_some() {
        let is_own = entry.thread().tid.map(i64::from) == Some(tid);
        let holder = if is_own { "it holds itself".to_owned() } else { format!("{holder} holds") };
        return format!("{waiter} {waits} for {object}, which {holder}");
    }
    let place = entry.text("holder_site").map_or(String::new(), |site| format!(" in {site}"));
    format!("{waiter} {waits} for {object}, which {holder} took{place}")
}

pub(crate) fn has_timeout(entry: Entry<'_>) -> bool {
    entry.number("has_timeout").is_some()
}

fn wait_of_holder<'a>(entry: Entry<'a>, open: &[Entry<'a>]) -> Option<Entry<'a>> {
    let holder = holder(entry, open)?;
    open.iter().copied().find(|&other| task(other) == Some(holder))
}

/// A process and a thread id.
type Task<'a> = (ProcessIdentity<'a>, i64);

fn task(entry: Entry<'_>) -> Option<Task<'_>> {
    Some((entry.thread().process_identity(), entry.thread().tid?.into()))
}

/// A holder in another process is known only if that process has an open wait too.
fn holder<'a>(entry: Entry<'a>, open: &[Entry<'a>]) -> Option<Task<'a>> {
    let mut thread = entry.thread();
    if let Some(pid) = entry.number("holder_pid") {
        let mut threads = open.iter().map(|other| other.thread());
        thread = threads.find(|other| other.pid.map(i64::from) == Some(pid))?;
    }
    Some((thread.process_identity(), entry.number("holder_tid")?))
}

/// Each ring of threads in which every one waits for the next, and none will give up.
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
            next = holder(waiting[&task], open).filter(|_| !has_timeout(waiting[&task]));
        }
        if let Some(first) = path.iter().position(|&task| Some(task) == next) {
            cycles.push(path[first..].iter().map(|task| waiting[task]).collect());
        }
    }
    cycles
}
