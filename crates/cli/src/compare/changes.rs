//! The report of `--baseline`: each row before and after, and whether noise explains the change.

use std::cmp::Reverse;

use anyhow::bail;
use proftally_table::{Cell, Column, Content, Summary, Table, counted};

use super::align::{Rows, align, key_cell, sum};
use super::runs::Runs;
use super::sections_named;
use crate::{Report, Sampling, Section, Session, unrestricted};

/// Chance alone moves about 1 row in 370 by more than this many standard deviations.
const DEVIATIONS: f64 = 3.0;

pub(crate) fn changes(
    before: &[Report],
    after: &[Report],
    budget: Option<f64>,
    session: &mut Session,
) -> anyhow::Result<Report> {
    let (mut sections, mut totals) = (Vec::new(), Vec::new());
    let mut unmatched: Vec<&str> = Vec::new();
    let mut matched: Vec<&str> = Vec::new();
    let mut may_be_over = false;
    for section @ Section { name, .. } in &after[0].sections {
        let old = before.iter().map(|report| counterpart(report, section, &after[0]));
        let Some(old) = old.collect::<Option<Vec<&Section>>>() else {
            unmatched.push(name);
            continue;
        };
        for Section { name: old_name, .. } in &old {
            matched.push(old_name);
            if old_name != name {
                session.warn(format!("{name} is compared with a baseline's {old_name}"));
            }
        }
        let sides = Sides { before: old, after: sections_named(after, name) };
        sides.check()?;
        let total = sides.total();
        may_be_over |= budget.is_some_and(|it| sides.highest_total().exceeds(it));
        if budget.is_some_and(|it| total.exceeds(it)) && session.command_failure().is_none() {
            session.is_over_budget = true;
            session.say(format_args!("{} is over the budget", sides.headline(&total)));
        }
        totals.push(total.summary(name));
        sections.push(sides.section(&total));
    }
    let old_names = before[0].sections.iter().map(|section| section.name.as_str());
    unmatched.extend(old_names.filter(|name| !matched.contains(name)));
    let one_sided = format!("only one side has {}", unmatched.join(", or "));
    match (sections.is_empty(), unmatched.is_empty()) {
        (true, true) => bail!("nothing to compare: both sides are empty"),
        (true, false) => bail!("nothing to compare: {one_sided}"),
        (false, false) if budget.is_some() => {
            bail!("--fail-above cannot judge it all: {one_sided}; choose events with -e");
        }
        (false, false) => session.warn(format!("{one_sided}, which is not compared")),
        (false, true) => {}
    }
    if budget.is_some()
        && !session.is_over_budget
        && let Some(doubt) = session.doubt(may_be_over)
    {
        session.is_unjudged = true;
        session.say(format_args!("the budget cannot be judged, since {doubt}"));
    }
    let mut summary = Summary::default();
    summary.set("baseline_runs", before.len() as u64);
    summary.set("runs", after.len() as u64);
    summary.set(
        "over_budget",
        budget.filter(|_| !session.is_unjudged).map(|_| session.is_over_budget),
    );
    summary.set_list("totals", totals);
    Ok(Report::new(sections, summary))
}

/// The baseline's section of the same event as `section`, which is one of `report`'s.
pub(crate) fn counterpart<'a>(
    baseline: &'a Report,
    section: &Section,
    report: &Report,
) -> Option<&'a Section> {
    match (&baseline.sections[..], &report.sections[..]) {
        ([only], [_]) if measure_the_same(only, section) => Some(only),
        (sections, _) => sections.iter().find(|other| other.name == section.name),
    }
}

/// Recorders call the CPU's clock by several names, and an ordinary user's events end in `:u`.
fn measure_the_same(a: &Section, b: &Section) -> bool {
    let is_clock = |section: &Section| {
        section.unit() == Content::Nanoseconds && matches!(section.sampling, Sampling::Samples(..))
    };
    match (is_clock(a), is_clock(b)) {
        (true, true) => true,
        (false, false) => unrestricted(&a.name) == unrestricted(&b.name),
        _ => false,
    }
}

/// A person is told only how many rows stayed as they were.
pub(crate) fn drop_unchanged_rows(report: &mut Report) {
    for section in &mut report.sections {
        let Some(change) = section.table.position("change") else { continue };
        let all = section.table.rows().len();
        section.table.retain(|row| row[change] != Cell::Integer(0));
        if let unchanged @ 1.. = all - section.table.rows().len() {
            section.headline += &format!("; {} unchanged", counted(unchanged as u64, "row"));
        }
    }
}

pub(super) fn columns(table: &Table, unit: Content) -> Vec<Column> {
    let keys = table.columns().iter().filter(|column| column.is_key()).cloned();
    let values = [
        Column::value("before", unit),
        Column::value("after", unit),
        Column::value("change", unit).with_bar(),
        Column::statistic("change_percent", Content::Percent).headed("change %"),
        Column::statistic("within_noise", Content::Text).headed("noise"),
    ];
    keys.chain(values).collect()
}

/// One event's section in each run.
struct Sides<'a> {
    before: Vec<&'a Section>,
    after: Vec<&'a Section>,
}

/// One quantity in one run.
struct Reading {
    value: i128,
    /// How many samples it was estimated from; 0 if it was counted.
    samples: i128,
}

/// The medians of one quantity, and the largest change that noise would explain.
struct Change {
    before: i128,
    after: i128,
    noise: f64,
    /// Sampling adds noise of a size that nothing here tells.
    has_unknown_noise: bool,
}

