//! Takes a tool whose report is a table from its options to its output.

use std::io::{self, Write};
use std::mem::{self, ManuallyDrop};
use std::path::Path;

use proftally_table::{Column, Table};

use crate::budget::{self, Side, State};
use crate::output::Place;
use crate::ranking::Ranking;
use crate::{Form, Format, Loader, Options, Output, Report, Section, Session, TableOptions, View};
use crate::{compare, preference};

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
    /// Whether `--format` or `PROFTALLY_FORMAT` was given.
    pub fn names_format(&self) -> bool {
        self.format.is_some() || matches!(preference::format(), Ok(Some(_)))
    }

    /// Whether `--fail-above` was given.
    pub fn has_fail_above(&self) -> bool {
        self.fail_above.is_some()
    }

    /// Whether the form is one that a person reads, and no script.
    pub fn is_for_people(&self, output: &Output) -> bool {
        !matches!(self.format(output), Format::Classic | Format::Csv | Format::Json)
    }

    /// The form: `--format`, else the output's extension, else `PROFTALLY_FORMAT`, else what suits
    /// the output.
    pub fn format(&self, output: &Output) -> Format {
        let extension = output.path().and_then(|path| path.extension()?.to_str());
        self.format.unwrap_or_else(|| match extension.map(str::to_ascii_lowercase).as_deref() {
            Some("csv") => Format::Csv,
            Some("json") => Format::Json,
            Some("md" | "markdown") => Format::Markdown,
            Some("html") => Format::Html,
            Some("txt" | "text") => Format::Text,
            _ => preference::for_output(output),
        })
    }
}

impl From<Format> for Form {
    fn from(format: Format) -> Self {
        match format {
            Format::Text => Self::Text,
            Format::Classic | Format::Markdown => Self::Classic,
            Format::Csv => Self::Csv,
            Format::Json => Self::Json,
            Format::Html => Self::WholeFile,
        }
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
        let format = shape.format(output);
        if shape.format.is_none() {
            preference::format()?;
        }
        self.owes_hint_on_text = !shape.names_format() && preference::is_piped_and_watched(output);
        self.keeps_native_frames =
            shape.format == Some(Format::Classic) || shape.fail_above.is_some();
        let ranking = Ranking::new(shape, format, output.screen());
        // A wrong `--sort` is refused before any work is done.
        ranking.sort_column(&empty_table(options, reporter.columns()))?;
        for budget in &shape.budgets {
            budget.check(options, &reporter.columns())?;
        }
        self.has_budget = shape.fail_above.is_some() || !shape.budgets.is_empty();
        let name = output.path().map(Path::to_string_lossy).unwrap_or_default();
        if shape.format.is_none()
            && let Some(tool) = self.suite.writer_of(&name)
        {
            self.warn(format!("{name} gets a report in text; {tool} makes such files"));
        }

        let is_page = format == Format::Html;
        if is_page {
            output.check_takes_page()?;
        }

        if options.every.is_some() {
            let write = |data: &L::Data, output: &Output, session: &mut Self| {
                let lines = if let Place::Stream(it) = output.place() { it.lines() } else { None };
                session.page =
                    is_page.then(|| session.page(options, loader, data, None)).transpose()?;
                session.report_run(data, format, &ranking.fitted_to(lines), output, reporter)
            };
            return self.report_periods(options, loader, output, format.into(), write);
        }

        // The process ends after this, and freeing a large profile piece by piece only delays that.
        let runs = ManuallyDrop::new(self.load(options, loader)?);
        self.page = is_page.then(|| self.page_of_runs(options, loader, &runs)).transpose()?;
        if !options.has_several_runs() && shape.budgets.is_empty() {
            return self.report_run(&runs.current[0], format, &ranking, output, reporter);
        }
        let mut reports = |side: &[L::Data]| -> anyhow::Result<Vec<Report>> {
            side.iter().map(|data| reporter.report(data, self)).collect()
        };
        let (before, after) = (reports(&runs.baselines)?, reports(&runs.current)?);
        let sides = [
            Side { reports: &before, costs: &runs.costs[0] },
            Side { reports: &after, costs: &runs.costs[1] },
        ];
        let combined = options.has_several_runs().then(|| self.combine(sides, shape, output));
        let combined = combined.transpose()?;
        self.judge(shape, sides);
        match combined {
            Some(report) => self.write_report(report, None, format, &ranking, output, reporter)?,
            None => self.report_run(&runs.current[0], format, &ranking, output, reporter)?,
        }
        for line in self.verdicts.iter().flat_map(|verdict| verdict.lines()) {
            self.say(line);
        }
        Ok(())
    }

