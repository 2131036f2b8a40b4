//! Patterns that name a function as a report shows it.

use regex::Regex;

/// A regular expression, but `gzip+0x4a10` and `spin [a.c]` can be pasted as they are.
pub(super) fn parse(text: &str) -> Result<Regex, regex::Error> {
    let is_tag = |tag: &str| tag.starts_with("0x") || tag.contains('.');
    let tagged = text.strip_suffix(']').and_then(|rest| rest.rsplit_once(" ["));
    match tagged.filter(|(_, tag)| is_tag(tag) && !tag.contains(['\\', '-', '^'])) {
        Some(_) => Regex::new(&regex::escape(text)),
        None if text.contains(r"\+0x") => Regex::new(text),
        None => Regex::new(&text.replace("+0x", r"\+0x")),
    }
}

/// Whether it spells out an offset, and so means a stripped function.
pub(super) fn means_stripped(pattern: &Regex) -> bool {
    pattern.as_str().contains("0x") && !means_namesake(pattern)
}

/// Whether it spells out the tag of a namesake.
pub(super) fn means_namesake(pattern: &Regex) -> bool {
    pattern.as_str().contains(r" \[")
}
