//! Linker symbols as people write them.

use std::borrow::Cow;

use cpp_demangle::{DemangleOptions, Symbol};

/// The readable form of a Rust or C++ symbol, without hash or return type.
/// Any other name comes back unchanged.
pub fn demangle(name: &str) -> Cow<'_, str> {
    // Otherwise a C function `f` would become `float`.
    if !is_mangled(name) {
        return name.into();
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
    let short = format!("{name:#}");
    // A C++ variable in a namespace parses as a legacy Rust name too, but has no hash.
    (symbol.starts_with("_R") || short != name.to_string()).then_some(short)
}

fn cpp(symbol: &str) -> Option<String> {
    let unclone = symbol.split_once('.').map_or(symbol, |(function, _clone)| function);
    let options = DemangleOptions::new().no_return_type();
    // The crate cannot parse some signatures, such as that of `std::string`'s `==`. The name
    // before the signature is still right, provided that it ends its template arguments.
    let (symbol, rest) = Symbol::with_tail(unclone.as_bytes()).ok()?;
    let is_whole_name = rest.is_empty() || unclone[..unclone.len() - rest.len()].ends_with('E');
    symbol.demangle_with_options(&options).ok().filter(|_| is_whole_name)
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
