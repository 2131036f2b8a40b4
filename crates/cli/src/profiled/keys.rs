//! The keys of `--by`, and their columns.

use proftally_profile::{Field, Group, Value};
use proftally_table::{Cell, Column, Content};

use crate::usage;

/// The key columns of a report.
#[derive(Clone, Debug, Default)]
pub struct Keys {
    pub(super) fields: Vec<Field>,
}

impl Keys {
    /// The columns of these keys, each once. `buckets` is the number of size buckets to a doubling.
    pub fn new(keys: &[impl AsRef<str>], buckets: u32) -> anyhow::Result<Self> {
        let mut all: Vec<Field> = Vec::new();
        for key in keys {
            let fields: &[Field] = match key.as_ref() {
                "process" => &[Field::Pid, Field::Process],
                "thread" => &[Field::Pid, Field::Tid, Field::Thread],
                "program" => &[Field::Process],
                "thread-name" => &[Field::Thread],
                "image" => &[Field::Image],
                "function" => &[Field::Image, Field::Function],
                "line" => &[Field::Image, Field::Function, Field::File, Field::Line],
                "size" => &[Field::Size],
                "bucket" => &[Field::MinSize(buckets), Field::MaxSize(buckets)],
                "object" => &[Field::Label("kind"), Field::Label("object")],
                "object-site" => &[Field::Label("kind"), Field::Label("object_site")],
                "site" => &[Field::Site, Field::SiteFile, Field::SiteLine],
                "holder" => &[Field::Label("holder")],
                other => return Err(usage(format!("--by {other}: there is no such key"))),
            };
            for field in fields {
                all.extend((!all.contains(field)).then_some(field));
            }
        }
        Ok(Self { fields: all })
    }

    /// What to group by.
    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// Whether this is one of the fields.
    pub fn has(&self, field: Field) -> bool {
        self.fields.contains(&field)
    }

    /// A column for each field.
    pub fn columns(&self) -> Vec<Column> {
        self.fields.iter().map(|&field| column(field)).collect()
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

fn column(field: Field) -> Column {
    let (name, content) = match field {
        Field::Pid => ("pid", Content::Id),
        Field::Tid => ("tid", Content::Id),
        Field::Thread => ("thread", Content::Text),
        Field::Process => ("process", Content::Text),
        Field::Image => ("image", Content::Path),
        Field::File | Field::SiteFile => ("file", Content::Path),
        Field::Line | Field::SiteLine => ("line", Content::Id),
        Field::Size => ("alloc_size", Content::Count),
        Field::MinSize(_) => ("min_size", Content::Count),
        Field::MaxSize(_) => ("max_size", Content::Count),
        Field::Label("kind") => ("kind", Content::Text),
        Field::Label(key) => (key, Content::Function),
        Field::Site => ("site", Content::Function),
        _ => ("function", Content::Function),
    };
    Column::key(name, content)
}
