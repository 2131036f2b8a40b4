//! Tallies events into named stacks, and filters, groups and exports them.
//!
//! Feed a capture's events to a [`Tally`] and finish it to get a [`Profile`]. [`Merger`] joins
//! several. [`Profile::select`] picks one series' entries, which a [`Grouper`] turns into rows.
//!
//! It is internal to the proftally tools, and its interface changes with them.

#![doc(hidden)]

mod entry;
pub mod export;
mod filter;
mod group;
mod index;
mod merge;
mod model;
mod rename;
mod selection;
mod site;
mod stacks;
mod tally;
mod tree;
mod unknown;
mod values;

pub use entry::Entry;
pub use group::{Charge, Field, Group, Grouper, Grouping, Value};
pub use merge::Merger;
pub use model::{Frame, Image, LabelValue, Location, Profile, Thread};
pub use proftally_symbols::{Search, Unnamed, Warning as SymbolWarning};
pub use selection::Selection;
pub use tally::{CutStacks, Settings, Tally};
pub use tree::{Branch, Direction};
pub use unknown::UnknownShare;

/// The name of an address, or an image, that has none.
pub const UNKNOWN: &str = "[unknown]";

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
}
