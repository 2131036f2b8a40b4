//! The text of `--wall`: how each group of threads spent its time, and where it waited most.

mod groups;
mod idle;
mod places;
mod tickers;

use std::io::{self, Write};

use proftally_capture::ThreadState;
use proftally_cli::profiled::{Totals, callers_line};
use proftally_profile::{Entry, Profile, Selection, Standout};
use proftally_table::{Content, Screen, counted, printable};

use groups::Groups;
use idle::Idleness;
use places::Place;

/// The places that each list shows, unless `--top` says otherwise.
const WAITS: usize = 8;
const RUNS: usize = 4;
const IDLE_WAITS: usize = 4;
/// Without `--top`, a place with under this part of the time that is not idle is only added up.
const SMALLEST_PART: u64 = 200;
/// The columns before a place's description.
const INDENT: usize = 19;
const PARKED_TASKS: &str =
    "a task or goroutine that is parked has no thread, so its wait is not shown";

/// Wall-clock time, sorted into what matters and what is idle.
pub(crate) struct Overview<'a> {
    profile: &'a Profile,
    totals: Totals<'a>,
    groups: Groups<'a>,
    idleness: Idleness<'a>,
}

/// The series of a profile that holds nothing but wall-clock time with states.
pub(crate) fn selection(profile: &Profile) -> Option<Selection<'_>> {
    (profile.series().len() == 1).then(|| profile.select(0)).filter(Selection::has_states)
}

/// Takes out the waits for work, which are long whenever there is none.
pub(crate) fn drop_idle<'a>(profile: &'a Profile, standouts: &mut Vec<(&'a Standout, Entry<'a>)>) {
    if let Some(selection) = selection(profile) {
        let idleness = Idleness::new(profile, &selection);
        standouts.retain(|&(standout, entry)| !idleness.is_usual_rest(entry, standout.amount));
    }
}

impl<'a> Overview<'a> {
    pub(crate) fn new(profile: &'a Profile) -> Option<Self> {
        // What is idle is told by frames that may be hidden.
        let recorded = profile.as_recorded();
        let selection = selection(recorded)?;
        let totals = Totals::of(recorded).pop()?;
        let groups = Groups::new(recorded, &selection);
        Some(Self { profile, totals, groups, idleness: Idleness::new(recorded, &selection) })
    }

    /// The headline, and the split of each group's time.
    pub(crate) fn write_split(&self, screen: Screen, output: &mut dyn Write) -> io::Result<()> {
        let time = |nanoseconds: u64| Content::Nanoseconds.show(nanoseconds);
        let threads = counted(self.groups.thread_count(), "thread");
        let mut headline = format!("wall: {} in {threads}", time(self.totals.weight));
        if let Some(elapsed) = self.profile.elapsed() {
            headline += &format!(", over {}", time(elapsed));
        }
        writeln!(output, "{headline}{}", self.totals.remarks("sample"))?;
        self.groups.write(&self.totals.selection, &self.idleness, screen, output)
    }

    /// The places that waited most, those that ran most, and the idle ones.
    pub(crate) fn write_places(
        &self,
        top: Option<usize>,
        screen: Screen,
        output: &mut dyn Write,
    ) -> io::Result<()> {
        let all = &self.totals.selection;
        let idle = all.filter(|entry| self.idleness.is_idle(entry));
        let active = all.filter(|entry| !self.idleness.is_idle(entry));
        let runs = active.filter(|entry| entry.state() == Some(ThreadState::Running));
        let waits = active.filter(|entry| entry.state() != Some(ThreadState::Running));
        let whole = active.weight();
        let of_what = match idle.weight() {
            0 => String::new(),
            _ => format!(" (shares are of the {} that is not idle)", show_time(whole)),
        };
        let lists = [
            (format!("waited most{of_what}"), &waits, WAITS, Some(whole)),
            ("ran most".to_owned(), &runs, RUNS, Some(whole)),
            ("idle, waiting for work or for the threads above".to_owned(), &idle, IDLE_WAITS, None),
        ];
        for (title, selection, usual_rows, whole) in lists {
            let places = places::rank(self.profile, &selection.as_in(self.profile), &self.groups);
            let smallest = active.weight().max(selection.weight()) / SMALLEST_PART;
            let shown = match top {
                Some(0) => places.len(),
                Some(top) => top.min(places.len()),
                None => places.iter().take(usual_rows).filter(|it| it.time >= smallest).count(),
            };
            if !places.is_empty() {
                writeln!(output, "\n{title}:")?;
                write_list(&places, shown, whole, screen, output)?;
            }
        }
        if self.idleness.has_runtime() {
            writeln!(output, "\n{PARKED_TASKS}")?;
        }
        Ok(())
    }
}

fn write_list(
    places: &[Place],
    shown: usize,
    whole: Option<u64>,
    screen: Screen,
    output: &mut dyn Write,
) -> io::Result<()> {
    let amounts = |time: u64| {
        let share = whole.map(|whole| format!("{:.1}%", 100.0 * time as f64 / whole.max(1) as f64));
        format!("{:>9}  {:>6}", show_time(time), share.unwrap_or_default())
    };
    for place in &places[..shown] {
        writeln!(output, "{}  {}", amounts(place.time), printable(&place.description))?;
        if place.has_stacks && place.callers.is_empty() {
            writeln!(output, "{:INDENT$}at various places", "")?;
        } else {
            writeln!(output, "{}", callers_line(&place.callers, INDENT, screen))?;
        }
    }
    if shown < places.len() {
        let rest = &places[shown..];
        let time = rest.iter().map(|place| place.time).sum();
        let count = counted(rest.len() as u64, if shown > 0 { "more place" } else { "place" });
        writeln!(output, "{}  in {count} (--top 0 shows all)", amounts(time))?;
    }
    Ok(())
}

fn show_time(nanoseconds: u64) -> String {
    Content::Nanoseconds.show(nanoseconds)
}
