//! The end of the text form: the few locks that matter most, with who waits and who holds.

use std::collections::BTreeSet;
use std::io::{self, Write};

use proftally_cli::profiled::Totals;
use proftally_profile::{Field, Group, Grouping, NameTest, Profile, Selection, UNKNOWN, Value};
use proftally_table::{Cell, Content, counted, file_name, for_a_sentence, printable};

use crate::waits::{is_blocking, object_name, ranked};

const LOCKS: usize = 3;
const SITES: usize = 3;

/// What a runtime's user should know, by a part of a function's name that gives the runtime away.
const RUNTIMES: [(&str, &str); 2] = [
    (
        "PyThread_acquire_lock",
        "CPython's Lock, Event and Thread.join all wait on semaphores, so they count as waited but \
         not as blocked. A contended Lock is a semaphore with many waits: see --by object,thread.",
    ),
    (
        "JavaThread::",
        "The JVM's `synchronized` blocks are the one row `Java monitors`: see --by object,thread. \
         Locks of java.util.concurrent park their thread, so they count as waited but not as blocked.",
    ),
];

pub(crate) fn write(
    profile: &Profile,
    skip: NameTest<'_>,
    output: &mut dyn Write,
) -> io::Result<()> {
    let Some(totals) = Totals::of(profile).pop().filter(|it| it.series().has_stacks) else {
        return Ok(());
    };
    for (function, note) in RUNTIMES {
        let locations = totals.selection.entries().flat_map(|entry| entry.locations());
        if locations.flat_map(|it| &it.frames).any(|frame| frame.function.contains(function)) {
            writeln!(output, "\n{note}")?;
        }
    }
    let on_locks = totals
        .selection
        .filter(|it| is_blocking(it) && it.weight() > 0 && it.text("object").is_some());
    let locks = locks(profile, &on_locks);
    if !locks.is_empty() {
        writeln!(output, "\nThe locks that matter most:")?;
    }
    locks.iter().take(LOCKS).try_for_each(|lock| write_lock(profile, &lock.own, skip, output))
}

/// Locks that were born at one place have one cure, so they count as one.
fn locks<'a>(profile: &'a Profile, waits: &Selection<'a>) -> Vec<Group<'a>> {
    let by = |key: &'static str, has_site: bool| {
        let waits = waits.filter(|entry| entry.text("object_site").is_some() == has_site);
        ranked(profile, &waits, Grouping::by(&[Field::Label("kind"), Field::Label(key)]))
    };
    let mut locks = by("object_site", true);
    locks.extend(by("object", false));
    locks.sort_by_cached_key(|lock| std::cmp::Reverse(lock.own.weight()));
    locks
}

fn write_lock<'a>(
    profile: &'a Profile,
    lock: &Selection<'a>,
    skip: NameTest<'a>,
    output: &mut dyn Write,
) -> io::Result<()> {
    let (time, waits) = (Content::Nanoseconds.show(lock.weight()), counted(lock.count(), "wait"));
    let (about, holder) =
        if profile.has_waits_from_outside() { ("about ", "holder") } else { ("", "holder_site") };
    writeln!(output, "\n  {}: {about}{time} blocked in {waits}", printable(&name(lock)))?;
    let sides: [(&str, &[Field]); 2] = [
        ("waiting in", &[Field::Site, Field::SiteFile, Field::SiteLine]),
        ("held by", &[Field::Label(holder)]),
    ];
    for (side, fields) in sides {
        let mut grouping = Grouping::by(fields);
        grouping.skip = Some(skip);
        let groups = ranked(profile, lock, grouping);
        for (group, place) in groups.iter().filter_map(|it| Some((it, place(it)?))).take(SITES) {
            let share = Content::Percent.show(Cell::percent(group.own.weight(), lock.weight()));
            writeln!(output, "    {share:>6} {side} {}", for_a_sentence(&printable(&place)))?;
        }
    }
    let unknown = lock.filter(|entry| {
        entry.text("holder").is_some_and(|it| &**it == UNKNOWN)
            && entry.text("holder_site").is_none()
    });
    if unknown.weight() > 0 {
        let share = Content::Percent.show(Cell::percent(unknown.weight(), lock.weight()));
        writeln!(
            output,
            "    {share:>6} held by {UNKNOWN} (if it was inlined, build with line tables)"
        )?;
    }
    Ok(())
}

fn name(lock: &Selection<'_>) -> String {
    let names: BTreeSet<String> = lock.entries().map(object_name).collect();
    let label = |key: &str| lock.entries().next()?.text(key);
    match (names.len(), label("kind"), label("object_site")) {
        (count @ 2.., Some(kind), Some(site)) => format!("{kind} {site}, {count} rows together"),
        _ => names.into_iter().next().unwrap_or_default(),
    }
}

fn place(group: &Group<'_>) -> Option<String> {
    match &group.key[..] {
        [Value::Text(site), Value::Text(file), Value::Number(line)] => {
            Some(format!("{site} ({}:{line})", file_name(file)))
        }
        key => key[0].text().map(str::to_owned),
    }
}
