//! Finds the rows that broke a budget.

use proftally_table::{Cell, Column, Content, Table, shorten};

use super::interval::median;
use crate::Section;
use crate::compare::{Rows, align, key_cell};

const MOST_ROWS: usize = 5;
const WIDEST_NAME: usize = 80;

/// How far a total is beyond what its budget allows.
#[derive(Clone, Copy)]
pub(super) struct Excess {
    pub(super) amount: f64,
    pub(super) allowed: f64,
}

/// The fewest rows that make up an excess, the largest first.
#[derive(Clone, Debug, Default)]
pub(super) struct Culprits {
    /// Each row's name, and its value or its growth.
    pub(super) rows: Vec<(String, f64)>,
    /// How many more it takes.
    pub(super) more: usize,
    sum: f64,
}

impl Culprits {
    /// Rows of another measure explain an excess only if they have most of it.
    pub(super) fn account_for(&self, excess: Excess) -> bool {
        self.sum >= excess.amount / 2.0
    }
}

/// With no baseline, a row's part is its value.
pub(super) fn find([before, after]: &[Vec<&Section>; 2], name: &str, excess: Excess) -> Culprits {
    let model = &after[0].table;
    let tables: Vec<&Table> = before.iter().chain(after).map(|section| &section.table).collect();
    let adds_up = model.position(name).is_some_and(|column| model.columns()[column].adds_up());
    let value = |(table, rows): (&&Table, &Rows<'_>)| {
        let column = table.position(name);
        let numbers = rows.iter().filter_map(|row| row[column?].number());
        if adds_up { numbers.sum() } else { numbers.fold(0.0, f64::max) }
    };
    let mut parts = Vec::new();
    for runs in align(&tables) {
        let values = || tables.iter().zip(&runs).map(value);
        let (old, new) = (median(values().take(before.len())), median(values().skip(before.len())));
        if new > old && (adds_up || new > excess.allowed) {
            parts.push((new - old, runs));
        }
    }
    parts.sort_by(|a, b| b.0.total_cmp(&a.0));

    let mut culprits = Culprits::default();
    for (part, runs) in parts {
        if adds_up && culprits.sum >= excess.amount {
            break;
        }
        culprits.sum += part;
        if culprits.rows.len() < MOST_ROWS {
            culprits.rows.push((describe(model.columns(), &runs), part));
        } else {
            culprits.more += 1;
        }
    }
    culprits
}

/// A row's keys in a few words, such as `parse, orders.rs, line 12`.
fn describe(columns: &[Column], runs: &[Rows<'_>]) -> String {
    let mut keys: Vec<(usize, &Column)> = columns.iter().enumerate().collect();
    keys.retain(|(_, column)| column.is_key() && column.is_in_text());
    keys.sort_by_key(|(_, column)| column.content() != Content::Function);
    let mut words = Vec::new();
    for (index, column) in keys {
        match key_cell(runs, index) {
            Cell::Unknown => {}
            cell @ Cell::Text(_) => {
                words.push(shorten(&column.content().show(cell), WIDEST_NAME).into_owned());
            }
            cell => words.push(format!("{} {}", column.heading(), column.content().show(cell))),
        }
    }
    if words.is_empty() { "[unknown]".to_owned() } else { words.join(", ") }
}
