//! The table of allocations.

use std::io::{self, Write};
use std::mem;

use proftally_capture::{Metric, Series};
use proftally_cli::profiled::{Keys, Totals, TreeLayout};
use proftally_cli::{Report, Reporter, Sampling, Section, Session, View};
use proftally_profile::{Field, Grouper, Grouping, Profile, Selection};
use proftally_table::{Cell, Column, Content, Summary, counted};

use crate::errors::{self, ErrorColumns};
use crate::growth::{self, Heap};
use crate::question::Question;
use crate::value::Value;
use crate::{Arguments, classic, resident, waste};

const COUNT: &str = "n_allocs";
const BYTES: &str = "total_alloc";
const TREE: TreeLayout = TreeLayout {
    series: None,
    count: COUNT,
    weight: BYTES,
    no_match_hint: "; stacks may start at the caller of malloc or of the lock, and --inline shows \
                    inlined functions",
};

pub(crate) struct Allocations<'a> {
    pub(crate) arguments: &'a Arguments,
    pub(crate) keys: Keys,
    pub(crate) is_text: bool,
    pub(crate) question: Question,
}

impl Reporter<Profile> for Allocations<'_> {
    fn columns(&self) -> Vec<Column> {
        self.columns_for(None).0
    }

    fn report(&self, profile: &Profile, session: &mut Session) -> anyhow::Result<Report> {
        let Some(totals) = Totals::of(profile).pop() else {
            return Ok(Report::new(Vec::new(), Summary::default()));
        };
        let drill = &self.arguments.drill;
        let mut summary = totals.summary(COUNT, BYTES);
        let mut section = match self.tree(profile, &totals, session)? {
            Some(tree) => tree,
            None if self.question.growth => self.growth(profile, &totals, &mut summary, session)?,
            None => self.section(profile, &totals, session)?,
        };
        // A snapshot of the blocks in use does not tell what was allocated.
        let has_all = !totals.series().live_only;
        section.set_total(COUNT, totals.known_count().filter(|_| has_all));
        section.set_total(BYTES, has_all.then_some(totals.weight));
        section.errors = errors::of_totals(&totals.selection, section.table.columns());
        section.repeats = true;
        section.sampling = Sampling::estimated_if(totals.series().estimated);
        section.uncounted = totals.lost_weight();
        let bytes = Content::Bytes.show(totals.weight);
        let mut headline = format!("{}, {bytes}", counted(totals.count, "allocation"));
        for (column, metric) in self.metrics() {
            let total = totals.selection.metric(metric);
            summary.set(column.name(), total);
            section.set_total(column.name(), total);
            if let Some(total) = total {
                headline += &format!("; {} {}", column.content().show(total), column.heading());
            }
        }
        for value in self.further_values() {
            let (column, total) = (value.column(), value.quantity().sum(&totals.selection));
            summary.set(column.name(), total);
            section.set_total(column.name(), total);
            headline += &format!("; {} {}", column.content().show(total), column.heading());
        }
        headline += &totals.remarks("allocation");
        let mut lines = vec![headline];
        if self.arguments.frees && !self.question.growth {
            lines.extend(growth::advice_on_unfreed(&totals.selection));
        }
        lines.extend(errors::summarize(&totals.selection, &mut summary));
        let mapped = totals.selection.entries().filter(|&entry| errors::is_mapping(entry));
        if let bytes @ 1.. = mapped.map(|entry| entry.weight()).sum::<u64>() {
            let bytes = Content::Bytes.show(bytes);
            lines.push(format!("the program mapped {bytes} of it itself; see --by allocator,site"));
        }
        // It is the answer, so it comes before the remarks.
        if self.question.growth {
            lines.push(mem::take(&mut section.headline));
        }
        resident::summarize(session, &mut summary);
        let sampling = errors::Sampling::of(totals.series());
        lines.extend(resident::describe(session, sampling, self.arguments.recording.mappings));
        if self.remarks_on_waste() {
            lines.extend(waste::remarks(profile, &totals.selection, &|it| drill.skips(it)));
        }
        section.headline = format!("{}\n{}", lines.join("\n"), section.headline);
        summary.set("mean_sizes", totals.series().mean_sizes);
        summary.set("live_only", totals.series().live_only);
        summary.set("elapsed_ns", profile.elapsed());
        Ok(Report::new(vec![section], summary))
    }

    fn fits_classic(&self, profile: &Profile) -> bool {
        self.asks_only_for_classic()
            && profile.series().iter().all(|series| errors::Sampling::of(series).is_none())
            && profile
                .entries()
                .all(|entry| entry.size().is_some() || (entry.count(), entry.weight()) == (0, 0))
    }

    fn write_classic(
        &self,
        profile: &Profile,
        view: View,
        output: &mut dyn Write,
    ) -> io::Result<()> {
        classic::write(profile, view.top, output)
    }
}

