//! The table of hits.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::io::{self, Write};
use std::path::Path;

use proftally_capture::Unit;
use proftally_cli::profiled::{Keys, Totals, TreeLayout};
use proftally_cli::{Report, Reporter, Sampling, Section, Session, View};
use proftally_profile::export::Quantity;
use proftally_profile::{Charge, Field, Group, Grouper, Grouping, Location, Profile};
use proftally_table::{Cell, Column, Content, Summary, counted};

use crate::call_graph;
use crate::source::{self, HitLine};
use crate::wall::{self, Overview};
use crate::{Arguments, classic, runtime_frames, sites};

pub(crate) struct Hits<'a> {
    arguments: &'a Arguments,
    pub(crate) keys: Keys,
    is_text: bool,
    /// Under `--source`, what each row of each section stands for.
    source_lines: RefCell<Option<Vec<Vec<HitLine>>>>,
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
        let sections = if self.arguments.drill.wants_tree() {
            self.trees(profile, session)?
        } else {
            self.tables(profile, &events, session)?
        };
        let (mut report, mut summaries) = (Report::new(sections, Summary::default()), Vec::new());
        for (section, totals) in report.sections.iter_mut().zip(&events) {
            let unknown = self.unknown(totals);
            // Wall-clock time opens with a headline of its own.
            if wall::selection(profile).is_none() {
                section.headline = format!("{}\n{}", headline(totals, unknown), section.headline);
            }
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

    /// The classic layout has no place for states, so wall-clock time gets it only on request.
    fn fits_classic(&self, profile: &Profile) -> bool {
        self.arguments.fits_classic()
            && !(self.arguments.inclusive && call_graph::is_in(profile))
            && (self.arguments.shape.names_format() || wall::selection(profile).is_none())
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
        profile: &Profile,
        report: &Report,
        view: View,
        output: &mut dyn Write,
    ) -> io::Result<()> {
        if let Some(lines) = &*self.source_lines.borrow() {
            return source::write(report, lines, self.arguments.stacks.sysroot(), output);
        }
        if let Some(overview) = Overview::new(profile) {
            overview.write_split(view.screen, output)?;
            if self.arguments.leaves_rows_open() {
                return overview.write_places(self.arguments.shape.top, view.screen, output);
            }
        } else if self.is_text && self.arguments.shows_sites() {
            return sites::write(profile, report, self.arguments, view, output);
        }
        report.write_text(view, output)
    }
}

impl Arguments {
    pub(crate) fn grouper<'a>(
        &self,
        profile: &'a Profile,
        fields: &[Field],
        inclusive: bool,
    ) -> Grouper<'a> {
        Grouper::new(profile, self.grouping(fields, inclusive))
    }

    pub(crate) fn grouping<'a>(&self, fields: &[Field], inclusive: bool) -> Grouping<'a> {
        let mut grouping = Grouping::by(fields);
        grouping.has_own_sites = true;
        grouping.charge = if self.first_named { Charge::FirstNamed } else { Charge::Innermost };
        grouping.inline = self.stacks.inline;
        grouping.inclusive = inclusive;
        grouping
    }
}

impl<'a> Hits<'a> {
    pub(crate) fn new(arguments: &'a Arguments, keys: Keys, is_text: bool) -> Self {
        Self { arguments, keys, is_text, source_lines: RefCell::default() }
    }

    /// Whether the rows of a runtime's functions that only lead to the user's code are left out.
    pub(crate) fn leaves_out_runtime(&self) -> bool {
        let Arguments { inclusive, shape, options, .. } = self.arguments;
        self.is_text
            && *inclusive
            && shape.by.is_empty()
            && shape.top != Some(0)
            && self.arguments.source.is_none()
            && !options.has_several_runs()
    }

    fn trees(&self, profile: &Profile, session: &mut Session) -> anyhow::Result<Vec<Section>> {
        let inline = self.arguments.stacks.inline;
        let layout = TreeLayout {
            series: Some("event"),
            count: "hits",
            weight: if self.arguments.weighs_by_hits() { "hits" } else { "weight" },
            no_match_hint: if inline { "" } else { "; --inline shows inlined functions" },
        };
        let mut sections = Vec::new();
        let counted = self.arguments.weighs_by_hits().then(|| profile.weighed_by(Quantity::Count));
        for totals in Totals::of(counted.as_ref().unwrap_or(profile)) {
            sections.extend(self.arguments.drill.tree(&totals, &layout, inline, session)?);
        }
        Ok(sections)
    }

