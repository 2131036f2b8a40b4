//! Orders the rows and gives them their forms.

use std::io::{self, Write};

use proftally_cli::{Report, Reporter, Sampling, Section, Session, View};
use proftally_table::{Cell, Column, Content, Summary, Table};

use crate::classic::Layout;
use crate::count::Count;
use crate::keys::Keys;
use crate::ratio::Ratio;
use crate::text;
use crate::values::{Event, Row, Values};

const FIGURES: [&str; 5] = ["value", "time_enabled", "time_running", "scaled", "estimated"];

pub(crate) struct Presentation<'a> {
    pub(crate) keys: Keys,
    pub(crate) ratios: &'a [String],
    /// A column, an event or a ratio.
    pub(crate) sort: Option<&'a str>,
    pub(crate) layout: Layout,
    pub(crate) has_several_runs: bool,
}

impl Presentation<'_> {
    /// The columns of CSV and JSON, which have a row for each key and event.
    fn columns_in(&self, unit: Content) -> Vec<Column> {
        let mut columns = self.keys.columns();
        columns.extend([
            Column::table_name("event"),
            Column::value("value", unit),
            Column::value("time_enabled", Content::Nanoseconds),
            Column::value("time_running", Content::Nanoseconds),
            Column::value("scaled", unit),
            Column::value("estimated", Content::Text),
        ]);
        columns.extend(self.ratios.iter().map(|name| Column::value(name, Content::Ratio)));
        columns
    }

    pub(crate) fn has_column(&self, name: &str) -> bool {
        Table::new(self.columns()).position(name).is_some()
    }

    pub(crate) fn is_perfs_table(&self) -> bool {
        self.keys == Keys::THREAD && self.ratios.is_empty()
    }

    /// Says which name in `--ratio` or `--sort` these counts do not have.
    pub(crate) fn check(&self, values: &Values) -> Result<(), String> {
        let is_known = |name| self.has_column(name) || values.find_event(name).is_some();
        let ratio = self.ratios.iter().find(|name| Ratio::find(name, values).is_empty());
        let sort = self.sort.filter(|name| !self.has_several_runs && !is_known(name));
        let events = values.events.iter().map(|event| &*event.name).collect::<Vec<_>>().join(", ");
        match (ratio, sort) {
            (Some(name), _) => Err(format!("--ratio {name}: the events are {events}")),
            (_, Some(name)) => Err(format!("--sort {name}: not a column, nor one of {events}")),
            _ => Ok(()),
        }
    }

    /// The rows by `--sort`, or else the heaviest in `event` first.
    fn ranked<'v>(&self, values: &'v Values, event: usize) -> Vec<&'v Row> {
        let name = self.sort.unwrap_or("scaled");
        let table = Table::new(self.columns());
        let (event, column) = match (table.position(name), values.find_event(name)) {
            (Some(column), _) => (event, Some(column)),
            (None, named) => (named.unwrap_or(event), table.position("scaled")),
        };
        let column = column.unwrap_or_default();
        let ratios = self.find_ratios(values);
        // A ratio for each type of core has no value beside an event of none, so the first one ranks.
        let event = match ratios.iter().flatten().find(|ratio| ratio.name == name) {
            Some(ratio) if values.events.get(event).is_some_and(|it| !it.name.contains('/')) => {
                ratio.numerator
            }
            _ => event,
        };
        let cell = |row| self.cells(values, row, event, &ratios).swap_remove(column);
        let mut rows: Vec<_> = values.rows.iter().map(|row| (cell(Some(row)), row)).collect();
        match table.columns()[column].is_key() {
            true => rows.sort_by(|a, b| a.0.compare(&b.0)),
            false => rows.sort_by(|a, b| b.0.compare(&a.0)),
        }
        rows.into_iter().map(|(_, row)| row).collect()
    }

    /// What each `--ratio` stands for.
    fn find_ratios(&self, values: &Values) -> Vec<Vec<Ratio>> {
        self.ratios.iter().map(|name| Ratio::find(name, values)).collect()
    }

    /// One value for each of [`Self::columns`]. Without a row, only the event is known.
    fn cells(
        &self,
        values: &Values,
        row: Option<&Row>,
        event: usize,
        ratios: &[Vec<Ratio>],
    ) -> Vec<Cell> {
        let unknown_key = || vec![Cell::Unknown; self.keys.columns().len()];
        let mut cells = row.map_or_else(unknown_key, |row| self.keys.cells(&row.key));
        let count = |event| row?.count(event);
        cells.push(values.events.get(event).map(|event| event.name.clone()).into());
        cells.extend(figures(count(event)));
        let name = values.events.get(event).map_or("", |event| &event.name);
        for ratios in ratios {
            let ratio = ratios.iter().find(|ratio| ratio.goes_with(name));
            cells.push(ratio.map(|ratio| ratio.of(count)).into());
        }
        cells
    }

    fn section(&self, values: &Values, index: usize, event: &Event) -> Section {
        let ratios = self.find_ratios(values);
        let mut table = Table::new(self.columns_in(event.content));
        for row in self.ranked(values, index).into_iter().filter(|row| row.count(index).is_some()) {
            table.push(self.cells(values, Some(row), index, &ratios));
        }
        if !event.is_supported {
            table.push(self.cells(values, None, index, &ratios));
        }
        let total = event.total.and_then(Count::scaled).unwrap_or(0);
        let mut section = Section::new(&event.name, table, "scaled", total);
        section.sampling = Sampling::estimated_if(event.total.is_some_and(Count::is_estimate));
        for (name, total) in FIGURES.into_iter().zip(figures(event.total)) {
            section.set_total(name, total);
        }
        for (name, ratios) in self.ratios.iter().zip(&ratios) {
            let ratio = ratios.iter().find(|ratio| ratio.goes_with(&event.name));
            section.set_total(name, ratio.map(|it| it.of(|event| values.events[event].total)));
        }
        section.headline = format!("{}: {}", event.name, event.content.show(total));
        section
    }
}

