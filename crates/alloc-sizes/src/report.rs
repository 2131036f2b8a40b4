//! The table of allocations.

use std::io::{self, Write};

use proftally_capture::{Metric, Series};
use proftally_cli::profiled::{Keys, Totals, TreeLayout};
use proftally_cli::{Report, Reporter, Sampling, Section, Session, View};
use proftally_profile::{Field, Grouper, Grouping, Profile};
use proftally_table::{Column, Content, Summary, counted};

use crate::errors::{self, ErrorColumns};
use crate::{Arguments, classic, waste};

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
}

impl Reporter<Profile> for Allocations<'_> {
    fn columns(&self) -> Vec<Column> {
        self.columns_for(None).0
    }

    fn report(&self, profile: &Profile, session: &mut Session) -> anyhow::Result<Report> {
        let Some(totals) = Totals::of(profile).pop() else {
            return Ok(Report::new(Vec::new(), Summary::default()));
        };
        let Arguments { drill, stacks, .. } = self.arguments;
        let mut section = match drill.tree(&totals, &TREE, stacks.inline, session)? {
            Some(tree) => tree,
            None => self.section(profile, &totals, session)?,
        };
        let mut summary = totals.summary(COUNT, BYTES);
        let bytes = Content::Bytes.show(totals.weight);
        let mut headline = format!("{}, {bytes}", counted(totals.count, "allocation"));
        for (column, metric) in self.metrics() {
            let total = totals.selection.metric(metric);
            summary.set(column.name(), total);
            if let Some(total) = total {
                headline += &format!("; {} {}", column.content().show(total), column.heading());
            }
        }
        headline += &totals.remarks("allocation");
        let mut lines = vec![headline];
        lines.extend(errors::summarize(&totals.selection, &mut summary));
        let mapped = totals.selection.entries().filter(|&entry| errors::is_mapping(entry));
        if let bytes @ 1.. = mapped.map(|entry| entry.weight()).sum::<u64>() {
            let bytes = Content::Bytes.show(bytes);
            lines.push(format!("the program mapped {bytes} of it itself; see --by allocator,site"));
        }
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
        self.keys.fields() == [Field::Size]
            && !self.arguments.frees
            && !self.arguments.waste.is_wanted()
            && profile.series().iter().all(|series| errors::Sampling::of(series).is_none())
            && self.arguments.shape.sort.is_none()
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
    /// Whether lines above the table point out the sites that waste most.
    pub(crate) fn remarks_on_waste(&self) -> bool {
        self.is_text && self.keys.has(Field::Site) && !self.arguments.options.has_several_runs()
    }

    /// Some columns depend on what the data holds, once that is known.
    fn columns_for(&self, series: Option<&Series>) -> (Vec<Column>, ErrorColumns) {
        // Names need the room that a second bar would take.
        let count = Column::value(COUNT, Content::Count).headed("calls");
        let count = if self.keys.has(Field::Site) { count } else { count.with_bar() };
        let mut columns = self.keys.columns();
        columns.extend([Column::value(BYTES, Content::Bytes).headed("bytes").with_bar(), count]);
        columns.extend(self.metrics().into_iter().map(|(column, _)| column));
        let is_sampled = self.arguments.recording.sample.is_some()
            || series.and_then(errors::Sampling::of).is_some();
        // Medians and comparisons judge the noise by their runs, which need the same columns.
        let has_errors = is_sampled && !self.arguments.options.has_several_runs();
        let errors =
            if has_errors { ErrorColumns::add_to(&mut columns) } else { ErrorColumns::default() };
        (columns, errors)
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
                (column("leaked_bytes", Content::Bytes, "leaked"), Metric::LiveBytes),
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

    fn section(
        &self,
        profile: &Profile,
        totals: &Totals<'_>,
        session: &Session,
    ) -> anyhow::Result<Section> {
        let skip = |function: &str| self.arguments.drill.skips(function);
        let mut grouping = Grouping::by(self.keys.fields());
        grouping.skip = Some(&skip);
        let metrics = self.metrics();
        let (columns, errors) = self.columns_for(Some(totals.series()));
        let is_histogram = matches!(self.keys.fields(), [Field::MinSize(_), Field::MaxSize(_)]);
        let mut table = session.table(columns, is_histogram)?;
        for group in Grouper::new(profile, grouping).ranked(&totals.selection) {
            let mut row = self.keys.cells(&group);
            row.extend([group.own.weight().into(), group.own.count().into()]);
            row.extend(metrics.iter().map(|&(_, metric)| group.own.metric(metric).into()));
            errors.fill(&mut row, &group.own, self.keys.has(Field::Size));
            table.push(row);
        }
        let name = if totals.series().live_only { "blocks in use" } else { "allocations" };
        let mut section = Section::new(name, table, BYTES, totals.weight);
        section.sampling = Sampling::estimated_if(totals.series().estimated);
        section.uncounted = totals.lost_weight();
        section.reading_order = match self.keys.fields() {
            [Field::Size] => Some("alloc_size"),
            _ if is_histogram => Some("min_size"),
            _ => None,
        };
        section.is_whole = is_histogram;
        Ok(section)
    }
}
