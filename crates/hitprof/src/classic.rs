//! The layout of Haiku's `profile`.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::io::{self, Write};

use proftally_capture::Unit;
use proftally_cli::profiled::Totals;
use proftally_profile::{
    Field, Group, Grouper, Location, Profile, Selection, Thread, UNKNOWN, Value,
};
use proftally_table::printable;

use crate::Arguments;

const RULE: &str =
    "  ------------------------------------------------------------------------------";

pub(crate) fn write(
    profile: &Profile,
    arguments: &Arguments,
    top: usize,
    output: &mut dyn Write,
) -> io::Result<()> {
    let grouper = |fields: &[Field]| arguments.grouper(profile, fields, arguments.inclusive);
    let mut writer = Writer {
        profile,
        inclusive: arguments.inclusive,
        top,
        images: grouper(&[Field::Image]),
        functions: grouper(&[Field::Image, Field::Function]),
        image_ids: HashMap::new(),
        output,
    };
    for totals in Totals::of(profile) {
        let Some(what) = arguments.per() else {
            writer.report("summary \"all\" (1)", &totals.selection, totals.lost)?;
            continue;
        };
        let fields: &[Field] = if arguments.per_thread {
            &[Field::Thread, Field::Tid, Field::Pid]
        } else {
            &[Field::Process, Field::Pid]
        };
        let series = totals.selection.position();
        for group in arguments.grouper(profile, fields, false).group(&totals.selection) {
            let id = if let Value::Number(id) = group.key[1] { Some(id as i32) } else { None };
            let id_of =
                |thread: &Thread| if arguments.per_thread { thread.tid } else { thread.pid };
            let lost = profile.lost(series, |thread| id.is_some() && id_of(thread) == id);
            let name = printable(group.key[0].text().unwrap_or(UNKNOWN));
            let id = id.map_or("?".to_owned(), |id| id.to_string());
            writer.report(&format!("{what} \"{name}\" ({id})"), &group.own, lost)?;
        }
    }
    Ok(())
}

struct Writer<'a, 'o> {
    profile: &'a Profile,
    inclusive: bool,
    top: usize,
    images: Grouper<'a>,
    functions: Grouper<'a>,
    /// An image keeps its number from one report to the next.
    image_ids: HashMap<String, usize>,
    output: &'o mut dyn Write,
}

/// A row of either table.
struct Line {
    image: String,
    function: String,
    ticks: u64,
    weight: u64,
}