    fn tables<'p>(
        &self,
        profile: &'p Profile,
        events: &[Totals<'p>],
        session: &mut Session,
    ) -> anyhow::Result<Vec<Section>> {
        let inclusive = profile.series().iter().any(|it| call_graph::has_inclusive(it, &self.keys));
        let skip = |function: &str| self.arguments.drill.skips(function);
        let mut grouping = self.arguments.grouping(self.keys.fields(), inclusive);
        grouping.skip = Some(&skip);
        let mut grouper = Grouper::new(profile, grouping);
        let mut groups: Vec<_> = events.iter().map(|it| self.rows(it, &mut grouper)).collect();
        let mut remarks = vec![String::new(); events.len()];
        if self.leaves_out_runtime() {
            let (fields, inline) = (self.keys.fields(), self.arguments.stacks.inline);
            for ((totals, groups), remark) in events.iter().zip(&mut groups).zip(&mut remarks) {
                *remark = runtime_frames::leave_out(profile, totals, fields, inline, groups);
            }
        }
        if let Some(pattern) = &self.arguments.source {
            self.keep_source_lines(events, &groups, session);
            if groups.iter().all(Vec::is_empty) {
                let hint = if self.arguments.stacks.inline { "" } else { "; try --inline" };
                session.warn(format!("no sample is in a function that matches {pattern}{hint}"));
            }
        }
        if self.arguments.ranks_inclusive() {
            call_graph::check(&groups, self.compares_inclusive(), session)?;
        }
        // Every period must have the same columns.
        let has_periods = self.arguments.options.every.is_some();
        let aliases = self.keys.has(Field::Function)
            && !self.arguments.options.has_several_runs()
            && (has_periods || groups.iter().flatten().any(|group| group.has_aliases));
        let extras = Extras { inclusive, aliases };
        let mut sections = Vec::new();
        for ((totals, groups), remark) in events.iter().zip(&groups).zip(remarks) {
            let mut section = self.section(totals, groups, extras, session)?;
            section.headline = remark;
            sections.push(section);
        }
        Ok(sections)
    }

