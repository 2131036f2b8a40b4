//! Writes a report as one web page, and holds the script that draws flame graphs.
//!
//! A [`Page`] has the tool's own tables, and an [`Explorer`]: rows of measures that the script in
//! `script/` filters and adds up. `script/page/types.d.ts` describes the same data for the script.
//!
//! It is internal to the proftally tools, and its interface changes with them.

#![doc(hidden)]

mod assets;
mod explorer;
mod html;
mod json;
mod names;
mod path_order;
mod report;
mod stacks;

pub use assets::{SVG_STYLE, svg_script};
pub use explorer::{Breakdown, Dataset, Dimension, Explorer, Measure, Rows, Timing, Unit};
pub use html::Page;
pub use json::write_embedded;
pub use names::Names;
pub use path_order::path_order;
pub use stacks::{Function, Place, Stacks, encode_sorted};
