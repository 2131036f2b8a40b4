//! Writes the names of functions, and amounts, in the same way for tables, trees and pictures.
//!
//! A name loses its least telling parts first: nested generic arguments, then all arguments and
//! parameters, then its outer modules. The function's own name goes last.
//!
//! It is internal to the proftally tools, and its interface changes with them.

#![doc(hidden)]

mod brackets;
mod distinct;
mod outline;
#[cfg(test)]
mod tests;
mod units;

use std::borrow::Cow;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use outline::Outline;
pub use units::{show_bytes, show_count, show_duration, show_time};

/// A name is never cut below this many columns.
pub(crate) const NARROWEST: usize = 6;

/// Each name, as whole as fits in `columns`. Names that differ get labels that differ.
pub fn fit_names(names: &[&str], columns: usize) -> Vec<String> {
    let with_columns: Vec<_> = names.iter().map(|&name| (name, columns)).collect();
    fit_each(&with_columns)
}

/// The same, where each name has a room of its own, as in a tree.
pub fn fit_each(names: &[(&str, usize)]) -> Vec<String> {
    let label = |index: usize, taken: usize| {
        let (name, columns) = names[index];
        shorten(name, columns.saturating_sub(taken)).into_owned()
    };
    let longest_mark = names.iter().map(|&(_, columns)| columns / 3).min().unwrap_or(0);
    let whole: Vec<&str> = names.iter().map(|&(name, _)| name).collect();
    distinct::labels(&whole, longest_mark, &label)
}

/// Each name as its function and what that belongs to, such as `Vec::push`. Names that differ get
/// labels that differ.
pub fn brief_names(names: &[&str]) -> Vec<String> {
    const LONGEST_MARK: usize = 24;
    distinct::labels(names, LONGEST_MARK, &|index, _| Outline::of(names[index]).with_owners(1))
}

/// The function alone, such as `push`. A closure keeps the function that it is in.
pub fn own_name(name: &str) -> String {
    Outline::of(name).with_owners(0)
}

/// One name, as whole as fits in `columns`.
pub fn shorten(name: &str, columns: usize) -> Cow<'_, str> {
    if name.width() <= columns {
        return name.into();
    }
    for depth in [3, 2, 1] {
        let folded = brackets::fold(name, depth);
        if folded.width() <= columns {
            return folded.into();
        }
    }
    let outline = Outline::of(name);
    // Each owner takes two columns at least, so no more of them can fit.
    for owners in (1..=outline.owners().min(columns)).rev() {
        let mark = if owners < outline.owners() { "…" } else { "" };
        let label = format!("{mark}{}", outline.with_owners(owners));
        if label.width() <= columns {
            return label.into();
        }
    }
    outline.cut_to(columns.max(NARROWEST)).into()
}

/// One name, short enough for a sentence.
pub fn for_a_sentence(name: &str) -> Cow<'_, str> {
    shorten(name, 80)
}

/// The last part of a path. A pseudo name such as `//anon` stays whole.
pub fn file_name(path: &str) -> &str {
    match path.rsplit_once('/') {
        Some((_, name)) if !name.is_empty() && !path.starts_with("//") => name,
        _ => path,
    }
}

/// The start of a text, with an ellipsis if there is more.
pub fn cut(text: &str, columns: usize) -> String {
    if text.width() <= columns {
        return text.to_owned();
    }
    let (mut kept, mut width) = (String::new(), 1);
    for character in text.chars() {
        width += character.width().unwrap_or(0);
        if width > columns {
            break;
        }
        kept.push(character);
    }
    kept + "…"
}
