//! The report of `--repeat`: each value's median over the runs, and the measure's spread.

use std::cmp::Reverse;

use proftally_table::{Cell, Column, Content, Summary, Table, counted};

use super::align::{Rows, align, key_cell, sum};
use super::runs::{Runs, middle};
use super::sections_named;
use crate::{Report, Section};

pub(crate) fn medians(reports: &[Report]) -> Report {
    let names = reports.last().into_iter().flat_map(|it| &it.sections).map(|it| &it.name);
    let (sections, totals): (Vec<Section>, Vec<Summary>) =
        names.map(|name| section(&sections_named(reports, name))).unzip();
    let mut summary = Summary::default();
    summary.set("runs", reports.len() as u64);
    summary.set_list("totals", totals);
    Report::new(sections, summary)
}

pub(super) fn columns(table: &Table, unit: Content) -> Vec<Column> {
    table.columns().iter().cloned().chain([Column::statistic("spread", unit)]).collect()
}

fn section(runs: &[&Section]) -> (Section, Summary) {
    let model = runs[0];
    let measure = model.table.position(model.measure).expect("the measure is a column");
    let measures = |rows: &[Rows<'_>]| rows.iter().map(|it| sum(it, measure)).collect::<Runs>();
    let mut aligned = align(&runs.iter().map(|run| &run.table).collect::<Vec<_>>());
    aligned.sort_by_cached_key(|rows| Reverse(measures(rows).median()));
    let mut table = Table::new(columns(&model.table, model.unit()));
    for rows in &aligned {
        let columns = model.table.columns().iter().enumerate();
        let cells = columns.map(|(index, column)| cell(rows, index, column));
        table.push(cells.chain([measures(rows).spread().into()]).collect());
    }

    let totals: Runs = runs.iter().map(|run| run.total.into()).collect();
    let [median, spread] = [totals.median(), totals.spread()].map(|it| model.unit().show(it));
    let (name, count) = (&model.name, counted(runs.len() as u64, "run"));
    let headline = format!("{name}: medians of {count}; total {median}, spread {spread}");
    let mut summary = Summary::default();
    summary.set("name", name.as_str());
    summary.set("median", totals.median());
    summary.set("spread", totals.spread());
    let section = Section::new(name, table, model.measure, totals.median() as u64);
    (Section { headline, reading_order: model.reading_order, ..section }, summary)
}

fn cell(runs: &[Rows<'_>], index: usize, column: &Column) -> Cell {
    let present = runs.iter().flatten().map(|row| &row[index]).find(|it| **it != Cell::Unknown);
    let mut values: Vec<Cell> = match present {
        None => return Cell::Unknown,
        Some(_) if column.is_key() => return key_cell(runs, index),
        Some(Cell::Flag(_)) => {
            return runs.iter().flatten().any(|row| row[index] == Cell::Flag(true)).into();
        }
        // A run that lacks the row had none of it.
        Some(Cell::Integer(_)) if column.adds_up() => {
            runs.iter().map(|it| sum(it, index).into()).collect()
        }
        Some(Cell::Real(_)) if column.adds_up() => {
            let sum =
                |rows: &Rows<'_>| rows.iter().filter_map(|it| it[index].number()).sum::<f64>();
            runs.iter().map(|rows| sum(rows).into()).collect()
        }
        Some(_) if runs.iter().any(|rows| rows.len() > 1) => return Cell::Unknown,
        Some(_) => runs.iter().flatten().map(|row| row[index].clone()).collect(),
    };
    values.retain(|value| *value != Cell::Unknown);
    values.sort_by(Cell::compare);
    match middle(&values) {
        Some((Cell::Integer(low), Cell::Integer(high))) => ((low + high) / 2).into(),
        Some((Cell::Real(low), Cell::Real(high))) => low.midpoint(*high).into(),
        middle => middle.map_or(Cell::Unknown, |(low, _)| low.clone()),
    }
}