impl Sides<'_> {
    fn check(&self) -> anyhow::Result<()> {
        let measure = self.after[0].measure;
        match self.before.iter().chain(&self.after).find(|it| it.measure != measure) {
            Some(Section { measure: other, .. }) => {
                bail!("nothing to compare: one run is measured by {measure}, another by {other}")
            }
            None => Ok(()),
        }
    }

    /// The total if all that the later runs did not count were added.
    fn highest_total(&self) -> Change {
        let highest = self.after.iter().map(|it| i128::from(it.total) + i128::from(it.uncounted));
        Change { after: highest.collect::<Runs>().median(), ..self.total() }
    }

    fn section(&self, total: &Change) -> Section {
        let model = self.after[0];
        let tables: Vec<&Table> =
            self.before.iter().chain(&self.after).map(|it| &it.table).collect();
        let mut changes: Vec<_> =
            align(&tables).into_iter().map(|it| (self.row(&it), it)).collect();
        changes.retain(|(change, _)| change.before != 0 || change.after != 0);
        changes.sort_by_key(|(change, _)| Reverse(change.size().abs()));
        let mut table = Table::new(columns(&model.table, model.unit()));
        for (change, rows) in changes {
            let keys = model.table.columns().iter().enumerate().filter(|(_, it)| it.is_key());
            table.push(
                keys.map(|(index, _)| key_cell(&rows, index)).chain(change.cells()).collect(),
            );
        }
        let section = Section::new(&model.name, table, "change", total.after as u64);
        Section { headline: self.headline(total), ..section }
    }

    fn row(&self, runs: &[Rows<'_>]) -> Change {
        let sections = self.before.iter().chain(&self.after);
        self.change(
            sections.zip(runs).map(|(section, rows)| Reading::of_rows(section, rows)).collect(),
        )
    }

    fn total(&self) -> Change {
        let sections = self.before.iter().chain(&self.after);
        self.change(sections.map(|section| Reading::of_total(section)).collect())
    }

    /// Noise is what sampling explains, plus the wider of the two sides' spreads.
    fn change(&self, readings: Vec<Reading>) -> Change {
        let (before, after) = readings.split_at(self.before.len());
        let values = |side: &[Reading]| side.iter().map(|reading| reading.value).collect::<Runs>();
        let variance_of_mean = |side: &[Reading]| {
            side.iter().map(Reading::variance).sum::<f64>() / side.len().pow(2) as f64
        };
        let (old, new) = (values(before), values(after));
        let sampling = DEVIATIONS * (variance_of_mean(before) + variance_of_mean(after)).sqrt();
        let noise = sampling + old.spread().max(new.spread()) as f64;
        let is_lone_estimate =
            |side: &[&Section]| matches!(side, [only] if only.sampling == Sampling::Estimated);
        let has_unknown_noise = is_lone_estimate(&self.before) || is_lone_estimate(&self.after);
        Change { before: old.median(), after: new.median(), noise, has_unknown_noise }
    }

    fn headline(&self, total: &Change) -> String {
        let model = self.after[0];
        let [before, after] = [total.before, total.after].map(|it| model.unit().show(it));
        let mut notes = Vec::new();
        if let Some(percent) = total.percent() {
            notes.push(format!("{percent:+.1}%"));
        }
        if total.size() != 0 && total.is_noise() == Some(true) {
            notes.push("within noise".to_owned());
        }
        if self.before.len() + self.after.len() > 2 {
            notes.push(format!("medians of {} and {} runs", self.before.len(), self.after.len()));
        }
        let notes =
            if notes.is_empty() { String::new() } else { format!(" ({})", notes.join(", ")) };
        format!("{}: {} from {before} to {after}{notes}", model.name, model.measure)
    }
}

impl Reading {
    fn of_rows(section: &Section, rows: &Rows<'_>) -> Self {
        let sum = |name: &str| section.table.position(name).map_or(0, |column| sum(rows, column));
        let samples = if let Sampling::Samples(name, _) = section.sampling { sum(name) } else { 0 };
        Self { value: sum(section.measure), samples }
    }

    fn of_total(section: &Section) -> Self {
        let samples = if let Sampling::Samples(_, all) = section.sampling { all } else { 0 };
        Self { value: section.total.into(), samples: samples.into() }
    }

    /// A count of n samples varies by n, and each stands for the value divided by n.
    fn variance(&self) -> f64 {
        if self.samples > 0 { (self.value as f64).powi(2) / self.samples as f64 } else { 0.0 }
    }
}

impl Change {
    fn size(&self) -> i128 {
        self.after - self.before
    }

    fn percent(&self) -> Option<f64> {
        (self.before != 0).then(|| 100.0 * self.size() as f64 / self.before as f64)
    }

    fn is_noise(&self) -> Option<bool> {
        if self.size().abs() as f64 <= self.noise {
            Some(true)
        } else if self.has_unknown_noise {
            None
        } else {
            Some(false)
        }
    }

    /// Growth from nothing exceeds every budget.
    fn exceeds(&self, percent: f64) -> bool {
        100.0 * self.size() as f64 > percent * self.before as f64
    }

    fn cells(&self) -> [Cell; 5] {
        let (percent, is_noise) = (self.percent().into(), self.is_noise().into());
        [self.before.into(), self.after.into(), self.size().into(), percent, is_noise]
    }

    fn summary(&self, name: &str) -> Summary {
        let mut summary = Summary::default();
        summary.set("name", name);
        for (column, cell) in columns(&Table::default(), Content::Count).iter().zip(self.cells()) {
            summary.set(column.name(), cell);
        }
        summary
    }
}
