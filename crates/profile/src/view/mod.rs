//! The view stage: questions to a profile. None of them changes it.

mod caveats;
mod filter;
mod group;
mod quantity;
mod relabel;
mod selection;
mod site;
mod time;
mod unknown;
mod wall;

pub use group::{Charge, Field, Group, Grouper, Grouping, Value};
pub use quantity::Quantity;
pub use selection::Selection;
pub use site::{Site, Sites};
pub use unknown::UnknownShare;
pub use wall::is_wall_clock;
