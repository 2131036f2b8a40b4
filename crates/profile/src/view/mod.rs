//! The view stage: questions to a profile. None of them changes it.

mod caveats;
mod filter;
mod foreign;
mod group;
mod library;
mod own;
mod quantity;
mod recursion;
mod relabel;
mod rewrite;
mod script;
mod selection;
mod site;
mod symbols;
mod time;
mod unknown;
mod wall;

pub use foreign::is_foreign_image;
pub use group::{Charge, Field, Group, Grouper, Grouping, Value};
pub(crate) use own::OwnTest;
pub use own::{OwnCode, WithoutLines};
pub use quantity::Quantity;
pub use selection::Selection;
pub use site::{Site, Sites};
pub use unknown::UnknownShare;
pub use wall::is_wall_clock;
