//! The table of hits.

use std::cmp::Reverse;
use std::io::{self, Write};
use std::path::Path;

use proftally_capture::Unit;
use proftally_cli::profiled::{Keys, Totals};
use proftally_cli::{Report, Reporter, Sampling, Section, Session, View};
use proftally_profile::{Charge, Field, Group, Grouper, Grouping, Location, Profile};
use proftally_table::{Cell, Column, Content, Summary, Table, counted};

use crate::{Arguments, classic, source};

pub(crate) struct Hits<'a> {
    pub(crate) arguments: &'a Arguments,
    pub(crate) keys: Keys,
}

/// The columns that depend on the capture.
#[derive(Clone, Copy)]
struct Extras {
    inclusive: bool,
    aliases: bool,
}

impl Reporter<Profile> for Hits<'_> {
    fn columns(&self) -> Vec<Column> {
        self.columns_for(Content::Count, Extras { inclusive: true, aliases: false })
    }

    fn report(&self, profile: &Profile, session: &mut Session) -> anyhow::Result<Report> {
        let events = Totals::of(profile);
        let inclusive = profile.series().iter().any(|series| series.has_stacks);
        let mut grouper = self.arguments.grouper(profile, self.keys.fields(), inclusive);
        let sections: Vec<Section> = if self.arguments.drill.wants_tree() {
            let (drill, inline) = (&self.arguments.drill, self.arguments.stacks.inline);
            events
                .iter()
                .filter_map(|it| drill.tree(it, ["hits", "weight"], true, inline, session))
                .collect()
        } else {
            let groups: Vec<Vec<Group<'_>>> =
                events.iter().map(|it| self.rows(it, &mut grouper)).collect();
            if let Some(pattern) = &self.arguments.source {
                let files = groups.iter().flatten().filter_map(|group| group.key[2].text());
                files.for_each(|file| session.protect(Path::new(file)));
                if groups.iter().all(Vec::is_empty) {
                    let hint = if self.arguments.stacks.inline { "" } else { "; try --inline" };
                    session
                        .warn(format!("no sample is in a function that matches {pattern}{hint}"));
                }
            }
            let aliases = self.keys.has(Field::Function)
                && !self.arguments.options.has_several_runs()
                && groups.iter().flatten().any(|group| group.has_aliases);
            let extras = Extras { inclusive, aliases };
            events
                .iter()
                .zip(groups)
                .map(|(it, groups)| self.section(it, &groups, extras))
                .collect()
        };
        let (mut report, mut summaries) = (Report::new(sections, Summary::default()), Vec::new());
        for (section, totals) in report.sections.iter_mut().zip(&events) {
            let unknown = self.unknown(totals);
            section.headline = format!("{}\n{}", headline(totals, unknown), section.headline);
            let mut summary = totals.summary("hits", "weight");
            summary.set("event", totals.series().name.as_str());
            summary.set(
                "unit",
                if totals.series().unit == Unit::Nanoseconds { "ns" } else { "count" },
            );
            summary.set("unknown_hits", unknown);
            summaries.push(summary);
        }
        report.summary.set("elapsed_ns", profile.elapsed());
        report.summary.set_list("events", summaries);
        Ok(report)
    }

    fn fits_classic(&self, _: &Profile) -> bool {
        self.arguments.fits_classic()
    }

    fn write_classic(
        &self,
        profile: &Profile,
        view: View,
        output: &mut dyn Write,
    ) -> io::Result<()> {
        classic::write(profile, self.arguments, view.top, output)
    }

    fn write_text(
        &self,
        _: &Profile,
        report: &Report,
        view: View,
        output: &mut dyn Write,
    ) -> io::Result<()> {
        match self.arguments.source {
            Some(_) => source::write(report, self.arguments.stacks.sysroot(), output),
            None => report.write_text(view, output),
        }
    }
}

impl Arguments {
    pub(crate) fn grouper<'a>(
        &self,
        profile: &'a Profile,
        fields: &[Field],
        inclusive: bool,
    ) -> Grouper<'a> {
        let mut grouping = Grouping::by(fields);
        grouping.charge = if self.first_named { Charge::FirstNamed } else { Charge::Innermost };
        grouping.inline = self.stacks.inline;
        grouping.inclusive = inclusive;
        Grouper::new(profile, grouping)
    }
}

