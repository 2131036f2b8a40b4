//! What kallsyms and JIT maps share: lines of fields, perhaps saved again by some other program.

use std::borrow::Cow;

pub(crate) fn decode(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// Calls `row` with each line from the first that `parse` understands, or with `None` for a later
/// line that it does not. Returns a complaint about those. Blank lines and comments are nothing.
pub(crate) fn for_each_row<'text, Row>(
    text: &'text str,
    parse: impl Fn(&'text str) -> Option<Row>,
    mut row: impl FnMut(Option<Row>),
) -> Option<String> {
    let mut past_title = false;
    let mut first_bad_line = None;
    let mut bad_lines = 0;
    for (index, line) in text.lines().flat_map(|line| line.split('\r')).enumerate() {
        let line = line.trim_ascii();
        if line.bytes().all(is_separator) || line.starts_with('#') {
            continue;
        }
        let parsed = parse(line);
        past_title |= parsed.is_some() || looks_like_row(line);
        if past_title && parsed.is_none() {
            first_bad_line.get_or_insert(index + 1);
            bad_lines += 1;
        }
        if past_title {
            row(parsed);
        }
    }
    first_bad_line.map(|line| match bad_lines {
        1 => format!("line {line} is not understood and was left out"),
        _ => format!("line {line} and {} more are not understood and were left out", bad_lines - 1),
    })
}

/// A title may start with a word such as `add`, but not with a whole address.
fn looks_like_row(line: &str) -> bool {
    let (field, _) = split_field(line);
    field.len() >= 8 && hexadecimal(field).is_some()
}

/// A line's first field, and the rest from the next field on.
pub(crate) fn split_field(line: &str) -> (&str, &str) {
    let (field, rest) = line.split_at(line.bytes().position(is_separator).unwrap_or(line.len()));
    let gap = rest.bytes().take_while(|&byte| is_separator(byte)).count();
    (unquoted(field), &rest[gap..])
}

pub(crate) fn unquoted(field: &str) -> &str {
    field.strip_prefix('"').and_then(|field| field.strip_suffix('"')).unwrap_or(field)
}

pub(crate) fn hexadecimal(field: &str) -> Option<u64> {
    let digits = field.strip_prefix("0x").or_else(|| field.strip_prefix("0X")).unwrap_or(field);
    u64::from_str_radix(digits, 16).ok()
}

fn is_separator(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b';' | b',')
}