impl Reporter<Values> for Presentation<'_> {
    fn columns(&self) -> Vec<Column> {
        self.columns_in(Content::Count)
    }

    fn report(&self, values: &Values, _: &mut Session) -> anyhow::Result<Report> {
        let sections: Vec<_> = (values.events.iter().enumerate())
            .filter(|(_, event)| event.is_supported || !self.has_several_runs)
            .map(|(index, event)| self.section(values, index, event))
            .collect();
        let mut summary = Summary::default();
        summary.set("threads", values.threads);
        summary.set("threads_filtered_out", values.threads_filtered_out);
        summary.set_list("events", values.events.iter().map(summarize));
        Ok(Report::new(sections, summary))
    }

    fn fits_classic(&self, _: &Values) -> bool {
        self.is_perfs_table()
    }

    fn write_classic(&self, values: &Values, view: View, output: &mut dyn Write) -> io::Result<()> {
        let mut rows = match self.sort.is_some() || view.top < values.rows.len() {
            true => self.ranked(values, first_counted(values)),
            false => values.rows.iter().collect(),
        };
        rows.truncate(view.top);
        self.layout.write(values, &rows, output)
    }

    fn write_text(
        &self,
        values: &Values,
        report: &Report,
        view: View,
        output: &mut dyn Write,
    ) -> io::Result<()> {
        let asked = self.find_ratios(values).into_iter().flatten();
        let usual =
            Ratio::usual(values).into_iter().filter(|ratio| !self.ratios.contains(&ratio.name));
        let ratios = Vec::from_iter(asked.chain(usual));
        let mut rows = self.ranked(values, first_counted(values));
        if self.keys.time && self.sort.is_none() {
            if let Some(steps) = report.sections.iter().find_map(|it| it.chart.clone()) {
                return text::write_chart(values, self.keys, &ratios, steps, view, output);
            }
            let shown = view.top.min(rows.len());
            rows[..shown].sort_by_key(|row| row.key.step.as_ref().map(|step| step.start));
        }
        text::write(values, &rows, self.keys, &ratios, view, output)
    }
}

fn first_counted(values: &Values) -> usize {
    values.events.iter().position(|event| event.total.is_some()).unwrap_or(0)
}

/// A cell for each of [`FIGURES`].
fn figures(count: Option<Count>) -> [Cell; 5] {
    let (enabled, running) = count.and_then(Count::times).unzip();
    [
        count.map(|count| count.value).into(),
        enabled.into(),
        running.into(),
        count.and_then(Count::scaled).into(),
        count.map(Count::is_estimate).into(),
    ]
}

fn summarize(event: &Event) -> Summary {
    let mut summary = Summary::default();
    summary.set("event", event.name.clone());
    summary.set("supported", event.is_supported);
    for (name, cell) in FIGURES.into_iter().zip(figures(event.total)) {
        summary.set(name, cell);
    }
    summary
}