impl Hits<'_> {
    fn rows<'a>(&self, totals: &Totals<'a>, grouper: &mut Grouper<'a>) -> Vec<Group<'a>> {
        let mut groups = grouper.group(&totals.selection);
        if let Some(pattern) = &self.arguments.source {
            groups.retain(|group| group.key[1].text().is_some_and(|name| pattern.is_match(name)));
        } else if !self.arguments.ranks_inclusive() {
            groups.retain(|group| group.own.count() > 0);
        }
        if self.arguments.inclusive {
            groups.sort_by_key(|group| Reverse(group.inclusive_weight));
        }
        groups
    }

    /// A comparison of inclusive values needs their weights, which no other report shows.
    fn compares_inclusive(&self) -> bool {
        self.arguments.inclusive && self.arguments.options.has_several_runs()
    }

    fn columns_for(&self, unit: Content, extras: Extras) -> Vec<Column> {
        let bar =
            |column: Column, is_ranked: bool| if is_ranked { column.with_bar() } else { column };
        let weight = Column::value("weight", unit);
        let mut columns = vec![Column::key("event", Content::Text).not_in_text()];
        columns.extend(self.keys.columns());
        columns.extend([
            Column::value("hits", Content::Count),
            if unit == Content::Nanoseconds { weight.headed("time") } else { weight },
            bar(
                Column::value("percent", Content::Percent).headed("self"),
                !self.arguments.inclusive,
            ),
        ]);
        if extras.inclusive {
            let share = Column::value("inclusive_percent", Content::Percent).headed("inclusive");
            columns.push(Column::value("inclusive_hits", Content::Count).not_in_text());
            columns.push(bar(share, self.arguments.inclusive));
        }
        columns.extend(
            self.compares_inclusive()
                .then(|| Column::value("inclusive_weight", unit).not_in_text()),
        );
        columns.extend(
            extras
                .aliases
                .then(|| Column::statistic("has_aliases", Content::Mark).headed("aliases")),
        );
        columns
    }

    fn section(&self, totals: &Totals<'_>, groups: &[Group<'_>], extras: Extras) -> Section {
        let series = totals.series();
        let event = Cell::from(series.name.as_str());
        let mut table = Table::new(self.columns_for(totals.unit(), extras));
        for group in groups {
            let weight = group.own.weight();
            let mut row = vec![event.clone()];
            row.extend(self.keys.cells(group));
            row.extend([
                group.own.count().into(),
                weight.into(),
                Cell::percent(weight, totals.weight),
            ]);
            if extras.inclusive {
                let cells = [
                    group.inclusive_count.into(),
                    Cell::percent(group.inclusive_weight, totals.weight),
                ];
                row.extend(if series.has_stacks { cells } else { [Cell::Unknown, Cell::Unknown] });
            }
            row.extend(self.compares_inclusive().then(|| group.inclusive_weight.into()));
            row.extend(extras.aliases.then(|| group.has_aliases.into()));
            table.push(row);
        }
        let (measure, samples) = match self.compares_inclusive() {
            true => ("inclusive_weight", "inclusive_hits"),
            false => ("weight", "hits"),
        };
        let mut section = Section::new(&series.name, table, measure, totals.weight);
        section.sampling = Sampling::Samples(samples, totals.count);
        section.uncounted = totals.lost_weight();
        section.is_whole = self.arguments.source.is_some();
        section
    }

    /// The hits that are charged to no function.
    fn unknown(&self, totals: &Totals<'_>) -> u64 {
        let depth = if self.arguments.first_named { usize::MAX } else { 1 };
        let is_unnamed = |location: &Location| location.frames.is_empty();
        totals.selection.filter(|entry| entry.locations().take(depth).all(is_unnamed)).count()
    }
}

fn headline(totals: &Totals<'_>, unknown: u64) -> String {
    let mut headline = format!("{}: {}", totals.series().name, counted(totals.count, "sample"));
    if totals.weight != totals.count {
        let noun = if totals.unit() == Content::Count { " events" } else { "" };
        headline += &format!(", {}{noun}", totals.unit().show(totals.weight));
    }
    if unknown > 0 {
        headline += &format!("; {} unknown", Content::Count.show(unknown));
    }
    headline + &totals.remarks("sample")
}
