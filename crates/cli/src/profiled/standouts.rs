//! The part of the text that says when something stood out, and how to look at that time.

use std::cmp::Reverse;
use std::fmt::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};

use proftally_profile::{Entry, Profile, Standout, UNKNOWN};
use proftally_table::{Content, Screen, counted, printable};

use super::Plan;
use super::place::{Callers, activity, callers_line, thread_label};
use crate::Session;

const MOST_MOMENTS: usize = 5;
const MOST_LINES_OF_A_MOMENT: usize = 3;
/// The window of `--time` begins and ends on a multiple of this many nanoseconds.
const ROUNDING: u64 = 10_000_000;
const INDENT: usize = 14;

/// Says of what stood out in a profile whether it is news. A wait for work is not.
pub type Screening<'a> = &'a dyn for<'p> Fn(&'p Profile, &mut Vec<(&'p Standout, Entry<'p>)>);

/// How a report in text tells what stood out.
#[derive(Clone, Copy)]
pub struct Standouts<'a> {
    /// Where the text is shown.
    pub screen: Screen,
    /// Takes out what is no news.
    pub screening: Screening<'a>,
}

impl Plan<'_> {
    /// Only the whole of one run says what is usual in it.
    pub(super) fn looks_for_standouts(&self) -> bool {
        let options = self.options;
        self.standouts.is_some()
            && options.captures.len() <= 1
            && options.every.is_none()
            && !options.has_several_runs()
            && !options.filter.has_window()
    }
}

/// What stood out at one time, the longest first.
struct Moment<'a> {
    span: Range<u64>,
    parts: Vec<(&'a Standout, Entry<'a>)>,
}

/// The paragraphs, or nothing. `file` is the one in which `--time` can find a moment again.
pub(super) fn describe(
    plan: &Plan<'_>,
    profile: &Profile,
    file: Option<&PathBuf>,
    session: &Session,
) -> String {
    let Some(Standouts { screen, screening }) = plan.standouts else { return String::new() };
    let profile = profile.as_recorded();
    let mut standouts = profile.standouts();
    if !standouts.is_empty() {
        screening(profile, &mut standouts);
    }
    let mut moments = moments(standouts);
    if moments.is_empty() {
        return String::new();
    }
    let left_out = moments.len().saturating_sub(MOST_MOMENTS);
    moments.sort_by_key(|moment| Reverse(moment.span.end - moment.span.start));
    moments.truncate(MOST_MOMENTS);
    moments.sort_by_key(|moment| moment.span.start);

    let mut callers = Callers::new(profile);
    let mut text = String::new();
    for moment in &moments {
        let length = Content::Nanoseconds.show(moment.span.end - moment.span.start);
        let start = moment.span.start as f64 / 1e9;
        _ = writeln!(text, "\nstood out at {start:.2} s, for {length}:");
        text += &moment.lines(&mut callers, screen);
        let window = window(&moment.span);
        _ = match file {
            Some(file) => writeln!(text, "  to see it: {}", command(plan, &window, file, session)),
            None => writeln!(text, "  that is {window}"),
        };
    }
    if left_out > 0 {
        _ = writeln!(text, "\n… and {} stood out", counted(left_out as u64, "shorter moment"));
    }
    if file.is_none() && plan.options.is_live() {
        text += "\nto keep a run's times for --time, add: --save run.pb.gz --interval 100ms\n";
    }
    text
}

/// Joins what stood out at the same time.
fn moments<'a>(standouts: Vec<(&'a Standout, Entry<'a>)>) -> Vec<Moment<'a>> {
    let (stalls, others): (Vec<_>, Vec<_>) = standouts.into_iter().partition(|it| it.0.interrupts);
    let mut moments: Vec<Moment<'_>> = Vec::new();
    for part @ (Standout { span, .. }, _) in stalls {
        match moments.last_mut() {
            Some(moment) if span.start <= moment.span.end => {
                moment.span.end = moment.span.end.max(span.end);
                moment.parts.push(part);
            }
            _ => moments.push(Moment { span: span.clone(), parts: vec![part] }),
        }
    }
    for Moment { span, parts } in &mut moments {
        // Such as the thread that held the lock.
        let coincides = |other: &Range<u64>| {
            let shared = span.end.min(other.end).saturating_sub(span.start.max(other.start));
            shared > (span.end.max(other.end) - span.start.min(other.start)) / 3
        };
        parts.extend(others.iter().filter(|(standout, _)| coincides(&standout.span)));
        parts.sort_by_key(|(standout, _)| Reverse(standout.amount));
    }
    moments
}

impl<'a> Moment<'a> {
    /// A stall stands out in each call that leads to it, and is told once.
    fn lines(&self, callers: &mut Callers<'a>, screen: Screen) -> String {
        let mut told: Vec<(Entry<'_>, Vec<String>)> = Vec::new();
        let mut text = String::new();
        for &(standout, entry) in &self.parts {
            let place = callers.of(entry);
            let is_told = told.iter().any(|(other, other_place)| {
                (other.series(), other.state()) == (entry.series(), entry.state())
                    && (other.thread() == entry.thread() || *other_place == place)
            });
            if is_told || told.len() == MOST_LINES_OF_A_MOMENT {
                continue;
            }
            _ = writeln!(text, "{}", printable(&headline(standout, entry)));
            _ = writeln!(text, "{}", callers_line(&place, INDENT, screen));
            told.push((entry, place));
        }
        text
    }
}

fn headline(standout: &Standout, entry: Entry<'_>) -> String {
    let [amount, usual] = [standout.amount, standout.usual].map(|it| Content::Nanoseconds.show(it));
    let thread = entry.thread();
    let mut who = thread_label(thread, thread.name.as_deref().unwrap_or(UNKNOWN), true);
    if standout.threads > 1 {
        who += &format!(" and {} more", standout.threads - 1);
    }
    let who = if thread.name.is_some() { who + ": " } else { String::new() };
    let resource = entry.text("resource").or(entry.text("object"));
    let what = who + &activity(entry, resource.map(|text| &**text));
    format!("{amount:>width$}  {what} (otherwise at most {usual})", width = INDENT - 2)
}

/// Such as `--time 12.3s..12.51s`.
fn window(span: &Range<u64>) -> String {
    let ends = [span.start / ROUNDING, span.end.div_ceil(ROUNDING)];
    let [start, end] = ends.map(|steps| format!("{}.{:02}s", steps / 100, steps % 100));
    format!("--time {start}..{end}")
}

fn command(plan: &Plan<'_>, window: &str, file: &Path, session: &Session) -> String {
    let mut words = vec![session.name.clone()];
    words.extend(plan.wall.then(|| "--wall".to_owned()));
    for (flag, path) in plan.stack_options.paths() {
        words.push(format!("{flag} {}", quoted(path)));
    }
    words.extend([window.to_owned(), quoted(file)]);
    printable(&words.join(" ")).into_owned()
}

/// A path as one word of a shell.
fn quoted(path: &Path) -> String {
    let path = path.to_string_lossy();
    let start = if path.starts_with('-') { "./" } else { "" };
    if path.chars().all(|c| c.is_alphanumeric() || "/._-+,:@=".contains(c)) {
        format!("{start}{path}")
    } else {
        format!("'{start}{}'", path.replace('\'', "'\\''"))
    }
}
