//! Linker symbols as people write them.

use std::borrow::Cow;
use std::fmt::{self, Write};

use cpp_demangle::{DemangleOptions, Symbol};

/// Back references let each few bytes of a symbol double its readable form, which may therefore
/// be at most this many times as long, and no longer than [`MAX_LENGTH`].
const MAX_GROWTH: usize = 256;
const MAX_LENGTH: usize = 512 << 10;

/// The readable form of a Rust or C++ symbol, without hash or return type.
/// Any other name comes back unchanged, and so does one whose readable form is too long.
pub fn demangle(name: &str) -> Cow<'_, str> {
    // Otherwise a C function `f` would become `float`.
    if !is_mangled(name) {
        return half_demangled_rust(name).unwrap_or(name.into());
    }
    let symbol = unversioned(name);
    let stub = if name.ends_with("@plt") { "@plt" } else { "" };
    rust(symbol).or_else(|| cpp(symbol)).map_or(name.into(), |readable| (readable + stub).into())
}

/// The function that a symbol belongs to. Its `.cold` part is the same function.
pub(crate) fn function_of(symbol: &str) -> Cow<'_, str> {
    if symbol.ends_with("@plt") {
        return demangle(symbol);
    }
    let mut name = unversioned(symbol);
    loop {
        let unnumbered = name.trim_end_matches(|c: char| c.is_ascii_digit());
        let stem = unnumbered.strip_suffix('.').unwrap_or(name);
        match [".cold", ".llvm", ".localalias"].iter().find_map(|part| stem.strip_suffix(part)) {
            Some(shorter) if !shorter.is_empty() => name = shorter,
            _ => return demangle(name),
        }
    }
}

pub(crate) fn is_mangled(name: &str) -> bool {
    name.starts_with("_Z") || name.starts_with("_R")
}

pub(crate) fn unversioned(symbol: &str) -> &str {
    symbol.split_once('@').map_or(symbol, |(name, _version)| name)
}

fn rust(symbol: &str) -> Option<String> {
    let name = rustc_demangle::try_demangle(symbol).ok()?;
    let mut short = Limited::for_symbol(symbol);
    write!(short, "{name:#}").ok()?;
    // A C++ variable in a namespace parses as a legacy Rust name too, but has no hash.
    (symbol.starts_with("_R") || short.text != name.to_string()).then_some(short.text)
}

/// heaptrack and others pass legacy Rust symbols through a C++ demangler, which leaves the hash
/// and the escapes: `app::_$u7b$$u7b$closure$u7d$$u7d$::h0123456789abcdef`.
fn half_demangled_rust(name: &str) -> Option<Cow<'_, str>> {
    const HASH_LENGTH: usize = 16;
    let (path, rest) = name.rsplit_once("::h")?;
    let (hash, suffix) = rest.split_at_checked(HASH_LENGTH)?;
    let is_hash = hash.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    let is_clone = [".", " (.", " [clone ."].iter().any(|start| suffix.starts_with(start));
    if path.is_empty() || !is_hash || !(suffix.is_empty() || is_clone) {
        return None;
    }
    if !path.contains('$') {
        return Some(path.into());
    }
    let parts: String = path.split("::").map(|part| format!("{}{part}", part.len())).collect();
    rust(&format!("_ZN{parts}17h{hash}E")).map(Cow::Owned)
}

fn cpp(symbol: &str) -> Option<String> {
    let unclone = symbol.split_once('.').map_or(symbol, |(function, _clone)| function);
    let options = DemangleOptions::new().no_return_type();
    // The crate cannot parse some signatures, such as that of `std::string`'s `==`. The name
    // before the signature is still right, provided that it ends its template arguments.
    let (parsed, rest) = Symbol::with_tail(unclone.as_bytes()).ok()?;
    if !rest.is_empty() && !unclone.as_bytes()[..unclone.len() - rest.len()].ends_with(b"E") {
        return None;
    }
    let mut readable = Limited::for_symbol(symbol);
    parsed.structured_demangle(&mut readable, &options).ok()?;
    Some(readable.text)
}

/// Text that refuses to grow past a limit, which stops the demangler that writes it.
struct Limited {
    text: String,
    limit: usize,
}

impl Limited {
    fn for_symbol(symbol: &str) -> Self {
        Self { text: String::new(), limit: symbol.len().saturating_mul(MAX_GROWTH).min(MAX_LENGTH) }
    }
}

impl Write for Limited {
    fn write_str(&mut self, part: &str) -> fmt::Result {
        if self.text.len() + part.len() > self.limit {
            return Err(fmt::Error);
        }
        self.text.push_str(part);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::{demangle, function_of};

    #[test]
    fn names_read_as_in_the_source() {
        for (symbol, expected) in [
            ("f", "f"),
            ("RNvC1a1b", "RNvC1a1b"),
            ("work.cold", "work"),
            ("work.cold.12", "work"),
            ("work.part.0.cold", "work.part.0"),
            ("work.llvm.8841", "work"),
            ("memcpy@@GLIBC_2.14", "memcpy"),
            ("_ZN2ns4Type3runEi", "ns::Type::run(int)"),
            ("_ZN2ns4Type3runEi.isra.0.cold", "ns::Type::run(int)"),
            ("_ZSt4sortIPiEvT_S1_", "std::sort<int*>(int*, int*)"),
            ("_ZN12_GLOBAL__N_14lockE", "(anonymous namespace)::lock"),
            ("_Znwm@plt", "operator new(unsigned long)@plt"),
            ("_ZN4core3fmt5write17h0123456789abcdefE.llvm.77", "core::fmt::write"),
            ("_RNvCs1234_7mycrate4main", "mycrate::main"),
            (
                "_ZSteqIcEN9__gnu_cxx11__enable_ifIXsrSt9__is_charIT_E7__valueEbE6__typeE\
                RKNSt7__cxx1112basic_stringIS3_St11char_traitsIS3_ESaIS3_EEESE_",
                "std::operator==<char>",
            ),
            ("_Zbroken", "_Zbroken"),
        ] {
            assert_eq!(function_of(symbol), expected);
        }
    }

    #[test]
    fn names_that_are_not_mangled_stay_whole() {
        for name in ["main.cold", "JS:*run /app/@scope/x.js", "_Zebra@home"] {
            assert_eq!(demangle(name), name);
        }
    }
}
