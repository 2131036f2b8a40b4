//! Writes typed rows as text, CSV and JSON.
//!
//! A [`Table`] knows how each column is displayed, never what a row means. Every form keeps text
//! from a capture as text: no control character reaches a terminal, and no formula a spreadsheet.
//!
//! It is internal to the proftally tools, and its interface changes with them.

#![doc(hidden)]

mod cell;
mod chart;
mod clip;
mod column;
#[cfg(feature = "csv")]
mod delimited;
mod fit;
mod json;
mod markdown;
mod names;
mod table;
mod text;

pub use cell::{Cell, Content, counted};
pub use chart::{Chart, ChartLine, ChartPart};
pub use clip::clip;
pub use column::{Column, Matching};
pub use json::{Summary, write_json_value};
pub use markdown::write_code_block;
pub use names::printable;
pub use proftally_names::{
    brief_names, cut, file_name, fit_names, for_a_sentence, own_name, shorten,
};
pub use table::Table;
pub use text::Screen;
