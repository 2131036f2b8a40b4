//! What rows say beyond their thread, stack and size.

use std::sync::Arc;

use proftally_capture::LockKind;

use crate::Stack;

/// Labels, sorted by key.
pub type LabelSet = Vec<(Arc<str>, LabelValue)>;

/// A label's value.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum LabelValue {
    /// Text.
    Text(Arc<str>),
    /// A number and its unit, which may be empty.
    Number(i64, Arc<str>),
}

/// What a recorder saw of a wait. It is not yet text, so merging and saving leave it out.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct WaitFacts {
    /// The kind of call that waited.
    pub kind: Option<LockKind>,
    /// What was waited on.
    pub object: Option<WaitObject>,
    /// The stack that took the lock.
    pub holder: Option<Stack>,
}

/// The address that was waited on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct WaitObject {
    /// The process.
    pub pid: i32,
    /// The run-time address, or 0 for all the objects born at one place.
    pub address: u64,
    /// Tells apart the objects that had this address in turn.
    pub generation: u32,
    /// The static variable there, and the offset in it.
    pub variable: Option<(String, u64)>,
    /// The stack that created or first used it.
    pub born: Option<Stack>,
}
