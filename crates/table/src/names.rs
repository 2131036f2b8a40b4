//! Makes names safe and short enough for a terminal.

use std::borrow::Cow;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// `text` with its control characters escaped.
pub fn printable(text: &str) -> Cow<'_, str> {
    escape(text, &[])
}

/// The last part of a path. A pseudo name such as `//anon` stays whole.
pub fn file_name(path: &str) -> &str {
    match path.rsplit_once('/') {
        Some((_, name)) if !name.is_empty() && !path.starts_with("//") => name,
        _ => path,
    }
}

pub(crate) fn escape<'a>(text: &'a str, harmless: &[char]) -> Cow<'a, str> {
    let needs_escape = |c: char| is_control(c) && !harmless.contains(&c);
    if !text.contains(needs_escape) {
        return text.into();
    }
    let mut escaped = String::new();
    for c in text.chars() {
        if needs_escape(c) {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    escaped.into()
}

/// Control characters, and those that reorder the text around them.
pub(crate) fn is_control(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Fits a function's name in `width` columns: nested template arguments and parameters go first,
/// the deepest before the rest, and then the start of the path.
pub fn shorten(name: &str, width: usize) -> Cow<'_, str> {
    if name.width() <= width {
        return name.into();
    }
    let indent = &name[..name.len() - name.trim_start().len()];
    let folded = [3, 2, 1].map(|depth| fold_brackets(name, depth));
    if let Some(fitting) = folded.iter().find(|name| name.width() <= width) {
        return fitting.clone().into();
    }
    let flat = folded[2].trim_start();
    let mut room = width.saturating_sub(indent.len() + 1).max(8);
    let mut start = flat.len();
    for (at, c) in flat.char_indices().rev() {
        let Some(left) = room.checked_sub(c.width().unwrap_or(0)) else { break };
        (room, start) = (left, at);
    }
    format!("{indent}{}{}", if start > 0 { "…" } else { "" }, &flat[start..]).into()
}

/// Replaces what lies in brackets nested `limit` deep by an ellipsis.
fn fold_brackets(name: &str, limit: usize) -> String {
    let mut folded = String::new();
    // The brackets of Rust's `<Type as Trait>::method` hold the name's most telling part.
    let limit = limit + usize::from(name.trim_start().starts_with('<'));
    let mut depth: usize = 0;
    // Where the latest run of `<`, `>` and `=` began.
    let mut signs_start = 0;
    for (at, c) in name.char_indices() {
        let is_operator = name[..signs_start].ends_with("operator") || name[..at].ends_with('-');
        if !matches!(c, '<' | '>' | '=') {
            signs_start = at + c.len_utf8();
        }
        match c {
            '<' | '(' if !is_operator || c == '(' => {
                depth += 1;
                if depth <= limit {
                    folded.push(c);
                }
            }
            '>' | ')' if depth > 0 && (!is_operator || c == ')') => {
                depth -= 1;
                if depth < limit {
                    folded.push(c);
                }
            }
            _ if depth < limit => folded.push(c),
            _ if !folded.ends_with('…') => folded.push('…'),
            _ => {}
        }
    }
    folded
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_names_lose_their_least_telling_parts_first() {
        let name = "std::vector<std::pair<int, long>, std::allocator<int> >::push_back(int const&)";
        assert_eq!(shorten(name, 100), name);
        assert_eq!(
            shorten(name, 70),
            "std::vector<std::pair<…>, std::allocator<…> >::push_back(int const&)"
        );
        assert_eq!(shorten(name, 30), "std::vector<…>::push_back(…)");
        assert_eq!(shorten(name, 16), "…>::push_back(…)");
        assert_eq!(shorten("Log::operator<<(char const*, int)", 20), "Log::operator<<(…)");
        let method = "<app::Tree<alloc::string::String> as app::Walk>::next";
        assert_eq!(shorten(method, 40), "<app::Tree<…> as app::Walk>::next");
    }

    #[test]
    fn control_characters_are_spelled_out() {
        assert_eq!(printable("a\x1b[31m\n\u{202e}é"), "a\\u{1b}[31m\\n\\u{202e}é");
    }
}
