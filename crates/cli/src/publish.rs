//! Takes a tool whose report is a table from its options to its output.

use std::io::{self, Write};
use std::mem;
use std::path::Path;

use proftally_table::{Column, Table};

use crate::{Format, Loader, Options, Output, Report, Runs, Section, Session, TableOptions, View};
use crate::{compare, usage};

const ROWS_FOR_A_PERSON: usize = 25;
const VIEWERS_FILES: [&str; 5] = [".pb.gz", ".pb", ".pprof", ".svg", ".folded"];

/// How a tool turns its data into a report.
pub trait Reporter<Data> {
    /// The columns that a report can have, keys first.
    fn columns(&self) -> Vec<Column>;

    /// The rows and the summary of one run.
    fn report(&self, data: &Data, session: &mut Session) -> anyhow::Result<Report>;

    /// Whether the original tool's layout can hold what was asked for.
    fn fits_classic(&self, data: &Data) -> bool;

    /// Writes that layout.
    fn write_classic(&self, data: &Data, view: View, output: &mut dyn Write) -> io::Result<()>;

    /// Writes the text form of one run's report, whose rows are already ranked and cut.
    fn write_text(
        &self,
        _data: &Data,
        report: &Report,
        view: View,
        output: &mut dyn Write,
    ) -> io::Result<()> {
        report.write_text(view, output)
    }
}

impl TableOptions {
    /// The form: `--format`, else the output's extension, else what suits the output.
    pub fn format(&self, output: &Output) -> Format {
        let extension = output.path().and_then(|path| path.extension()?.to_str());
        self.format.unwrap_or_else(|| match extension.map(str::to_ascii_lowercase).as_deref() {
            Some("csv") => Format::Csv,
            Some("json") => Format::Json,
            Some("txt" | "text") => Format::Text,
            _ if output.is_terminal() => Format::Text,
            _ => Format::Classic,
        })
    }

    /// Refuses a `--sort` that names none of these columns, before any work is done.
    fn check_sort(&self, options: &Options, columns: Vec<Column>) -> anyhow::Result<()> {
        let mut table = Table::new(columns);
        if options.has_several_runs() {
            table = compare::empty_like(&table, !options.baselines.is_empty());
        }
        self.sort_column(&table).map(drop)
    }

    fn sort_column(&self, table: &Table) -> anyhow::Result<Option<usize>> {
        let Some(name) = &self.sort else { return Ok(None) };
        let names = || table.columns().iter().map(Column::name).collect::<Vec<_>>().join(", ");
        let unknown = || usage(format!("--sort {name}: the columns are {}", names()));
        table.position(name).map(Some).ok_or_else(unknown)
    }

    fn rank(&self, section: &mut Section, view: View, is_text: bool) -> anyhow::Result<()> {
        let table = &mut section.table;
        let sort = self.sort_column(table)?;
        sort.into_iter().for_each(|column| table.sort(column));
        if !section.is_whole || self.top.is_some() {
            section.rows_left_out = table.truncate(view.top);
        }
        let order = section.reading_order.filter(|_| is_text && sort.is_none());
        order.and_then(|name| table.position(name)).into_iter().for_each(|it| table.sort(it));
        Ok(())
    }
}

impl Session {
    /// Loads the data, compares it if asked, and writes the report in its form.
    pub fn publish<L: Loader>(
        &mut self,
        options: &Options,
        shape: &TableOptions,
        output: &Output,
        loader: &L,
        reporter: &dyn Reporter<L::Data>,
    ) -> anyhow::Result<()> {
        shape.check_sort(options, reporter.columns())?;
        let name = output.path().map(Path::to_string_lossy).unwrap_or_default();
        if shape.format.is_none() && VIEWERS_FILES.iter().any(|end| name.ends_with(end)) {
            self.warn(format!("{name} gets a report in text; pprof-write makes such files"));
        }
        let runs = self.load(options, loader)?;
        let format = shape.format(output);
        let default_top = if format == Format::Text { ROWS_FOR_A_PERSON } else { 0 };
        let top = Some(shape.top.unwrap_or(default_top)).filter(|&top| top > 0);
        let view = View { top: top.unwrap_or(usize::MAX), screen: output.screen() };
        let only = Some(&runs.current[0]).filter(|_| !options.has_several_runs());
        match only.filter(|data| format == Format::Classic && reporter.fits_classic(data)) {
            Some(data) => output.write(self.pid(), |it| reporter.write_classic(data, view, it))?,
            None => {
                let mut report = self.report_runs(&runs, only, shape, reporter)?;
                self.check_outputs()?;
                if report.sections.is_empty() {
                    report.sections.push(Section::new("", Table::new(reporter.columns()), "", 0));
                }
                let is_text = matches!(format, Format::Text | Format::Classic);
                report.sections.iter_mut().try_for_each(|it| shape.rank(it, view, is_text))?;
                output.write(self.pid(), |output| match (format, only) {
                    (Format::Csv, _) => report.into_table().write_csv(output),
                    (Format::Json, _) => self.write_json(report, output),
                    (_, Some(data)) => reporter.write_text(data, &report, view, output),
                    (_, None) => report.write_text(view, output),
                })?;
            }
        }
        // The process ends now, and freeing a large profile piece by piece only delays that.
        mem::forget(runs);
        Ok(())
    }

    fn report_runs<Data>(
        &mut self,
        runs: &Runs<Data>,
        only: Option<&Data>,
        shape: &TableOptions,
        reporter: &dyn Reporter<Data>,
    ) -> anyhow::Result<Report> {
        if let Some(data) = only {
            return reporter.report(data, self);
        }
        let mut reports = |all: &[Data]| -> anyhow::Result<Vec<Report>> {
            all.iter().map(|data| reporter.report(data, self)).collect()
        };
        let (before, after) = (reports(&runs.baselines)?, reports(&runs.current)?);
        match before.is_empty() {
            true => Ok(compare::medians(&after)),
            false => compare::changes(&before, &after, shape.fail_above, self),
        }
    }

    fn write_json(&self, mut report: Report, output: &mut dyn Write) -> io::Result<()> {
        let mut summary = mem::take(&mut report.summary);
        self.summarize(&mut summary);
        let rows_left_out: usize = report.sections.iter().map(|it| it.rows_left_out).sum();
        summary.set("rows_left_out", rows_left_out as u64);
        report.into_table().write_json(&summary, &self.warnings, output)
    }
}
