//! A report before it has a form.

use std::io::{self, Write};

use proftally_table::{Cell, Content, Screen, Summary, Table, printable};

use crate::event_matches;
use crate::time::{TimeRows, write_chart};

/// The events that depend on the program alone, by perf's and by valgrind's names.
const REPEATING_EVENTS: [&str; 6] =
    ["instructions", "branches", "branch-instructions", "Ir", "Dr", "Dw"];

/// Sections with the same columns, and the facts that JSON gives about them all.
#[derive(Debug)]
#[non_exhaustive]
pub struct Report {
    /// None if a capture was cut before it said what it holds.
    pub sections: Vec<Section>,
    /// For JSON.
    pub summary: Summary,
}

/// The rows of one event, heaviest first. Sections are ranked, cut and compared each on its own.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Section {
    /// The event, by which sections of two runs are matched.
    pub name: String,
    /// What text says above the rows.
    pub headline: String,
    /// The rows.
    pub table: Table,
    /// The column that comparisons follow.
    pub measure: &'static str,
    /// What `--fail-above` judges, in the unit of that column.
    pub total: u64,
    /// How much the total may lack, as for dropped samples. `u64::MAX` if nothing bounds it.
    pub uncounted: u64,
    /// How far chance moves the measure.
    pub sampling: Sampling,
    /// Unless it is sampled, another run of the same program gives the same counts.
    pub repeats: bool,
    /// What `--budget` judges in those columns whose rows do not add up to the whole.
    pub totals: Vec<(String, Cell)>,
    /// How far sampling may have moved those totals, where the capture tells.
    pub errors: Vec<(String, f64)>,
    /// The column that text orders the chosen rows by, unless `--sort` is given.
    pub reading_order: Option<&'static str>,
    /// Text shows every row unless `--top` is given.
    pub is_whole: bool,
    /// The measure is a level, such as live bytes, which does not add up over time.
    pub is_level: bool,
    /// The steps of its rows, if text draws them as a chart.
    pub chart: Option<TimeRows>,
    /// More rows were left out than the table has counted.
    pub(crate) has_uncounted_rows: bool,
}

/// How a section's measure came about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Sampling {
    /// Everything was counted.
    Exact,
    /// It was sampled. This column has each row's number of samples, out of this many in all.
    Samples(&'static str, u64),
    /// It was scaled up from a number of samples that is not known.
    Estimated,
}

impl Sampling {
    /// For data that a capture either counts or estimates.
    pub fn estimated_if(is_estimate: bool) -> Self {
        if is_estimate { Self::Estimated } else { Self::Exact }
    }
}

/// How much a report shows, and where.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct View {
    /// The most rows of a table.
    pub top: usize,
    /// The terminal, if it is one.
    pub screen: Screen,
}

impl Section {
    /// A section of exact data with no headline.
    pub fn new(name: &str, table: Table, measure: &'static str, total: u64) -> Self {
        Self {
            name: name.to_owned(),
            headline: String::new(),
            table,
            measure,
            total,
            uncounted: 0,
            sampling: Sampling::Exact,
            repeats: REPEATING_EVENTS.iter().any(|event| event_matches(event, name)),
            totals: Vec::new(),
            errors: Vec::new(),
            reading_order: None,
            is_whole: false,
            is_level: false,
            chart: None,
            has_uncounted_rows: false,
        }
    }

    /// Writes what text says above the rows.
    pub fn write_headline(&self, output: &mut dyn Write) -> io::Result<()> {
        for line in self.headline.lines() {
            writeln!(output, "{}", printable(line))?;
        }
        Ok(())
    }

    /// Says what a column comes to in all, if that is known.
    pub fn set_total(&mut self, column: &str, total: impl Into<Cell>) {
        self.totals.push((column.to_owned(), total.into()));
    }

    /// What a column comes to in all. The table must not have been cut.
    pub(crate) fn total_of(&self, name: &str) -> Option<Cell> {
        if let Some((_, total)) = self.totals.iter().find(|(column, _)| column == name) {
            return Some(total.clone());
        }
        let column = self.table.position(name).filter(|&it| self.table.columns()[it].adds_up())?;
        self.table.rows().map(|row| row[column].number()).sum::<Option<f64>>().map(Cell::from)
    }

    pub(crate) fn error_of(&self, name: &str) -> Option<f64> {
        self.errors.iter().find(|(column, _)| column == name).map(|&(_, error)| error)
    }

    /// What the measure's column holds.
    pub(crate) fn unit(&self) -> Content {
        self.unit_of(self.measure).unwrap_or(Content::Count)
    }

    pub(crate) fn unit_of(&self, column: &str) -> Option<Content> {
        Some(self.table.columns()[self.table.position(column)?].content())
    }
}

impl Report {
    /// A report of these sections.
    pub fn new(sections: Vec<Section>, summary: Summary) -> Self {
        Self { sections, summary }
    }

    /// Writes each section's headline and rows, and says how many rows were left out.
    pub fn write_text(&self, view: View, output: &mut dyn Write) -> io::Result<()> {
        for (index, section) in self.sections.iter().enumerate() {
            if index > 0 {
                writeln!(output)?;
            }
            section.write_headline(output)?;
            if let Some(rows) = &section.chart {
                write_chart(section, rows, view.screen, output)?;
            } else if !section.table.is_empty() {
                writeln!(output)?;
                section.table.write_text(view.screen, output)?;
            }
            if section.table.left_out() > 0 {
                let over = if section.has_uncounted_rows { "over " } else { "" };
                let rows = Content::Count.show(section.table.left_out() as u64);
                writeln!(output, "  … and {over}{rows} more (--top 0 shows all)")?;
            }
        }
        Ok(())
    }

    /// All the sections' rows, one after the other.
    pub(crate) fn into_table(self) -> Table {
        let mut tables = self.sections.into_iter().map(|section| section.table);
        let mut all = tables.next().unwrap_or_default();
        for table in tables {
            all.append(table);
        }
        all
    }
}
