//! The keys of `--by`, and their columns.

use std::borrow::Cow;

use proftally_profile::{Field, Group, UNKNOWN, Value};
use proftally_table::{Cell, Column, Content, Matching};

use crate::{time, usage};

/// A name that `--by` takes.
#[derive(Clone, Debug)]
pub struct Key {
    name: &'static str,
    columns: Vec<(Field, Column)>,
    known_by_stacks: Option<&'static str>,
}

impl Key {
    /// A key that tells rows apart by these fields, and shows each in its column.
    pub fn new(name: &'static str, columns: impl Into<Vec<(Field, Column)>>) -> Self {
        Self { name, columns: columns.into(), known_by_stacks: None }
    }

    /// Says that a recording finds its values by their stacks. `what` they are is in the plural.
    pub fn known_by_stacks(self, what: &'static str) -> Self {
        Self { known_by_stacks: Some(what), ..self }
    }
}

/// The key columns of a report.
#[derive(Clone, Debug, Default)]
pub struct Keys {
    fields: Vec<Field>,
    columns: Vec<Column>,
    known_by_stacks: Option<&'static str>,
}

impl Keys {
    /// The columns of the keys with these names, each once. `own` has the keys that a tool adds to
    /// those of tasks and of code.
    pub fn new(names: &[impl AsRef<str>], own: &[Key]) -> anyhow::Result<Self> {
        let shared = shared_keys();
        let mut keys = Self::default();
        for name in names.iter().map(AsRef::as_ref) {
            let Some(key) = own.iter().chain(&shared).find(|key| key.name == name) else {
                return Err(usage(format!("--by {name}: there is no such key")));
            };
            keys.known_by_stacks = keys.known_by_stacks.or(key.known_by_stacks);
            for (field, column) in &key.columns {
                if !keys.has(*field) {
                    keys.fields.push(*field);
                    keys.columns.push(column.clone());
                }
            }
        }
        Ok(keys)
    }

    /// What to group by.
    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// Whether this is one of the fields.
    pub fn has(&self, field: Field) -> bool {
        self.fields.contains(&field)
    }

    /// What a recording without stacks could not tell apart, if anything.
    pub(super) fn known_by_stacks(&self) -> Option<&'static str> {
        self.known_by_stacks
    }

    /// A column for each field.
    pub fn columns(&self) -> Vec<Column> {
        self.columns.clone()
    }

    /// A cell for each field.
    pub fn cells(&self, group: &Group<'_>) -> Vec<Cell> {
        let cell = |value: &Value| match value {
            Value::Number(number) => Cell::from(*number),
            Value::Text(text) => Cell::Text(text.clone()),
            _ => Cell::Unknown,
        };
        group.key.iter().map(cell).collect()
    }
}

/// The keys that any stack has: when and whose it is, and where in the code.
fn shared_keys() -> [Key; 14] {
    let pid = || (Field::Pid, Column::key("pid", Content::Id));
    let tid = || (Field::Tid, Column::key("tid", Content::Id));
    let process = || (Field::Process, Column::key("process", Content::Text));
    let thread = || (Field::Thread, Column::key("thread", Content::Text));
    let image = || (Field::Image, Column::key("image", Content::Path).matched(Matching::Container));
    let function = || {
        let column = Column::key("function", Content::Function);
        (Field::Function, column.matched(Matching::By(known_name)))
    };
    let label = |key| (Field::Label(key), Column::key(key, Content::Text));
    let file = || Column::key("file", Content::Path);
    let line = || Column::key("line", Content::Id);
    let start_in_file = Column::key("start", Content::Text).matched(Matching::Ignored);
    let [start, end] = time::columns();
    [
        Key::new("time", [(Field::Start, start), (Field::End, end)]),
        Key::new("process", [pid(), process()]),
        Key::new("thread", [pid(), tid(), thread()]),
        Key::new("program", [process()]),
        Key::new("thread-name", [thread()]),
        Key::new("state", [(Field::State, Column::key("state", Content::Text))]),
        Key::new("syscall", [label("syscall")]),
        Key::new("resource", [label("resource")]),
        Key::new("image", [image()]),
        Key::new("function", [image(), function()]),
        // A start moves with each build, so a comparison goes by the name.
        Key::new("symbol", [image(), function(), (Field::FunctionStart, start_in_file)]),
        Key::new(
            "address",
            [image(), function(), (Field::Offset, Column::key("offset", Content::Text))],
        ),
        // Where lines themselves are compared, their numbers are all there is to go by.
        Key::new(
            "line",
            [
                image(),
                function(),
                (Field::File, file()),
                (Field::Line, line().matched(Matching::Exact)),
            ],
        ),
        // A site moves with each edit, and one of the builds may have no debug information.
        Key::new(
            "site",
            [
                (Field::Site, Column::key("site", Content::Function)),
                (Field::SiteFile, file().matched(Matching::Ignored)),
                (Field::SiteLine, line().matched(Matching::Ignored)),
            ],
        ),
    ]
}

fn known_name(function: &str) -> Option<Cow<'_, str>> {
    (function != UNKNOWN).then_some(function.into())
}
