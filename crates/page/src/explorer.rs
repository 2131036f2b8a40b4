//! The measures that a reader of the page selects from.

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use proftally_table::Content;
use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_derive::Serialize;

use crate::Stacks;
use crate::json::{all_visible, visible};

/// Measures with their stacks, times and keys.
#[derive(Debug, Default)]
pub struct Explorer {
    /// Those that the rows refer to.
    pub stacks: Stacks,
    /// What the rows' keys mean.
    pub dimensions: Vec<Dimension>,
    /// The nanoseconds at which the steps of time start, and at which the last one ends.
    pub bounds: Vec<u64>,
    /// The first is shown first.
    pub events: Vec<Dataset>,
}

/// Something besides its stack and its time that tells rows apart, such as the thread.
#[derive(Debug, Serialize)]
pub struct Dimension {
    /// Its name in the address, which is that of `--by`.
    pub key: &'static str,
    /// The name of its table.
    pub heading: &'static str,
    /// No two are equal. The first stands for rows that have none.
    #[serde(serialize_with = "all_visible")]
    pub values: Vec<String>,
}

impl Dimension {
    /// The first of the values.
    pub const NONE: &str = "[none]";
}

/// The measures of one event.
#[derive(Debug, Serialize)]
pub struct Dataset {
    /// The event.
    #[serde(serialize_with = "visible")]
    pub name: String,
    /// Sentences that a reader of its numbers should know.
    #[serde(serialize_with = "all_visible")]
    pub remarks: Vec<String>,
    /// The first is shown first. At least one is a flow.
    pub measures: Vec<Measure>,
    /// The dimensions that the timeline has a lane for each value of.
    pub lanes: Vec<Breakdown>,
    /// Those that are listed beside the graph.
    pub breakdowns: Vec<Breakdown>,
    /// The run's rows, and then the baseline's if there is one.
    pub sides: Vec<Rows>,
}

/// A dimension under a heading that says what it means for an event.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Breakdown {
    /// That of the dimension.
    pub key: &'static str,
    /// Such as `Who held it`.
    pub heading: &'static str,
}

/// A value that each row has.
#[derive(Clone, Debug, Serialize)]
pub struct Measure {
    /// Its column in CSV.
    #[serde(serialize_with = "visible")]
    pub key: String,
    /// Its name for a person.
    #[serde(serialize_with = "visible")]
    pub heading: String,
    /// How it reads.
    #[serde(flatten)]
    pub unit: Unit,
    /// What it means for a part of the time.
    pub timing: Timing,
}

/// How a value reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "unit", content = "noun", rename_all = "lowercase")]
pub enum Unit {
    /// As a time.
    #[serde(rename = "ns")]
    Nanoseconds,
    /// In binary units.
    Bytes,
    /// As so many of this noun, which is in the singular.
    Count(&'static str),
}

impl Unit {
    /// Such as `1.50 MiB` or `438 samples`.
    pub fn show(self, value: u64) -> String {
        match self {
            Self::Nanoseconds => Content::Nanoseconds.show(value),
            Self::Bytes => Content::Bytes.show(value),
            Self::Count(noun) => proftally_table::counted(value, noun),
        }
    }
}

/// What a measure means for a part of the time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Timing {
    /// The sum of the steps in it.
    Flow,
    /// The sum of all steps up to its end.
    Level,
    /// Nothing, since it describes the whole run.
    Whole,
}

/// The measures of one run. Those that the page cannot tell apart are added up.
#[derive(Debug)]
pub struct Rows {
    has_times: bool,
    dimensions: usize,
    /// The stack, the step and the keys of each.
    rows: IndexSet<Box<[i32]>, RandomState>,
    values: Vec<Vec<i128>>,
    key: Vec<i32>,
}

impl Rows {
    /// No rows yet.
    pub fn new(has_times: bool, dimensions: usize, measures: usize) -> Self {
        let values = vec![Vec::new(); measures];
        Self { has_times, dimensions, rows: IndexSet::default(), values, key: Vec::new() }
    }

    /// Adds a value for each measure, given a position in each dimension's values.
    pub fn add(
        &mut self,
        stack: u32,
        step: Option<usize>,
        keys: impl IntoIterator<Item = u32>,
        values: &[i128],
    ) {
        if values.iter().all(|&value| value == 0) {
            return;
        }
        self.key.clear();
        self.key.extend([stack as i32, step.map_or(-1, |step| step as i32)]);
        self.key.extend(keys.into_iter().map(|key| key as i32));
        let row = match self.rows.get_index_of(&*self.key) {
            Some(row) => row,
            None => self.rows.insert_full(self.key.as_slice().into()).0,
        };
        for (column, value) in self.values.iter_mut().zip(values) {
            column.resize(self.rows.len(), 0);
            column[row] += value;
        }
    }

    fn column(&self, position: usize) -> Vec<i32> {
        self.rows.iter().map(|key| key[position]).collect()
    }
}

/// As columns. That of a dimension in which no row has a value is empty.
impl Serialize for Rows {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut keys: Vec<_> = (0..self.dimensions).map(|it| self.column(2 + it)).collect();
        for column in &mut keys {
            if column.iter().all(|&key| key == 0) {
                column.clear();
            }
        }
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("hasTimes", &self.has_times)?;
        map.serialize_entry("stack", &self.column(0))?;
        map.serialize_entry("step", &self.column(1))?;
        map.serialize_entry("keys", &keys)?;
        map.serialize_entry("values", &self.values)?;
        map.end()
    }
}
