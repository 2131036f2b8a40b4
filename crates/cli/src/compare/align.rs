//! Lines up the rows of several runs by their keys, each matched as its column says.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;
use proftally_table::{Cell, Column, Matching, Table, file_name};

/// What a run has under one key: usually one row, but a pool's threads share theirs.
pub(crate) type Rows<'a> = Vec<&'a [Cell]>;

/// What stays the same of one key cell from one build and run to the next.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Part<'a> {
    Unknown,
    Number(i128),
    Name(Cow<'a, str>),
}

/// A part for each key column.
type Key<'a> = Vec<Part<'a>>;

/// For each key, its rows in each table. Keys come in the order of the last table.
pub(crate) fn align<'a>(tables: &[&'a Table]) -> Vec<Vec<Rows<'a>>> {
    let Some(last) = tables.last() else { return Vec::new() };
    let last_keys = keys(last);
    let mut aligned: IndexMap<Key<'a>, Vec<Rows<'a>>> = IndexMap::new();
    for (run, table) in tables.iter().enumerate().rev() {
        let mut keys = keys(table);
        if let Some(column) = matchings(table).position(|it| matches!(it, Matching::Container)) {
            follow_renamed_containers(&mut keys, &last_keys, column);
        }
        for (key, row) in keys.into_iter().zip(table.rows()) {
            aligned.entry(key).or_insert_with(|| vec![Vec::new(); tables.len()])[run].push(row);
        }
    }
    aligned.into_values().collect()
}

/// A key cell that stands for all these runs: the latest's, unless its rows disagree.
pub(crate) fn key_cell(runs: &[Rows<'_>], column: usize) -> Cell {
    match runs.iter().rfind(|rows| !rows.is_empty()) {
        Some(rows) if rows.iter().all(|row| row[column] == rows[0][column]) => {
            rows[0][column].clone()
        }
        _ => Cell::Unknown,
    }
}

/// The sum of a column of whole numbers.
pub(super) fn sum(rows: &Rows<'_>, column: usize) -> i128 {
    rows.iter().map(|row| if let Cell::Integer(number) = row[column] { number } else { 0 }).sum()
}

/// How each key column is matched. Keys come before values.
fn matchings(table: &Table) -> impl Iterator<Item = Matching> {
    table.columns().iter().map_while(Column::matching)
}

fn keys(table: &Table) -> Vec<Key<'_>> {
    let key =
        |row| matchings(table).zip(row).map(|(matching, cell)| part(matching, cell)).collect();
    table.rows().map(key).collect()
}

fn part(matching: Matching, cell: &Cell) -> Part<'_> {
    let name = match (matching, cell) {
        (Matching::Ignored, _) => None,
        (_, &Cell::Integer(number)) => return Part::Number(number),
        (Matching::FileName | Matching::Container, Cell::Text(path)) => {
            Some(file_name(path).into())
        }
        (Matching::By(stable_part), Cell::Text(name)) => stable_part(name),
        (_, Cell::Text(name)) => Some(Cow::from(&**name)),
        _ => None,
    };
    // A saved profile cannot tell an empty name from none.
    name.filter(|name| !name.is_empty()).map_or(Part::Unknown, Part::Name)
}

/// Renames a container that `latest` lacks to the new one that has at least half of its contents,
/// so that the functions of `app-old` line up with those of `app-new`.
fn follow_renamed_containers<'a>(keys: &mut [Key<'a>], latest: &[Key<'a>], column: usize) {
    let (old, new) = (contents(keys, column), contents(latest, column));
    // `perf inject --jit` makes an image for each function, so trying every pair would be slow.
    let mut new_holders: BTreeMap<&[Part<'a>], Vec<&Part<'a>>> = BTreeMap::new();
    for (&name, held) in new.iter().filter(|(name, _)| !old.contains_key(*name)) {
        for &content in held {
            new_holders.entry(content).or_default().push(name);
        }
    }
    let mut renamed: BTreeMap<Part<'a>, Part<'a>> = BTreeMap::new();
    for (&gone, held) in old.iter().filter(|(name, _)| !new.contains_key(*name)) {
        let mut shared: BTreeMap<&Part<'a>, usize> = BTreeMap::new();
        for &name in held.iter().filter_map(|content| new_holders.get(content)).flatten() {
            *shared.entry(name).or_default() += 1;
        }
        if let Some((name, count)) = shared.into_iter().max_by_key(|&(_, count)| count)
            && count * 2 >= held.len()
        {
            renamed.insert(gone.clone(), name.clone());
        }
    }
    for key in keys {
        if let Some(new_name) = renamed.get(&key[column]) {
            key[column] = new_name.clone();
        }
    }
}

/// For each container, the later parts of its rows' keys, where they are known.
fn contents<'k, 'a>(
    keys: &'k [Key<'a>],
    column: usize,
) -> BTreeMap<&'k Part<'a>, BTreeSet<&'k [Part<'a>]>> {
    let mut containers: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for key in keys {
        let (held, rest) = (containers.entry(&key[column]).or_default(), &key[column + 1..]);
        if rest.first().is_some_and(|part| *part != Part::Unknown) {
            held.insert(rest);
        }
    }
    containers
}
