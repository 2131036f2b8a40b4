//! What a page can filter by. Rows are grouped as a report groups them, so the two agree.

use foldhash::HashSet;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use proftally_capture::Kind;
use proftally_names::brief_names;
use proftally_page::Dimension;
use proftally_table::{Content, file_name};

use super::Exploration;
use crate::{Field, Grouper, Grouping, NameTest, Selection, Value};

/// With more sizes than this, each doubling is one value.
const MOST_SIZES: usize = 500;

pub(super) struct Dimensions<'a> {
    all: Vec<Axis>,
    skip: Option<NameTest<'a>>,
}

/// A dimension whose values are still those of its fields.
struct Axis {
    key: &'static str,
    heading: &'static str,
    fields: Vec<Field>,
    values: IndexSet<Vec<Value>, RandomState>,
}

impl<'a> Dimensions<'a> {
    pub(super) fn new(events: &[Vec<Selection<'_>>], exploration: &Exploration<'a>) -> Self {
        let entries = || events.iter().flatten().flat_map(Selection::entries);
        let sizes: HashSet<u64> = entries().filter_map(|entry| entry.size()).collect();
        let size: &[Field] = if sizes.len() > MOST_SIZES {
            &[Field::MinSize(1), Field::MaxSize(1)]
        } else {
            &[Field::Size]
        };
        // Ids and lines differ from run to run, so only the name, which is the first field, counts.
        let named = |key, heading, fields: &[Field]| {
            Axis::new(
                key,
                heading,
                if exploration.has_several_runs { &fields[..1] } else { fields },
            )
        };
        let mut all = vec![
            Axis::new("object", "Locks", &[Field::Label("kind"), Field::Label("object")]),
            Axis::new("holder", "Holders", &[Field::Label("holder")]),
            named("site", "Sites", &[Field::Site, Field::SiteFile, Field::SiteLine]),
            Axis::new("size", "Sizes", size),
            Axis::new("state", "States", &[Field::State]),
            Axis::new("syscall", "System calls", &[Field::Label("syscall")]),
            Axis::new("resource", "Resources", &[Field::Label("resource")]),
            named("thread", "Threads", &[Field::Thread, Field::Tid]),
        ];
        let processes: HashSet<_> = entries().map(|it| it.thread().process_identity()).collect();
        if processes.len() > events.iter().map(Vec::len).max().unwrap_or(1) {
            all.push(named("process", "Processes", &[Field::Process, Field::Pid]));
        }
        Self { all, skip: exploration.skip }
    }

    /// For each dimension, the value of each of the profile's rows. It may be empty if none has one.
    pub(super) fn keys_of_rows(&mut self, selection: &Selection<'_>) -> Vec<Vec<u32>> {
        let (profile, kind) = (selection.profile, selection.series().kind);
        let mut columns = Vec::new();
        for axis in &mut self.all {
            let mut column = Vec::new();
            if axis.applies_to(selection) {
                let mut grouping = Grouping::by(&axis.fields);
                grouping.skip = self.skip;
                grouping.has_own_sites = kind == Kind::Samples;
                column.resize(profile.rows.len(), 0);
                for group in Grouper::new(profile, grouping).ranked(selection) {
                    let position = axis.values.insert_full(group.key).0 as u32;
                    for &row in &group.own.rows {
                        column[row as usize] = position;
                    }
                }
            }
            columns.push(column);
        }
        columns
    }

    pub(super) fn finish(self) -> Vec<Dimension> {
        let finish = |it: Axis| Dimension { key: it.key, heading: it.heading, values: it.labels() };
        self.all.into_iter().map(finish).collect()
    }
}

impl Axis {
    fn new(key: &'static str, heading: &'static str, fields: &[Field]) -> Self {
        let values = IndexSet::from_iter([vec![Value::Unknown; fields.len()]]);
        Self { key, heading, fields: fields.to_vec(), values }
    }

    fn applies_to(&self, selection: &Selection<'_>) -> bool {
        let series = selection.series();
        match self.key {
            "object" | "holder" => series.kind == Kind::Waits,
            "site" => series.has_stacks,
            "size" => series.kind == Kind::Allocations,
            "state" | "syscall" | "resource" => crate::is_wall_clock(series),
            _ => true,
        }
    }

    fn labels(&self) -> Vec<String> {
        let mut names: Vec<String> = self.values.iter().map(|values| text(&values[0])).collect();
        if matches!(self.key, "site" | "holder") {
            names = brief_names(&names.iter().map(String::as_str).collect::<Vec<_>>());
        }
        let mut labels: IndexSet<String, RandomState> =
            IndexSet::from_iter([Dimension::NONE.to_owned()]);
        for (values, name) in self.values.iter().zip(names).skip(1) {
            let label = self.label(&name, values);
            // The address names a value by its label, so no two may share one.
            let mut number = 1;
            let mut distinct = label.clone();
            while !labels.insert(distinct) {
                number += 1;
                distinct = format!("{label} #{number}");
            }
        }
        labels.into_iter().collect()
    }

    /// `name` stands for the first of the values.
    fn label(&self, name: &str, values: &[Value]) -> String {
        let bytes = |size: i128| Content::Count.show(size);
        let label = match (self.key, values) {
            ("size", &[Value::Number(size)]) => format!("{} B", bytes(size)),
            ("size", &[Value::Number(least), Value::Number(most)]) => {
                format!("{} to {} B", bytes(least), bytes(most))
            }
            ("site", [_, Value::Text(file), Value::Number(line)]) => {
                format!("{name} ({}:{line})", file_name(file))
            }
            (_, [_, Value::Text(object)]) => format!("{name} {object}"),
            (_, [Value::Unknown, Value::Number(id)]) => id.to_string(),
            (_, [_, Value::Number(id)]) => format!("{name} ({id})"),
            _ => name.to_owned(),
        };
        if label.trim().is_empty() { Dimension::NONE.to_owned() } else { label.trim().to_owned() }
    }
}

fn text(value: &Value) -> String {
    value.text().unwrap_or_default().to_owned()
}
