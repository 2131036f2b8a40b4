//! A table of the tool's own report, with each cell as a value and as a person reads it.

use proftally_names::fit_names;
use proftally_table::{Cell, Column, Content, Table, printable};
use serde_derive::Serialize;

/// The whole name is in the cell's tooltip.
const WIDEST_NAME: usize = 60;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PrintedReport {
    headline: String,
    columns: Vec<PrintedColumn>,
    rows: Vec<Vec<(Cell, String)>>,
    left_out: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PrintedColumn {
    name: String,
    heading: String,
    is_number: bool,
    is_code: bool,
}

impl PrintedReport {
    pub(crate) fn new(headline: &str, table: &Table) -> Self {
        let depth = table.columns().iter().position(|it| it.content() == Content::Depth);
        let mut columns = Vec::new();
        let mut rows = vec![Vec::new(); table.rows().len()];
        for (position, column) in table.columns().iter().enumerate() {
            if !column.is_in_text() || Some(position) == depth {
                continue;
            }
            let is_code = column.content() == Content::Function;
            let cells: Vec<&Cell> = table.rows().map(|row| &row[position]).collect();
            let texts = texts(column, &cells);
            for ((printed, row), text) in rows.iter_mut().zip(table.rows()).zip(texts) {
                let depth = depth.filter(|_| is_code).and_then(|depth| row[depth].number());
                let indent = "\u{a0}".repeat(2 * depth.unwrap_or(0.0) as usize);
                printed.push((row[position].clone(), indent + &text));
            }
            columns.push(PrintedColumn {
                name: column.name().to_owned(),
                heading: printable(column.heading()).into_owned(),
                is_number: cells.iter().any(|cell| cell.number().is_some()),
                is_code,
            });
        }
        let lines: Vec<_> = headline.lines().map(printable).collect();
        Self { headline: lines.join("\n"), columns, rows, left_out: table.left_out() }
    }
}

fn texts(column: &Column, cells: &[&Cell]) -> Vec<String> {
    let texts: Vec<String> = cells.iter().map(|&it| column.content().show(it.clone())).collect();
    if column.content() != Content::Function {
        return texts;
    }
    fit_names(&texts.iter().map(String::as_str).collect::<Vec<_>>(), WIDEST_NAME)
}