    fn keep_source_lines(
        &self,
        events: &[Totals<'_>],
        groups: &[Vec<Group<'_>>],
        session: &mut Session,
    ) {
        let mut all = Vec::new();
        for (totals, groups) in events.iter().zip(groups) {
            let has_stacks = totals.series().has_stacks;
            let line = |group| HitLine::new(group, self.keys.fields(), has_stacks);
            all.push(groups.iter().map(line).collect::<Vec<_>>());
        }
        for file in all.iter().flatten().filter_map(HitLine::file) {
            session.protect(Path::new(file));
        }
        self.source_lines.replace(Some(all));
    }

    fn rows<'p>(&self, totals: &Totals<'p>, grouper: &mut Grouper<'p>) -> Vec<Group<'p>> {
        let mut groups = grouper.group(&totals.selection);
        call_graph::fill(&mut groups);
        if let Some(pattern) = &self.arguments.source {
            groups.retain(|group| {
                let function = source::value(group, self.keys.fields(), Field::Function);
                function.text().is_some_and(|name| pattern.is_match(name))
            });
        } else if !self.arguments.ranks_inclusive() {
            groups.retain(|group| group.own.count() > 0 || group.own.weight() > 0);
        }
        match (self.arguments.inclusive, self.arguments.weighs_by_hits()) {
            (true, true) => groups.sort_by_key(|group| Reverse(group.inclusive_count)),
            (true, false) => groups.sort_by_key(|group| Reverse(group.inclusive_weight)),
            (false, true) => groups.sort_by_cached_key(|group| Reverse(group.own.count())),
            (false, false) => {}
        }
        groups
    }

    /// A comparison of inclusive values needs their weights.
    fn compares_inclusive(&self) -> bool {
        self.arguments.inclusive && self.arguments.options.has_several_runs()
    }

    /// A hit of wall-clock time is rounded, so only the weight is exact.
    fn shows_inclusive_weight(&self) -> bool {
        self.compares_inclusive() || self.arguments.inclusive && self.arguments.sampling.wall
    }

    fn columns_for(&self, unit: Content, extras: Extras) -> Vec<Column> {
        let mut weight = Column::value("weight", unit);
        if unit == Content::Nanoseconds {
            weight = weight.headed("time");
        }
        let mut own = Column::value("percent", Content::Percent).headed("self");
        let mut inclusive =
            Column::value("inclusive_percent", Content::Percent).headed("inclusive");
        if self.arguments.inclusive {
            inclusive = inclusive.with_bar();
        } else {
            own = own.with_bar();
        }
        let mut columns = vec![Column::table_name("event")];
        columns.extend(self.keys.columns());
        columns.extend([Column::value("hits", Content::Count), weight, own]);
        if extras.inclusive {
            columns.push(Column::value("inclusive_hits", Content::Count).not_in_text());
            columns.push(inclusive);
        }
        if self.shows_inclusive_weight() {
            columns.push(Column::value("inclusive_weight", unit).not_in_text());
        }
        if extras.aliases {
            columns.push(Column::statistic("has_aliases", Content::Mark).headed("aliases"));
        }
        columns
    }

    fn section(
        &self,
        totals: &Totals<'_>,
        groups: &[Group<'_>],
        extras: Extras,
        session: &Session,
    ) -> anyhow::Result<Section> {
        let series = totals.series();
        let event = Cell::from(series.name.as_str());
        let is_whole = self.arguments.source.is_some();
        let mut table = session.table(self.columns_for(totals.unit(), extras), is_whole)?;
        for group in groups {
            let (hits, weight) = (group.own.count(), group.own.weight());
            let mut row = vec![event.clone()];
            row.extend(self.keys.cells(group));
            row.extend([hits.into(), weight.into(), Cell::percent(weight, totals.weight)]);
            if call_graph::has_inclusive(series, &self.keys) && !call_graph::is_unknown(group) {
                row.push(group.inclusive_count.into());
                row.push(Cell::percent(group.inclusive_weight, totals.weight));
            } else if extras.inclusive {
                row.extend([Cell::Unknown, Cell::Unknown]);
            }
            if self.shows_inclusive_weight() {
                row.push(group.inclusive_weight.into());
            }
            if extras.aliases {
                row.push(group.has_aliases.into());
            }
            table.push(row);
        }
        let (measure, samples) = if self.compares_inclusive() {
            ("inclusive_weight", "inclusive_hits")
        } else {
            ("weight", "hits")
        };
        let mut section = if self.arguments.weighs_by_hits() {
            Section::new(&series.name, table, samples, totals.count)
        } else {
            Section::new(&series.name, table, measure, totals.weight)
        };
        // A wait is measured whole, so the number of hits says nothing of how far chance moves it.
        section.sampling = if totals.selection.has_states() {
            Sampling::Estimated
        } else if series.is_exhaustive {
            Sampling::Exact
        } else {
            Sampling::Samples(samples, totals.count)
        };
        section.uncounted =
            if self.arguments.weighs_by_hits() { totals.lost } else { totals.lost_weight() };
        section.is_whole = is_whole;
        for prefix in ["", "inclusive_"] {
            section.set_total(&format!("{prefix}hits"), totals.known_count());
            section.set_total(&format!("{prefix}weight"), totals.weight);
            section.set_total(&format!("{prefix}percent"), totals.kept_percent());
        }
        Ok(section)
    }

    /// The hits that are charged to no function.
    fn unknown(&self, totals: &Totals<'_>) -> u64 {
        let depth = if self.arguments.first_named { usize::MAX } else { 1 };
        let is_unnamed = |location: &Location| {
            location.is_unnamed()
                && (!location.is_placeholder() || depth > 1 && location.is_cut_root())
        };

        totals.selection.filter(|entry| entry.locations().take(depth).all(is_unnamed)).count()
    }
}

fn headline(totals: &Totals<'_>, unknown: u64) -> String {
    let counted =
        counted(totals.count, if totals.series().is_exhaustive { "event" } else { "sample" });
    let mut headline = format!("{}: {counted}", totals.series().name);
    if totals.weight != totals.count {
        let noun = if totals.unit() == Content::Count { " events" } else { "" };
        headline += &format!(", {}{noun}", totals.unit().show(totals.weight));
    }
    if unknown > 0 {
        headline += &format!("; {} unknown", Content::Count.show(unknown));
    }
    headline + &totals.remarks("sample")
}
