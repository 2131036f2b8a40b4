//! Makes names safe for a terminal.

use std::borrow::Cow;

/// `text` with its control characters escaped.
pub fn printable(text: &str) -> Cow<'_, str> {
    escape(text, &[])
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_spelled_out() {
        assert_eq!(printable("a\x1b[31m\n\u{202e}é"), "a\\u{1b}[31m\\n\\u{202e}é");
    }
}
