//! Writes a profile in the formats that other viewers open.
//!
//! What is written depends on the profile's content alone, never on the order it was tallied in.
//! The writers make many small writes, so give them a buffered output.

mod callgrind;
mod canonical;
mod folded;
mod legacy;
mod paths;
mod pprof;
mod sample_types;
mod text;

use std::borrow::Cow;

pub use callgrind::callgrind;
pub use folded::folded;
pub use legacy::legacy;
pub use paths::{Quantity, Root, View};
pub use pprof::pprof;
pub use text::text;

/// A name that stays on its line, does nothing to a terminal and is legal in XML.
fn printable(name: &str) -> Cow<'_, str> {
    let is_special =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{fffe}' | '\u{ffff}');
    if !name.contains(is_special) {
        return name.into();
    }
    let escape = |c: char| if is_special(c) { c.escape_default().to_string() } else { c.into() };
    name.chars().map(escape).collect()
}
