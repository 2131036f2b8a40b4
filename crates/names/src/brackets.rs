//! Tells what lies within the brackets of a name: generic arguments and parameters.

/// The C++ operators that look like brackets, each before those that it starts with.
const OPERATORS: [&str; 13] =
    ["<=>", "<<=", ">>=", "->*", "<<", ">>", "<=", ">=", "->", "()", "[]", "<", ">"];

/// A word, another character, a bracket or an operator.
#[derive(Clone, Copy)]
pub(crate) struct Piece<'a> {
    pub(crate) text: &'a str,
    pub(crate) start: usize,
    /// How many pairs of brackets are around it. A bracket is outside its own pair.
    pub(crate) depth: usize,
    pub(crate) is_bracket: bool,
}

pub(crate) fn pieces(name: &str) -> impl Iterator<Item = Piece<'_>> {
    let (mut start, mut open) = (0, 0_usize);
    std::iter::from_fn(move || {
        let (before, rest) = name.split_at(start);
        let first = rest.chars().next()?;
        let word = rest.bytes().take_while(|&it| it.is_ascii_alphanumeric() || it == b'_').count();
        if word > 0 {
            let piece = Piece { text: &rest[..word], start, depth: open, is_bracket: false };
            start += word;
            return Some(piece);
        }
        let operator = if before.ends_with("operator") || rest.starts_with("->") {
            OPERATORS.iter().find(|operator| rest.starts_with(**operator))
        } else {
            None
        };
        let text = &rest[..operator.map_or(first.len_utf8(), |operator| operator.len())];
        let mut piece = Piece { text, start, depth: open, is_bracket: false };
        match first {
            _ if operator.is_some() => {}
            '[' if before.ends_with("operator new") || before.ends_with("operator delete") => {}
            '<' | '(' | '[' => {
                open += 1;
                piece.is_bracket = true;
            }
            '>' | ')' | ']' if open > 0 && !(first == ']' && is_array_operator(before)) => {
                open -= 1;
                (piece.depth, piece.is_bracket) = (open, true);
            }
            _ => {}
        }
        start += text.len();
        Some(piece)
    })
}

fn is_array_operator(before: &str) -> bool {
    before.ends_with("operator new[") || before.ends_with("operator delete[")
}

/// The name without its brackets and what they hold.
pub(crate) fn remove(name: &str) -> String {
    let outside = pieces(name).filter(|piece| piece.depth == 0 && !piece.is_bracket);
    outside.map(|piece| piece.text).collect()
}

/// Where `separator`, which is no part of a word, stands outside all brackets.
pub(crate) fn find<'a>(name: &'a str, separator: &'a str) -> impl Iterator<Item = usize> + 'a {
    let outside = pieces(name).filter(|piece| piece.depth == 0);
    outside.map(|piece| piece.start).filter(move |&start| name[start..].starts_with(separator))
}

/// Replaces what lies in brackets nested `limit` deep by an ellipsis.
pub(crate) fn fold(name: &str, limit: usize) -> String {
    let (name, place) = name.split_at(start_of_place(name));
    let mut folded = String::new();
    let mut extra = 0;
    for piece in pieces(name) {
        if piece.depth == 0 {
            // These brackets hold the owner's name: Rust's `<Type as Trait>`, and Go's `(*Type)`.
            extra = usize::from(piece.start == 0 || name[..piece.start].ends_with('.'));
        }
        if piece.depth < limit + extra {
            folded += piece.text;
        } else if !folded.ends_with('…') {
            folded.push('…');
        }
    }
    folded + place
}

/// Where the end of a name says which of its kind it is: ` (cache.c:40)`, ` [a.c]`, `+0x4a10`,
/// `@plt` or a script's path. That is the name's length if it has no such end.
pub(crate) fn start_of_place(name: &str) -> usize {
    const STARTS: [&str; 7] = [" (", " [", "+0x", "@plt", " /", ":/", " file:"];
    let is_place = |start: usize| {
        let rest = &name[start..];
        STARTS.iter().any(|it| rest.starts_with(it)) && !rest.starts_with(" (anonymous namespace)")
    };
    let outside = pieces(name).filter(|piece| piece.depth == 0 && piece.start > 0);
    outside.map(|piece| piece.start).find(|&start| is_place(start)).unwrap_or(name.len())
}
