//! The end of the text form: the few locks that matter most, with who waits and who holds.

use std::io::{self, Write};

use proftally_cli::profiled::Totals;
use proftally_profile::{Field, Group, Grouping, NameTest, Profile, Value};
use proftally_table::{Cell, Content, file_name, printable};

use crate::waits::{is_blocking, object_name, ranked};

const LOCKS: usize = 3;
const SITES: usize = 3;

pub(crate) fn write(
    profile: &Profile,
    skip: NameTest<'_>,
    output: &mut dyn Write,
) -> io::Result<()> {
    let Some(totals) = Totals::of(profile).pop().filter(|it| it.series().has_stacks) else {
        return Ok(());
    };
    let on_locks = totals
        .selection
        .filter(|it| is_blocking(it) && it.weight() > 0 && it.text("object").is_some());
    let locks =
        ranked(profile, &on_locks, Grouping::by(&[Field::Label("kind"), Field::Label("object")]));
    if !locks.is_empty() {
        writeln!(output, "\nThe locks that matter most:")?;
    }
    for lock in locks.iter().take(LOCKS).map(|group| &group.own) {
        let name = lock.entries().next().map(object_name).unwrap_or_default();
        let (time, waits) =
            (Content::Nanoseconds.show(lock.weight()), Content::Count.show(lock.count()));
        writeln!(output, "\n  {}: {time} blocked in {waits} waits", printable(&name))?;
        let sides: [(&str, &[Field]); 2] = [
            ("waiting in", &[Field::Site, Field::SiteFile, Field::SiteLine]),
            ("held by", &[Field::Label("holder")]),
        ];
        for (side, fields) in sides {
            let mut grouping = Grouping::by(fields);
            grouping.skip = Some(skip);
            for group in ranked(profile, lock, grouping).iter().take(SITES) {
                let share = Content::Percent.show(Cell::percent(group.own.weight(), lock.weight()));
                if let Some(place) = place(group) {
                    writeln!(output, "    {share:>6} {side} {}", printable(&place))?;
                }
            }
        }
    }
    Ok(())
}

fn place(group: &Group<'_>) -> Option<String> {
    match &group.key[..] {
        [Value::Text(site), Value::Text(file), Value::Number(line)] => {
            Some(format!("{site} ({}:{line})", file_name(file)))
        }
        key => key[0].text().map(str::to_owned),
    }
}
