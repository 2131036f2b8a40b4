//! Draws the rows of `--by time` as a chart.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};
use std::ops::Range;

use proftally_table::{Cell, Chart, ChartLine, ChartPart, Column, Content, Screen, Table, counted};

use super::rows::{START, TimeRows, other_keys, time};
use super::time_of_day::{self, show_whole};
use crate::Section;

/// The figures beside a bar, after the time and the bar's own value.
const MOST_FURTHER_FIGURES: usize = 4;

/// Writes what the steps are, and then a line for each.
pub(crate) fn write_chart(
    section: &Section,
    rows: &TimeRows,
    screen: Screen,
    output: &mut dyn Write,
) -> io::Result<()> {
    let table = &section.table;
    let (Some(start), Some(charted)) = (table.position(START), charted_column(section)) else {
        return Ok(());
    };
    if rows.steps.count() == 0 {
        return Ok(());
    }
    let mut by_start: BTreeMap<u64, Vec<&[Cell]>> = BTreeMap::new();
    for row in table.rows() {
        by_start.entry(time(&row[start]).unwrap_or(0)).or_default().push(row);
    }
    let source = Source { table, keys: other_keys(table), charted, is_level: section.is_level };
    let further = source.further_columns();
    let parts = source.parts();

    let headings = vec!["start".into(), table.columns()[charted].heading().into()];
    let mut chart = Chart { headings, ..Chart::default() };
    chart.headings.extend(rows.wall_start.map(|_| "clock".into()));
    chart.headings.extend(further.iter().map(|&it| table.columns()[it].heading().into()));
    if !parts.is_empty() {
        chart.note_heading = "largest".into();
    }
    for step in rows.steps.iter() {
        let own = by_start.get(&step.start).map_or(&[][..], Vec::as_slice);
        let mut line = source.line(own, &parts);
        line.figures = vec![rows.label(step.start), source.figure(own, charted)];
        line.figures.extend(rows.clock_label(step.start));
        line.figures.extend(further.iter().map(|&column| source.figure(own, column)));
        chart.lines.push(line);
    }
    chart.parts = source.legend(&parts);
    writeln!(output, "{}\n", rows.describe())?;
    chart.write(screen, output)
}

/// The section's measure, or else the first column like it that is not all zeros.
fn charted_column(section: &Section) -> Option<usize> {
    let table = &section.table;
    let measure = table.position(section.measure)?;
    let is_alike = |&index: &usize| {
        let column = &table.columns()[index];
        column.adds_up() && column.content() == table.columns()[measure].content()
    };
    let others = (0..table.columns().len()).filter(|_| !section.is_level).filter(is_alike);
    let has_values = |&column: &usize| table.rows().any(|row| size(row, column) > 0.0);
    [measure].into_iter().chain(others).find(has_values).or(Some(measure))
}

fn size(row: &[Cell], column: usize) -> f64 {
    row[column].number().unwrap_or(0.0).max(0.0)
}

/// The table that a chart is drawn from.
struct Source<'a> {
    table: &'a Table,
    /// The keys other than time.
    keys: Vec<usize>,
    /// The column that the bars show.
    charted: usize,
    is_level: bool,
}

/// The rows of all steps that share their other keys.
struct Part {
    name: String,
    /// Their sum, or of a level its highest.
    size: f64,
}

