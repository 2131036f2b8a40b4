//! py-spy's `parse (app/text.py:12)`, and `parse (app/text.py)` under `--nolineno`.

use super::{Parts, split_number};

pub(super) fn parse(name: &str) -> Option<Parts<'_>> {
    let (function, place) = name.strip_suffix(')')?.split_once(" (")?;
    let (file, line) = match split_number(place) {
        Some((file, line)) => (file, Some(line).filter(|&line| line > 0)),
        None if place.ends_with(".py") || place.starts_with("<frozen ") => (place, None),
        None => return None,
    };
    // Code that has no file is in `<string>` or the like.
    let is_file = file.contains('.') || file.starts_with('<');
    let parts = Parts { function, file: Some(file), line, definition: None };
    (is_file && !function.is_empty()).then_some(parts)
}