impl<'a> Writer<'a, '_> {
    fn report(&mut self, title: &str, selection: &Selection<'a>, lost: u64) -> io::Result<()> {
        let mut images = lines(self.images.group(selection), self.inclusive);
        let mut functions = lines(self.functions.group(selection), self.inclusive);
        let goes_by_time = selection.has_states();
        if goes_by_time {
            images.sort_by_key(|line| Reverse(line.weight));
            functions.sort_by_key(|line| Reverse(line.weight));
        }
        let unknown = if self.inclusive {
            let is_unknown =
                |it: &Location| it.frames.is_empty() && self.profile.image(it).is_none();
            let nowhere = selection.filter(|entry| entry.locations().all(is_unknown));
            (nowhere.count(), nowhere.weight())
        } else {
            let nowhere = functions.iter().find(|it| it.image == UNKNOWN && it.function == UNKNOWN);
            nowhere.map_or((0, 0), |line| (line.ticks, line.weight))
        };
        writeln!(self.output, "\nprofiling results for {title}:")?;
        self.header(selection, unknown, lost)?;

        images.retain(|line| line.image != UNKNOWN);
        let unnamed = functions.extract_if(.., |line| line.function == UNKNOWN);
        let unnamed: HashMap<String, u64> = unnamed.map(|line| (line.image, line.ticks)).collect();
        if !images.is_empty() {
            writeln!(self.output, "\n        hits     unknown    image\n{RULE}")?;
        }
        for Line { image, ticks, .. } in &images {
            let (id, unnamed) = (self.image_id(image), unnamed.get(image).unwrap_or(&0));
            writeln!(self.output, "  {ticks:10}  {unnamed:10}  {id:7} {}", printable(image))?;
        }

        if functions.is_empty() {
            return writeln!(self.output, "  no functions were hit");
        }
        writeln!(self.output, "\n        hits       in us    in %   image  function\n{RULE}")?;
        let (total, is_time) = (selection.count(), selection.series().unit == Unit::Nanoseconds);
        let total_time = selection.weight();
        for Line { image, function, ticks, weight } in functions.iter().take(self.top) {
            let time = if is_time { (weight / 1000).to_string() } else { "-".to_owned() };
            let share =
                if goes_by_time { percent(*weight, total_time) } else { percent(*ticks, total) };
            let (id, name) = (self.image_id(image), printable(function));
            writeln!(self.output, "  {ticks:10}  {time:>10}  {share:6.2}  {id:6}  {name}")?;
        }
        Ok(())
    }

    fn header(
        &mut self,
        selection: &Selection<'a>,
        unknown: (u64, u64),
        lost: u64,
    ) -> io::Result<()> {
        let (series, ticks, weight) = (selection.series(), selection.count(), selection.weight());
        let name = printable(&series.name);
        if self.profile.series().len() > 1 {
            writeln!(self.output, "  event:          {name}")?;
        }
        let is_time = series.unit == Unit::Nanoseconds;
        let interval = series.period.or(weight.checked_div(ticks));
        match interval {
            Some(interval) if is_time => {
                writeln!(self.output, "  tick interval:  {} us", interval / 1000)?
            }
            Some(interval) if weight != ticks || series.period.is_some() => {
                writeln!(self.output, "  tick interval:  {interval} {name}")?;
            }
            _ => writeln!(self.output, "  tick interval:  unknown")?,
        }
        let time = if is_time { format!(" ({} us)", weight / 1000) } else { String::new() };
        writeln!(self.output, "  total ticks:    {ticks}{time}")?;
        let dropped = (lost, lost.saturating_mul(interval.unwrap_or(0)));
        for (what, (count, weight)) in [("unknown", unknown), ("dropped", dropped)] {
            let time = if is_time { format!("{} us, ", weight / 1000) } else { String::new() };
            writeln!(
                self.output,
                "  {what} ticks:  {count} ({time}{:6.2}%)",
                percent(count, ticks)
            )?;
        }
        if self.inclusive {
            let addresses =
                selection.entries().map(|it| it.locations().count() as f64 * it.count() as f64);
            let per_tick = addresses.fold(0.0, |sum, it| sum + it) / ticks.max(1) as f64;
            writeln!(self.output, "  samples/tick:   {per_tick:.1}")?;
        }
        Ok(())
    }

    /// A function that its capture names without an image has number 0.
    fn image_id(&mut self, image: &str) -> usize {
        let next = self.image_ids.len() + 1;
        if image == UNKNOWN { 0 } else { *self.image_ids.entry(image.to_owned()).or_insert(next) }
    }
}

/// The groups that were hit, most ticks first.
fn lines(groups: Vec<Group<'_>>, inclusive: bool) -> Vec<Line> {
    let line = |group: Group<'_>| {
        let name = |index: usize| group.key.get(index).and_then(Value::text).unwrap_or(UNKNOWN);
        let (ticks, weight) = if inclusive {
            (group.inclusive_count, group.inclusive_weight)
        } else {
            (group.own.count(), group.own.weight())
        };
        let mark = if group.has_aliases { " [has aliases]" } else { "" };
        Line { image: name(0).to_owned(), function: format!("{}{mark}", name(1)), ticks, weight }
    };
    let mut lines: Vec<Line> = groups.into_iter().map(line).collect();
    lines.retain(|line| line.ticks > 0 || line.weight > 0);
    lines.sort_by_key(|line| Reverse(line.ticks));
    lines
}

fn percent(ticks: u64, total: u64) -> f64 {
    100.0 * ticks as f64 / total.max(1) as f64
}
