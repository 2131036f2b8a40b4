//! Takes a name of Rust, C++, Go, Java or a script apart into the function and its owners.

use unicode_width::UnicodeWidthStr;

use crate::{NARROWEST, brackets, cut};

/// What compilers put after a function's name and a dot, for a closure or for a copy of it.
const DOTTED_PARTS: [&str; 8] =
    ["func", "gowrap", "deferwrap", "part", "isra", "constprop", "cold", "lto_priv"];

/// A name without generic arguments and parameters.
pub(crate) struct Outline {
    /// Modules and types, then the function, then the closures within it.
    parts: Vec<String>,
    separator: &'static str,
    /// The function's position in `parts`.
    function: usize,
    /// What tells it from its namesakes, if anything.
    place: String,
}

impl Outline {
    pub(crate) fn of(name: &str) -> Self {
        let (path, place) = name.split_at(brackets::start_of_place(name));
        let is_dotted = brackets::find(path, "::").next().is_none();
        let mut parts = if place.starts_with("+0x") || path.starts_with('[') {
            Vec::new()
        } else if is_dotted {
            dotted_parts(path)
        } else {
            scoped_parts(path)
        };
        if parts.is_empty() {
            parts.push(path.to_owned());
        }
        let function = parts.iter().rposition(|part| !is_within_function(part)).unwrap_or(0);
        let place = match place.rsplit_once('/') {
            Some((_, file)) if !place.ends_with([')', ']']) => format!(" {file}"),
            _ => place.to_owned(),
        };
        Self { parts, separator: if is_dotted { "." } else { "::" }, function, place }
    }

    /// How many modules and types are around the function.
    pub(crate) fn owners(&self) -> usize {
        self.function
    }

    /// As much as fits of its nearest owner, or else of the function itself.
    pub(crate) fn cut_to(&self, columns: usize) -> String {
        let own = self.with_owners(0);
        let Some(room) = columns.checked_sub(own.width()) else {
            let function = &self.parts[self.function];
            // What follows the function tells it from its closures and its namesakes.
            let rest = &own[function.len()..];
            return match columns.checked_sub(rest.width()) {
                Some(room @ NARROWEST..) => cut(function, room) + rest,
                _ => cut(&own, columns),
            };
        };
        let room_for_owner = room.saturating_sub(self.separator.len());
        match self.parts[..self.function].last() {
            Some(owner) if room_for_owner >= NARROWEST => {
                format!("{}{}{own}", cut(owner, room_for_owner), self.separator)
            }
            Some(_) if room > 0 => format!("…{own}"),
            _ => own,
        }
    }

    /// The function with this many of its nearest owners, and its place.
    pub(crate) fn with_owners(&self, owners: usize) -> String {
        self.parts[self.function.saturating_sub(owners)..].join(self.separator) + &self.place
    }
}

/// Whether a part means nothing without the one before it.
fn is_within_function(part: &str) -> bool {
    let unnumbered = part.trim_end_matches(|c: char| c.is_ascii_digit());
    part.starts_with(['{', '$'])
        || part.starts_with("operator()")
        || unnumbered.is_empty()
        || unnumbered != part && DOTTED_PARTS[..3].contains(&unnumbered)
        || DOTTED_PARTS[3..].contains(&part)
}

/// Of `a::b<c>::d(e)`.
fn scoped_parts(path: &str) -> Vec<String> {
    let mut parts: Vec<String> = Vec::new();
    let mut start = 0;
    for end in brackets::find(path, "::").chain([path.len()]) {
        let Some(part) = path.get(start..end) else { continue };
        let is_first = start == 0;
        start = end + 2;
        if let Some(inside) = part.strip_prefix('<').and_then(|part| part.strip_suffix('>')) {
            // Any other such part holds generic arguments.
            if is_first || inside.starts_with("impl ") {
                parts.extend(implementor(inside).split("::").map(str::to_owned));
            }
            continue;
        }
        let bare = brackets::remove(part);
        let mut bare = without_qualifiers(&bare);
        let is_plain = !bare.contains("operator") && !bare.starts_with('{');
        if let Some((_, name)) = bare.rsplit_once(' ').filter(|_| is_plain) {
            // All before it was a return type.
            parts.clear();
            bare = name;
        }
        let follows_lambda = parts.last().is_some_and(|last| last.starts_with(['{', '$']));
        match bare {
            "operator()" if follows_lambda => {}
            "{{closure}}" => parts.push("{closure}".to_owned()),
            _ if bare.starts_with("{unnamed type#") && path[end..].starts_with("::operator()") => {
                parts.push(bare.replace("unnamed type", "lambda"));
            }
            _ if bare.starts_with("{impl#") => {}
            _ => parts.push(bare.to_owned()),
        }
    }
    parts.retain(|part| !part.is_empty());
    parts
}

fn without_qualifiers(mut part: &str) -> &str {
    loop {
        let shorter =
            [" const", " volatile", " &&", " &"].iter().find_map(|it| part.strip_suffix(it));
        match shorter {
            Some(shorter) => part = shorter,
            None => return part.trim(),
        }
    }
}

/// The type in Rust's `Type as Trait`, `impl Trait for Type` or `impl Type`. Where that is only a
/// parameter, the trait says more.
fn implementor(inside: &str) -> String {
    let bare = brackets::remove(inside);
    let bare = bare.strip_prefix("impl ").unwrap_or(&bare);
    let (implementor, implemented) = match (bare.split_once(" as "), bare.split_once(" for ")) {
        (Some(pair), _) => pair,
        (None, Some((implemented, implementor))) => (implementor, implemented),
        (None, None) => (bare, ""),
    };
    let implementor = implementor.rsplit(['&', '*', ' ']).next().unwrap_or_default();
    let is_parameter = implementor.chars().all(|c| c.is_ascii_uppercase());
    if is_parameter { implemented } else { implementor }.to_owned()
}

/// Of `example.com/a/b.(*C).D` or `int a.b.C.d(int)`.
fn dotted_parts(path: &str) -> Vec<String> {
    let path = match path.split_once(".(*") {
        Some((package, rest)) => format!("{package}.{}", without_receivers_end(rest)),
        None => path.to_owned(),
    };
    let bare = brackets::remove(&path);
    let bare = without_qualifiers(&bare);
    let has_return_type = path.ends_with(')') && !bare.contains("operator");
    let bare = if has_return_type { bare.rsplit(' ').next().unwrap_or(bare) } else { bare };
    // What is left with a space in it is not a path.
    if bare.contains(' ') {
        return vec![bare.to_owned()];
    }
    let within_package = bare.rsplit_once('/').filter(|(_, rest)| rest.contains('.'));
    let parts = within_package.map_or(bare, |(_, rest)| rest).split('.');
    parts.filter(|part| !part.is_empty()).map(str::to_owned).collect()
}

/// `C.D` for `C).D`.
fn without_receivers_end(rest: &str) -> String {
    match brackets::find(rest, ")").next() {
        Some(end) => format!("{}{}", &rest[..end], &rest[end + 1..]),
        None => rest.to_owned(),
    }
}
