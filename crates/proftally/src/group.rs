//! The entries that agree in some keys.

use proftally_profile::{self as profile, Field};

use crate::{Series, Value};

/// What groups are told apart by. Code is that of the innermost address, and an inlined function
/// counts for the function that holds its code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Key {
    /// The process id. Two processes stay apart even if they had the same id.
    Pid,
    /// The thread id.
    Tid,
    /// The process's name.
    Process,
    /// The thread's name.
    Thread,
    /// The path of the program or library.
    Image,
    /// The function.
    Function,
    /// Its source file.
    File,
    /// The line in that file.
    Line,
    /// The first function outside the allocator, the lock and the standard library.
    Site,
    /// The size of each allocation.
    Size,
    /// The text of a label. Waits have `kind`, `object` and `holder`.
    Label(&'static str),
    /// The start of the [time step](crate::Entry::time), in nanoseconds.
    Time,
    /// The [CPU](crate::Entry::cpu).
    Cpu,
    /// The thread's [state](crate::Entry::state).
    State,
}

impl Key {
    pub(crate) fn field(self) -> Field {
        match self {
            Self::Pid => Field::Pid,
            Self::Tid => Field::Tid,
            Self::Process => Field::Process,
            Self::Thread => Field::Thread,
            Self::Image => Field::Image,
            Self::Function => Field::Function,
            Self::File => Field::File,
            Self::Line => Field::Line,
            Self::Site => Field::Site,
            Self::Size => Field::Size,
            Self::Label(key) => Field::Label(key),
            Self::Time => Field::Start,
            Self::Cpu => Field::Cpu,
            Self::State => Field::State,
        }
    }
}

/// The entries that agree in some keys.
#[derive(Clone, Debug)]
pub struct Group<'a> {
    key: Vec<Value>,
    series: Series<'a>,
}

impl<'a> Group<'a> {
    pub(crate) fn new(profile: &'a profile::Profile, group: profile::Group<'a>) -> Self {
        let value = |value: profile::Value| match value {
            profile::Value::Number(number) => Value::Number(number),
            profile::Value::Text(text) => Value::Text(text),
            _ => Value::Unknown,
        };
        Self {
            key: group.key.into_iter().map(value).collect(),
            series: Series::new(profile, group.own),
        }
    }

    /// A value for each key, in their order.
    pub fn key(&self) -> &[Value] {
        &self.key
    }

    /// Its entries and their sums.
    pub fn series(&self) -> &Series<'a> {
        &self.series
    }
}
