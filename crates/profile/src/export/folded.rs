//! Folded stacks, for flame graph tools and speedscope.

use std::borrow::Cow;
use std::io::{self, Write};

use super::paths::{Paths, View};
use crate::{Selection, UNKNOWN};

/// Writes a line for each distinct stack: its frames from the outermost in, and its value.
pub fn folded(selection: &Selection<'_>, view: &View, out: &mut dyn Write) -> io::Result<()> {
    let paths = Paths::new(&[selection], view, spell)?;
    for path in &paths.all {
        for (depth, &step) in paths.steps(path).iter().enumerate() {
            if depth > 0 {
                out.write_all(b";")?;
            }
            out.write_all(paths.names[step as usize].as_bytes())?;
        }
        writeln!(out, " {}", path.values[0])?;
    }
    Ok(())
}

/// The format cannot quote its separator, which Rust's `[u8; 4]` and Java's signatures contain.
fn spell<'a>(function: Option<&'a str>, _image: Option<&'a str>) -> Cow<'a, str> {
    function.unwrap_or(UNKNOWN).replace(';', ":").into()
}
