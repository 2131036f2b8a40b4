//! Turns events into named stacks, and filters, groups and exports them.
//!
//! Feed a capture's events to a [`Pipeline`], and take a [`Profile`] from it at any moment.
//! [`Merger`] joins several. [`Profile::select`] picks one series' entries, which a [`Grouper`]
//! turns into rows.
//!
//! It is internal to the proftally tools, and its interface changes with them.

#![doc(hidden)]

mod dialect;
mod entry;
pub mod export;
mod findings;
mod index;
mod labels;
mod merge;
mod model;
mod pipeline;
mod row;
mod stacks;
mod standout;
mod tree;
mod values;
mod view;

use std::ops::Range;

use proftally_track::MAX_STEPS;

pub use entry::Entry;
pub use findings::{CutStacks, Findings};
pub use labels::{LabelSet, LabelValue, WaitFacts, WaitObject};
pub use merge::Merger;
pub use model::{Frame, Image, Location, ProcessIdentity, Profile, Thread};
pub use pipeline::{Observer, Pipeline, Resolution, Settings};
pub use proftally_symbols::{Debuginfod, Detail, Namer, Search, Unnamed, Warning as SymbolWarning};
pub use stacks::Stack;
pub use standout::Standout;
pub use tree::{Branch, Direction};
pub use view::{
    Charge, Field, Group, Grouper, Grouping, OwnCode, Selection, Site, Sites, UnknownShare, Value,
    WithoutLines, is_foreign_image, is_wall_clock,
};

/// The name of an address, or an image, that has none.
pub const UNKNOWN: &str = "[unknown]";

/// The outermost frame of a stack that was cut short.
pub const CUT_STACK: &str = "[cut stack]";
/// The site, or the only frame, of a stack that has none of the user's own code.
pub const NO_OWN_CODE: &str = "[no own code]";
/// The only frame of a stack whose frames are all hidden.
pub const HIDDEN: &str = "[hidden]";

/// Says whether a function's name is one of those meant.
pub type NameTest<'a> = &'a dyn Fn(&str) -> bool;

/// Why there is no profile.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A place to look for symbols is unusable.
    #[error(transparent)]
    Symbols(#[from] proftally_symbols::Error),
    /// A sum does not fit in 64 bits.
    #[error("the values of {0} add up to more than 64 bits hold")]
    Overflow(String),
    /// The interval is too narrow for so long a run.
    #[error("that interval makes more than {MAX_STEPS} time steps; choose a wider one")]
    TooManySteps,
    /// A time window cuts through this step, whose measures cannot be told apart.
    #[error("the times from {} to {} ns are kept as one, so a window cannot end there", .0.start, .0.end)]
    WindowInsideStep(Range<u64>),
}