impl Allocations<'_> {
    /// Whether the flags ask for nothing that the classic form lacks. Otherwise it gives way to text.
    pub(crate) fn asks_only_for_classic(&self) -> bool {
        self.keys.fields() == [Field::Size]
            && !self.arguments.frees
            && !self.question.growth
            && self.question.value.is_none()
            && !self.arguments.waste.is_wanted()
            && self.arguments.recording.sample.is_none()
            && self.arguments.shape.sort.is_none()
    }

    /// Whether lines above the table point out the sites that waste most.
    pub(crate) fn remarks_on_waste(&self) -> bool {
        self.is_text
            && self.keys.has(Field::Site)
            && !self.arguments.options.has_several_runs()
            && !self.question.growth
    }

    /// Some columns depend on what the data holds, once that is known.
    fn columns_for(&self, series: Option<&Series>) -> (Vec<Column>, ErrorColumns) {
        // Names need the room that a second bar would take.
        let count = Column::value(COUNT, Content::Count).headed("calls");
        let count = if self.keys.has(Field::Site) { count } else { count.with_bar() };
        let mut columns = self.keys.columns();
        columns.extend([Column::value(BYTES, Content::Bytes).headed("bytes").with_bar(), count]);
        columns.extend(self.metrics().into_iter().map(|(column, _)| column));
        columns.extend(self.further_values().into_iter().map(Value::column));
        let is_sampled = self.is_sampled(series);
        // Medians and comparisons judge the noise by their runs, which need the same columns.
        let has_errors = is_sampled && !self.arguments.options.has_several_runs();
        let errors =
            if has_errors { ErrorColumns::add_to(&mut columns) } else { ErrorColumns::default() };
        if self.question.growth {
            columns = self.growth_layout(series).put_among(columns);
        }
        (columns, errors)
    }

    fn is_sampled(&self, series: Option<&Series>) -> bool {
        self.arguments.recording.sample.is_some() || series.and_then(errors::Sampling::of).is_some()
    }

    fn growth_layout(&self, series: Option<&Series>) -> growth::Layout {
        let has_trend = self.is_text && !self.keys.has(Field::Start);
        growth::Layout { has_error: self.is_sampled(series), has_trend }
    }

    /// Those of `--value` and `--budget`, unless the table has their columns anyway.
    fn further_values(&self) -> Vec<Value> {
        let mut values = Vec::new();
        for value in self.question.value.into_iter().chain(self.arguments.budgeted_values()) {
            let is_there = [COUNT, BYTES].contains(&value.name())
                || self.question.growth && value.is_live()
                || self.metrics().iter().any(|(column, _)| column.name() == value.name());
            if !is_there && !values.contains(&value) {
                values.push(value);
            }
        }
        values
    }

    fn metrics(&self) -> Vec<(Column, Metric)> {
        let column = |name: &str, content: Content, heading: &str| {
            Column::value(name, content).headed(heading)
        };
        let mut metrics = Vec::new();
        if self.keys.has(Field::Site) {
            metrics.push((column("n_reallocs", Content::Count, "reallocs"), Metric::Reallocs));
        }
        if self.arguments.frees {
            metrics.extend([
                (column("peak_bytes", Content::Bytes, "peak"), Metric::PeakBytes),
                (column("leaked_bytes", Content::Bytes, "unfreed"), Metric::LiveBytes),
                (column("n_temporary", Content::Count, "temporary"), Metric::Temporary),
            ]);
        }
        if self.arguments.waste.rounding {
            metrics.push(waste::rounding_column());
        }
        if self.arguments.waste.realloc_steps {
            metrics.push(waste::steps_column());
        }
        metrics
    }

    /// Makes a row's cells from its keys and its entries, but for those of growth.
    fn row_maker(
        &self,
        series: &Series,
    ) -> impl Fn(Vec<Cell>, &Selection<'_>) -> Vec<Cell> + use<> {
        let (metrics, values) = (self.metrics(), self.further_values());
        let (errors, has_one_size) = (self.columns_for(Some(series)).1, self.keys.has(Field::Size));
        move |mut row, own| {
            row.extend([own.weight().into(), own.count().into()]);
            row.extend(metrics.iter().map(|&(_, metric)| own.metric(metric).into()));
            row.extend(values.iter().map(|value| value.quantity().sum(own).into()));
            errors.fill(&mut row, own, has_one_size);
            row
        }
    }

    fn tree(
        &self,
        profile: &Profile,
        totals: &Totals<'_>,
        session: &mut Session,
    ) -> anyhow::Result<Option<Section>> {
        let Arguments { drill, stacks, .. } = self.arguments;
        let Some(value) = self.question.value.filter(|_| drill.wants_tree()) else {
            return drill.tree(totals, &TREE, stacks.inline, session);
        };
        let weighed = profile.weighed_by(value.quantity());
        let Some(totals) = Totals::of(&weighed).pop() else { return Ok(None) };
        let layout = TreeLayout { weight: value.name(), ..TREE };
        let mut tree = drill.tree(&totals, &layout, stacks.inline, session)?;
        if let Some(tree) = &mut tree {
            tree.headline += &format!(", by {}", value.name());
        }
        Ok(tree)
    }

    fn growth(
        &self,
        profile: &Profile,
        totals: &Totals<'_>,
        summary: &mut Summary,
        session: &mut Session,
    ) -> anyhow::Result<Section> {
        let skip = |function: &str| self.arguments.drill.skips(function);
        let heap = Heap::new(profile, &totals.selection, &self.keys, &skip);
        let series = totals.series();
        let (layout, make_row) = (self.growth_layout(Some(series)), self.row_maker(series));
        let mut table = session.table(self.columns_for(Some(series)).0, false)?;
        heap.for_each_row(session.time_rows().map(|rows| &rows.steps), |row| {
            let mut cells = make_row(row.keys.clone(), &row.own);
            cells.splice(row.keys.len()..row.keys.len(), layout.cells(row));
            table.push(cells);
        });
        heap.summarize(summary);
        if let Some(warning) = heap.warning_of_turnover() {
            session.warn(warning);
        }
        let mut section = Section::new("allocations", table, growth::LIVE_BYTES, 0);
        (section.headline, section.is_level) = (heap.verdict(session.resident()).join("\n"), true);
        Ok(section)
    }

    fn section(
        &self,
        profile: &Profile,
        totals: &Totals<'_>,
        session: &Session,
    ) -> anyhow::Result<Section> {
        let skip = |function: &str| self.arguments.drill.skips(function);
        let mut grouping = Grouping::by(self.keys.fields());
        grouping.skip = Some(&skip);
        let (columns, _) = self.columns_for(Some(totals.series()));
        let make_row = self.row_maker(totals.series());
        let is_histogram = matches!(self.keys.fields(), [Field::MinSize(_), Field::MaxSize(_)]);
        let mut table = session.table(columns, is_histogram)?;
        for group in Grouper::new(profile, grouping).ranked(&totals.selection) {
            table.push(make_row(self.keys.cells(&group), &group.own));
        }
        let name = if totals.series().live_only { "blocks in use" } else { "allocations" };
        let value = self.question.value.unwrap_or(Value::TotalAlloc);
        let total = value.quantity().sum(&totals.selection).and_then(|it| it.try_into().ok());
        let mut section = Section::new(name, table, value.name(), total.unwrap_or(0));
        section.reading_order = match self.keys.fields() {
            [Field::Size] => Some("alloc_size"),
            _ if is_histogram => Some("min_size"),
            _ => None,
        };
        section.is_whole = is_histogram;
        Ok(section)
    }
}
