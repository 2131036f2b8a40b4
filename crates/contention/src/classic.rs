//! The layout of the POSIX Thread Trace Toolkit's `ptt_contention`.

use std::io::{self, Write};

use proftally_cli::profiled::Totals;
use proftally_profile::{Entry, Field, Grouper, Grouping, Profile};
use proftally_table::printable;

use crate::waits::{is_wait, object_name, thread_name};

const LABEL: usize = 29;
const THREAD: [Field; 3] = [Field::Pid, Field::Tid, Field::Thread];
const OBJECT: [Field; 2] = [Field::Label("kind"), Field::Label("object")];

pub(crate) fn write(
    profile: &Profile,
    pairs: bool,
    top: usize,
    output: &mut dyn Write,
) -> io::Result<()> {
    let elapsed = profile.elapsed().filter(|&elapsed| elapsed > 0);
    match elapsed {
        Some(elapsed) => writeln!(output, "\nelapsed time: {}", seconds(elapsed))?,
        None => writeln!(output, "\nCan't calculate elapsed time.")?,
    }
    if profile.has_waits_from_outside() {
        writeln!(output, "all times are estimated, from outside the program")?;
    }
    let thread = |entry: Entry<'_>| format!("thread {}", thread_name(entry.thread()));
    let (rows, total) = section(profile, &THREAD, &thread);
    writeln!(output, "{0}contention per thread{0}", "_".repeat(25))?;
    for (label, time) in rows.iter().take(top) {
        let of_elapsed = elapsed.map_or("    ?".to_owned(), |elapsed| share(*time, elapsed));
        writeln!(output, "{}   {of_elapsed} (elapsed time)", row(label, LABEL, *time, total))?;
    }
    writeln!(output, "TOTAL     (global contention): {}    100%", seconds(total))?;

    let mut write_section =
        |title: &str, underscores: usize, width: usize, (rows, total): Section| {
            writeln!(output, "\n{0}contention per {title}{0}", "_".repeat(underscores))?;
            for (label, time) in rows.iter().take(top) {
                writeln!(output, "{}", row(label, width, *time, total))?;
            }
            writeln!(output, "{:width$}: {}    100%", "TOTAL", seconds(total))
        };
    write_section("NPTL object", 11, LABEL, section(profile, &OBJECT, &object_name))?;
    if pairs {
        // The blank keeps a long thread name apart from the object.
        let pair =
            |entry: Entry<'_>| format!("{:1$} {2}", thread(entry), LABEL - 1, object_name(entry));
        let fields = [&THREAD[..], &OBJECT[..]].concat();
        write_section("thread & NPTL object", 21, 2 * LABEL, section(profile, &fields, &pair))?;
    }
    writeln!(output)
}

/// Labels with their times, longest first, and the sum of the times.
type Section = (Vec<(String, u64)>, u64);

fn section(profile: &Profile, fields: &[Field], label: &dyn Fn(Entry<'_>) -> String) -> Section {
    let by_object = fields.ends_with(&OBJECT);
    let mut rows: Vec<(String, u64)> = Vec::new();
    for totals in Totals::of(profile) {
        let waits = totals
            .selection
            .filter(|it| is_wait(it) && (!by_object || it.text("object").is_some()));
        for group in Grouper::new(profile, Grouping::by(fields)).group(&waits) {
            rows.extend(group.own.entries().next().map(|entry| (label(entry), group.own.weight())));
        }
    }
    let total = rows.iter().map(|&(_, time)| time).sum();
    (rows, total)
}

fn row(label: &str, width: usize, time: u64, total: u64) -> String {
    format!("{:width$}: {}   {}", printable(label), seconds(time), share(time, total))
}

/// Six decimals below a second; above, seven significant digits without trailing zeros.
fn seconds(nanoseconds: u64) -> String {
    let seconds = (nanoseconds / 1000) as f64 / 1e6;
    if seconds < 1.0 {
        return format!("{seconds:.6}s");
    }
    let rounded: f64 = format!("{seconds:.6e}").parse().unwrap_or(seconds);
    format!("{rounded}s")
}

/// Per mille, truncated, in five columns.
fn share(part: u64, whole: u64) -> String {
    match (u128::from(part) * 1000).checked_div(whole.into()).unwrap_or(0) {
        0 => "   0%".to_owned(),
        1000 => " 100%".to_owned(),
        per_mille => format!("{:2}.{}%", per_mille / 10, per_mille % 10),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_and_shares_are_spelled_as_printf_would() {
        let times = [0, 750_999, 2_000_000_000, 2_500_000_000, 123_456_789_000].map(seconds);
        assert_eq!(times, ["0.000000s", "0.000750s", "2s", "2.5s", "123.4568s"]);
        let shares = [(0, 0), (1, 2000), (129, 10_000), (2, 3), (7, 7)].map(|(a, b)| share(a, b));
        assert_eq!(shares, ["   0%", "   0%", " 1.2%", "66.6%", " 100%"]);
    }
}