impl Source<'_> {
    /// The largest first.
    fn parts(&self) -> Vec<Part> {
        if self.keys.is_empty() {
            return Vec::new();
        }
        let mut sizes: HashMap<String, f64> = HashMap::new();
        for row in self.table.rows() {
            let (known, size) = (sizes.entry(self.name(row)).or_default(), size(row, self.charted));
            *known = if self.is_level { known.max(size) } else { *known + size };
        }
        let parts = sizes.into_iter().map(|(name, size)| Part { name, size });
        let mut parts: Vec<Part> = parts.filter(|part| part.size > 0.0).collect();
        parts.sort_by(|a, b| b.size.total_cmp(&a.size).then_with(|| a.name.cmp(&b.name)));
        parts
    }

    fn legend(&self, parts: &[Part]) -> Vec<ChartPart> {
        let content = self.table.columns()[self.charted].content();
        let show = |size: f64| content.show(size as i128);
        let (named, rest) = parts.split_at(parts.len().min(Chart::MOST_PARTS));
        let prefix = if self.is_level { "up to " } else { "" };
        let mut legend = Vec::new();
        for Part { name, size } in named {
            legend
                .push(ChartPart { figure: format!("{prefix}{}", show(*size)), name: name.clone() });
        }
        if !rest.is_empty() {
            // The highest levels of several parts need not fall in one step.
            let sum = (!self.is_level).then(|| show(rest.iter().map(|part| part.size).sum()));
            let name = counted(rest.len() as u64, "other");
            legend.push(ChartPart { figure: sum.unwrap_or_default(), name });
        }
        legend
    }

    /// The bar and the note of the step that has these rows.
    fn line(&self, rows: &[&[Cell]], parts: &[Part]) -> ChartLine {
        let named = &parts[..parts.len().min(Chart::MOST_PARTS)];
        let mut line = ChartLine { sizes: vec![0.0; named.len() + 1], ..ChartLine::default() };
        let mut largest = 0.0;
        for row in rows {
            let (name, size) = (self.name(row), size(row, self.charted));
            let part = named.iter().position(|part| part.name == name).unwrap_or(named.len());
            line.sizes[part] += size;
            if size > largest && !parts.is_empty() {
                largest = size;
                line.note = self.main_name(row).unwrap_or(name);
            }
        }
        line
    }

    /// What a row's other keys say: its main name, then the rest.
    fn name(&self, row: &[Cell]) -> String {
        let main = self.main_key();
        let mut details = String::new();
        for &key in self.keys.iter().filter(|&&key| Some(key) != main && row[key] != Cell::Unknown)
        {
            let column = &self.table.columns()[key];
            let value = column.content().show(row[key].clone());
            let separator = if details.is_empty() { "" } else { ", " };
            details += &match column.content() {
                _ if column.name() == "line" => format!(":{value}"),
                Content::Id | Content::Count => format!("{separator}{} {value}", column.heading()),
                _ => format!("{separator}{value}"),
            };
        }
        match self.main_name(row) {
            Some(name) if details.is_empty() => name,
            Some(name) => format!("{name} ({details})"),
            None if details.is_empty() => "-".into(),
            None => details,
        }
    }

    /// The first key that names code, or else the last that is a name.
    fn main_key(&self) -> Option<usize> {
        let with = |content| {
            let keys = self.keys.iter().copied();
            keys.filter(move |&key| self.table.columns()[key].content() == content)
        };
        with(Content::Function).next().or(with(Content::Text).next_back())
    }

    fn main_name(&self, row: &[Cell]) -> Option<String> {
        let name = &row[self.main_key()?];
        (*name != Cell::Unknown).then(|| Content::Text.show(name.clone()))
    }

    /// With other keys a line stands for several rows, and the bar needs the room.
    fn further_columns(&self) -> Vec<usize> {
        let is_figure = |column: &Column| {
            column.is_in_text()
                && !column.is_key()
                && !matches!(column.content(), Content::Percent | Content::Text | Content::Mark)
        };
        let all = (0..self.table.columns().len()).filter(|&index| index != self.charted);
        let figures = all.filter(|&index| is_figure(&self.table.columns()[index]));
        figures.take(if self.keys.is_empty() { MOST_FURTHER_FIGURES } else { 0 }).collect()
    }

    fn figure(&self, rows: &[&[Cell]], column: usize) -> String {
        let content = self.table.columns()[column].content();
        match rows {
            [only] => content.show(only[column].clone()),
            _ => content.show(rows.iter().map(|row| size(row, column)).sum::<f64>() as i128),
        }
    }
}

impl TimeRows {
    fn describe(&self) -> String {
        let Range { start, end } = self.steps.span;
        let width = Content::Nanoseconds.show(self.steps.width);
        let mut text = format!("{} of {width}", counted(self.steps.count(), "step"));
        if let Some(zero) = self.wall_start {
            text += &format!(" from {}", show_whole(i128::from(zero) + i128::from(start)));
        }
        let last = end - self.steps.around(end).start;
        if last < self.steps.width - self.steps.width / 20 {
            text += &format!("; the last has {}", Content::Nanoseconds.show(last));
        }
        text
    }

    /// The decimals of a second that the start of every step needs.
    fn decimals(&self) -> usize {
        let is_exact = |&decimals: &u32| {
            let unit = 10_u64.pow(9 - decimals);
            self.steps.width.is_multiple_of(unit)
        };
        (0..9).find(is_exact).unwrap_or(9) as usize
    }

    /// A step's start, as `--time` takes it.
    fn label(&self, start: u64) -> String {
        let decimals = self.decimals();
        let is_odd = !start.is_multiple_of(self.steps.width);
        format!("{:.*}s", decimals + usize::from(is_odd), start as f64 / 1e9)
    }

    fn clock_label(&self, start: u64) -> Option<String> {
        // Steps do not start at round times of day, so narrow ones need one more digit.
        let format = match self.steps.width {
            10_000_000_000.. => "%H:%M:%S".to_owned(),
            _ => format!("%H:%M:%S%.{}f", (self.decimals() + 1).min(9)),
        };
        Some(time_of_day::show(i128::from(self.wall_start?) + i128::from(start), &format))
    }
}
