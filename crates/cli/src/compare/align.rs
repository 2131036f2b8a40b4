//! Lines up the rows of several runs by name, whatever their ids, paths and line numbers.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use indexmap::IndexMap;
use proftally_table::{Cell, Column, Content, Table, file_name};
use regex::Regex;

/// What a run has under one name: usually one row, but a pool's threads share theirs.
pub(super) type Rows<'a> = Vec<&'a [Cell]>;

/// For each name, its rows in each table. Names come in the order of the last table.
pub(super) fn align<'a>(tables: &[&'a Table]) -> Vec<Vec<Rows<'a>>> {
    let Some(last) = tables.last() else { return Vec::new() };
    let last_names = names(last);
    let mut aligned: IndexMap<Vec<String>, Vec<Rows<'a>>> = IndexMap::new();
    for (run, table) in tables.iter().enumerate().rev() {
        let mut names = names(table);
        if let Some(image) = table.position("image") {
            follow_renamed_images(&mut names, &last_names, image);
        }
        for (name, row) in names.into_iter().zip(table.rows()) {
            aligned.entry(name).or_insert_with(|| vec![Vec::new(); tables.len()])[run].push(row);
        }
    }
    aligned.into_values().collect()
}

/// A key cell that stands for all these runs: the latest's, unless its rows disagree.
pub(super) fn key_cell(runs: &[Rows<'_>], column: usize) -> Cell {
    let rows = runs.iter().rfind(|rows| !rows.is_empty()).into_iter().flatten();
    let mut cells = rows.map(|row| &row[column]);
    cells.next().filter(|first| cells.all(|it| it == *first)).cloned().unwrap_or(Cell::Unknown)
}

/// The sum of a column of whole numbers.
pub(super) fn sum(rows: &Rows<'_>, column: usize) -> i128 {
    rows.iter().map(|row| if let Cell::Integer(number) = row[column] { number } else { 0 }).sum()
}

/// Each row's name: for each key column, what of it stays the same from one build and run to the next.
fn names(table: &Table) -> Vec<Vec<String>> {
    static BIRTH_LINE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r":\d+\)").expect("valid"));
    // Where lines themselves are compared, their numbers are all there is to go by.
    let by_line = table.position("site").is_none();
    let stable = |(column, cell): (&Column, &Cell)| match (column.name(), column.content()) {
        ("line", _) if by_line => cell.to_string(),
        // One of the builds may have no debug information.
        ("file", _) if !by_line => String::new(),
        ("event", _) | (_, Content::Id) => String::new(),
        ("object" | "object_site", _) => BIRTH_LINE.replace(&cell.to_string(), ")").into(),
        (_, Content::Path) => file_name(&cell.to_string()).to_owned(),
        _ => cell.to_string(),
    };
    let keys = || table.columns().iter().take_while(|column| column.is_key());
    table.rows().iter().map(|row| keys().zip(row).map(stable).collect()).collect()
}

/// Renames an image that `latest` lacks to the new image that has most of its functions, so that
/// `app-old` lines up with `app-new`.
fn follow_renamed_images(names: &mut [Vec<String>], latest: &[Vec<String>], image: usize) {
    let (old, new) = (rows_by_image(names, image), rows_by_image(latest, image));
    let mut renamed: BTreeMap<String, String> = BTreeMap::new();
    for (gone, rows) in old.iter().filter(|(name, _)| !new.contains_key(*name)) {
        let added = new.iter().filter(|(name, _)| !old.contains_key(*name));
        let shared = added.map(|(name, others)| (rows.intersection(others).count(), name));
        if let Some((_, name)) = shared.max().filter(|&(shared, _)| shared * 2 >= rows.len().max(1))
        {
            renamed.insert((*gone).to_owned(), (*name).to_owned());
        }
    }
    for name in names {
        if let Some(new_name) = renamed.get(&name[image]) {
            name[image].clone_from(new_name);
        }
    }
}

/// The rest of each name that says something, by image.
fn rows_by_image(names: &[Vec<String>], image: usize) -> BTreeMap<&str, BTreeSet<&[String]>> {
    let mut images: BTreeMap<&str, BTreeSet<&[String]>> = BTreeMap::new();
    for name in names {
        let rest = &name[image + 1..];
        let says_something = rest.first().is_some_and(|it| !it.is_empty() && it != "[unknown]");
        images.entry(&name[image]).or_default().extend(says_something.then_some(rest));
    }
    images
}
