//! Linker symbols as people write them.

use std::borrow::Cow;

use cpp_demangle::{DemangleOptions, Symbol};

/// The readable form of a Rust or C++ symbol, without hash, parameters or return type.
///
/// A symbol version is dropped, and a function's `.cold` part takes the function's name.
/// Anything else comes back unchanged.
pub fn demangle(name: &str) -> Cow<'_, str> {
    if let Some(target) = name.strip_suffix("@plt") {
        return format!("{}@plt", demangle(target.trim_end_matches("@plt"))).into();
    }
    if !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.$@".contains(&byte)) {
        return name.into();
    }
    let symbol = without_suffixes(name);
    rust(symbol).or_else(|| cpp(symbol)).map_or(symbol.into(), Cow::Owned)
}

/// Cuts what tells one build or one part of a function from another.
fn without_suffixes(name: &str) -> &str {
    let mut name = name.split_once('@').map_or(name, |(symbol, _version)| symbol);
    loop {
        let unnumbered = name.trim_end_matches(|c: char| c.is_ascii_digit());
        let stem = unnumbered.strip_suffix('.').unwrap_or(name);
        match [".cold", ".llvm", ".localalias"].iter().find_map(|part| stem.strip_suffix(part)) {
            Some(shorter) if !shorter.is_empty() => name = shorter,
            _ => return name,
        }
    }
}

fn rust(symbol: &str) -> Option<String> {
    // rustc-demangle also takes names without the underscore, which C may use.
    let name = rustc_demangle::try_demangle(symbol).ok().filter(|_| symbol.starts_with('_'))?;
    let short = format!("{name:#}");
    // A C++ variable in a namespace parses as a legacy Rust name too, but has no hash.
    (symbol.starts_with("_R") || short != name.to_string()).then_some(short)
}

fn cpp(symbol: &str) -> Option<String> {
    // Without this check a C function `f` would become `float`.
    if !symbol.starts_with("_Z") {
        return None;
    }
    let unclone = symbol.split_once('.').map_or(symbol, |(function, _clone)| function);
    let options = DemangleOptions::new().no_params().no_return_type();
    Symbol::new(unclone).ok()?.demangle_with_options(&options).ok()
}

#[cfg(test)]
mod tests {
    use super::demangle;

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
            ("_ZN2ns4Type3runEi", "ns::Type::run"),
            ("_ZN2ns4Type3runEi.isra.0.cold", "ns::Type::run"),
            ("_ZSt4sortIPiEvT_S1_", "std::sort<int*>"),
            ("_ZN12_GLOBAL__N_14lockE", "(anonymous namespace)::lock"),
            ("_Znwm@plt", "operator new@plt"),
            ("_ZN4core3fmt5write17h0123456789abcdefE.llvm.77", "core::fmt::write"),
            ("_RNvCs1234_7mycrate4main", "mycrate::main"),
            ("_Zbroken", "_Zbroken"),
            ("JS:*run /app/@scope/x.cold", "JS:*run /app/@scope/x.cold"),
        ] {
            assert_eq!(demangle(symbol), expected);
        }
    }
}