    /// Writes the report of one run, or of one period.
    fn report_run<Data>(
        &mut self,
        data: &Data,
        format: Format,
        ranking: &Ranking,
        output: &Output,
        reporter: &dyn Reporter<Data>,
    ) -> anyhow::Result<()> {
        if format == Format::Classic && reporter.fits_classic(data) {
            let view = View { top: ranking.top(false), screen: output.screen() };
            output.write(self.pid(), |out| reporter.write_classic(data, view, out))?;
            if mem::take(&mut self.owes_hint_on_text) {
                self.say(preference::HINT_ON_TEXT);
            }
            return Ok(());
        }
        self.ranking = ranking.clone();
        let report = reporter.report(data, self)?;
        self.write_report(report, Some(data), format, ranking, output, reporter)
    }

    fn write_report<Data>(
        &mut self,
        mut report: Report,
        single_run: Option<&Data>,
        format: Format,
        ranking: &Ranking,
        output: &Output,
        reporter: &dyn Reporter<Data>,
    ) -> anyhow::Result<()> {
        let view = View { top: ranking.top(false), screen: output.screen() };
        self.check_outputs()?;
        if report.sections.is_empty() {
            report.sections.push(Section::new("", Table::new(reporter.columns()), "", 0));
        }
        for section in &mut report.sections {
            ranking.apply(section, self.time_rows())?;
        }
        let page = self.page.take().unwrap_or_default();
        output.write(self.pid(), |out| match (format, single_run) {
            (Format::Csv, _) => {
                let mut table = report.into_table();
                if let (Place::Stream(_), Some(period)) = (output.place(), self.period()) {
                    table.add_constants(&period.facts());
                }
                table.write_csv(out)
            }
            (Format::Html, _) => self.write_page(page, &report.sections, out),
            (Format::Json, _) => self.write_json(report, out),
            (Format::Markdown, _) => self.write_markdown(&report, out),
            (_, Some(data)) => {
                reporter.write_text(data, &report, view, out)?;
                out.write_all(self.postscript.as_bytes())
            }
            (_, None) => report.write_text(view, out),
        })
    }

    /// The runs' medians, or their change since the baseline.
    fn combine(
        &mut self,
        [before, after]: [Side<'_>; 2],
        shape: &TableOptions,
        output: &Output,
    ) -> anyhow::Result<Report> {
        let mut report = if before.reports.is_empty() {
            compare::medians(after.reports)
        } else {
            compare::changes(before.reports, after.reports, shape.fail_above, self)?
        };
        if shape.is_for_people(output) && !before.reports.is_empty() {
            compare::drop_unchanged_rows(&mut report);
        }
        compare::commands::describe(&mut report, [before.costs, after.costs]);
        Ok(report)
    }

    fn judge(&mut self, shape: &TableOptions, sides: [Side<'_>; 2]) {
        let verdicts = shape.budgets.iter().flat_map(|it| budget::judge(it, sides, self));
        self.verdicts = verdicts.collect();
        for verdict in &self.verdicts {
            match verdict.state {
                State::Kept => {}
                State::Broken => self.is_over_budget = true,
                State::Open(_) => self.is_left_open = true,
                State::Unjudged(_) => self.is_unjudged = true,
            }
        }
    }

    fn write_json(&self, mut report: Report, output: &mut dyn Write) -> io::Result<()> {
        let mut summary = mem::take(&mut report.summary);
        self.summarize(&mut summary);
        let table = report.into_table();
        summary.set("rows_left_out", table.left_out() as u64);
        table.write_json(&summary, &self.warnings, output)
    }
}

/// A table with the columns of the report, given those of a single run.
fn empty_table(options: &Options, columns: Vec<Column>) -> Table {
    let table = Table::new(columns);
    if options.has_several_runs() {
        compare::empty_like(&table, !options.baselines.is_empty())
    } else {
        table
    }
}
