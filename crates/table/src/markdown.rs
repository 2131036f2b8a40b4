//! The Markdown form, as GitHub and GitLab render it. Names are code, in which nothing is markup,
//! a link or a mention.

use std::io::{self, Write};

use crate::{Cell, Column, Content, Table, fit_names, printable};

/// About what a pull request shows beside the numbers.
const WIDEST_NAME: usize = 80;

impl Table {
    /// Writes the columns that text shows, but for those that no row has a value in.
    pub fn write_markdown(&self, output: &mut dyn Write) -> io::Result<()> {
        let mut columns: Vec<(usize, &Column)> = self.columns().iter().enumerate().collect();
        columns.retain(|&(index, column)| {
            let is_set = |cell: &Cell| match column.content() {
                Content::Mark => *cell == Cell::Flag(true),
                _ => *cell != Cell::Unknown,
            };
            column.is_in_text() && self.rows().any(|row| is_set(&row[index]))
        });
        let mut write_row = |cell: &dyn Fn(usize, &Column) -> String| {
            let cells = columns.iter().map(|&(index, column)| cell(index, column));
            let cells: Vec<String> = cells.map(|cell| cell.replace('|', r"\|")).collect();
            writeln!(output, "| {} |", cells.join(" | "))
        };
        write_row(&|_, column| {
            let is_plain = |c: char| c.is_alphanumeric() || " %_".contains(c);
            let heading = column.heading();
            if heading.chars().all(is_plain) { heading.into() } else { code(&printable(heading)) }
        })?;
        write_row(&|_, column| if column.content().is_number() { "--:" } else { "---" }.into())?;
        let mut labels = vec![Vec::new(); self.columns().len()];
        for &(index, column) in &columns {
            labels[index] =
                self.rows().map(|it| column.content().show(it[index].clone())).collect();
            if column.content() == Content::Function {
                let names: Vec<&str> = labels[index].iter().map(String::as_str).collect();
                labels[index] = fit_names(&names, WIDEST_NAME);
            }
        }
        for (number, row) in self.rows().enumerate() {
            write_row(&|index, column| {
                let shown = labels[index][number].clone();
                let is_name = column.is_key() && matches!(row[index], Cell::Text(_));
                if is_name { code(&shown) } else { shown }
            })?;
        }
        Ok(())
    }
}

/// Writes lines between fences that none of them can close.
pub fn write_code_block(language: &str, text: &str, output: &mut dyn Write) -> io::Result<()> {
    let fence = fence(text, 3);
    writeln!(output, "{fence}{language}")?;
    for line in text.lines() {
        writeln!(output, "{}", printable(line))?;
    }
    writeln!(output, "{fence}")
}

fn code(text: &str) -> String {
    let fence = fence(text, 1);
    // A reader takes one space off each end.
    let space = if text.starts_with(['`', ' ']) || text.ends_with(['`', ' ']) { " " } else { "" };
    if text.is_empty() { String::new() } else { format!("{fence}{space}{text}{space}{fence}") }
}

/// More backticks in a row than `text` has, and at least so many.
fn fence(text: &str, least: usize) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(least.max(longest + 1))
}
