//! The report of `--baseline`: each row before and after, and whether noise explains the change.

use std::cmp::Reverse;

use anyhow::bail;
use proftally_table::{Cell, Column, Content, Summary, Table};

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
    let doubts = [
        (session.is_partial, "a part of the run was not recorded"),
        (session.was_interrupted(), "the run was interrupted"),
        (may_be_over, "what was dropped, or is still waiting, may exceed it"),
    ];
    let is_open = budget.is_some() && !session.is_over_budget;
    if let Some((_, doubt)) = doubts.iter().find(|doubt| doubt.0 && is_open) {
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

/// The baseline's section of the same event. Recorders call the CPU's clock by several names, and
/// an ordinary user's events end in `:u`, so an only section also matches by what it measures.
fn counterpart<'a>(baseline: &'a Report, section: &Section, all: &Report) -> Option<&'a Section> {
    let event = |section: &Section| match (section.unit(), section.sampling) {
        (Content::Nanoseconds, Sampling::Samples(..)) => None,
        _ => Some(unrestricted(&section.name).to_owned()),
    };
    match (&baseline.sections[..], &all.sections[..]) {
        ([only], [_]) if event(only) == event(section) => Some(only),
        (sections, _) => sections.iter().find(|it| it.name == section.name),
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
        self.change(sections.zip(runs).map(|(section, rows)| reading(section, rows)).collect())
    }

    fn total(&self) -> Change {
        let sections = self.before.iter().chain(&self.after);
        let total = |section: &&Section| {
            let samples = if let Sampling::Samples(_, all) = section.sampling { all } else { 0 };
            with_variance(section.total.into(), samples.into())
        };
        self.change(sections.map(total).collect())
    }

    /// Noise is what sampling explains, plus the wider of the two sides' spreads.
    fn change(&self, readings: Vec<(i128, f64)>) -> Change {
        let (before, after) = readings.split_at(self.before.len());
        let [old, new] = [before, after].map(|side| side.iter().map(|it| it.0).collect::<Runs>());
        let variance_of_mean = |side: &[(i128, f64)]| {
            side.iter().map(|it| it.1).sum::<f64>() / side.len().pow(2) as f64
        };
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
        let mut notes: Vec<String> =
            total.percent().map(|it| format!("{it:+.1}%")).into_iter().collect();
        let is_noise = total.size() != 0 && total.is_noise() == Some(true);
        notes.extend(is_noise.then(|| "within noise".to_owned()));
        if self.before.len() + self.after.len() > 2 {
            notes.push(format!("medians of {} and {} runs", self.before.len(), self.after.len()));
        }
        let notes =
            if notes.is_empty() { String::new() } else { format!(" ({})", notes.join(", ")) };
        format!("{}: {} from {before} to {after}{notes}", model.name, model.measure)
    }
}

/// The measure of some rows, and its variance.
fn reading(section: &Section, rows: &Rows<'_>) -> (i128, f64) {
    let total = |name: &str| section.table.position(name).map_or(0, |column| sum(rows, column));
    let samples = if let Sampling::Samples(name, _) = section.sampling { total(name) } else { 0 };
    with_variance(total(section.measure), samples)
}

/// A count of n samples varies by n, and each stands for the measure divided by n.
fn with_variance(measure: i128, samples: i128) -> (i128, f64) {
    (measure, if samples > 0 { (measure as f64).powi(2) / samples as f64 } else { 0.0 })
}

impl Change {
    fn size(&self) -> i128 {
        self.after - self.before
    }

    fn percent(&self) -> Option<f64> {
        (self.before != 0).then(|| 100.0 * self.size() as f64 / self.before as f64)
    }

    fn is_noise(&self) -> Option<bool> {
        Some(self.size().abs() as f64 <= self.noise).filter(|&it| it || !self.has_unknown_noise)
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
