//! Names that other tools have half demangled, and symbols that would swell.

use proftally_symbols::demangle;

#[test]
fn rust_names_from_a_cpp_demangler_are_finished() {
    for (name, expected) in [
        ("app::run::_$u7b$$u7b$closure$u7d$$u7d$::h0123456789abcdef", "app::run::{{closure}}"),
        ("app::run::h0123456789abcdef", "app::run"),
        ("app::run::h0123456789abcdef (.llvm.1234)", "app::run"),
        ("app::run::h0123456789abcdef [clone .llvm.1234]", "app::run"),
        (
            "_$LT$alloc..vec..Vec$LT$T$GT$$u20$as$u20$app..Job$GT$::run::h0123456789abcdef",
            "<alloc::vec::Vec<T> as app::Job>::run",
        ),
        ("<a::B as c::D>::run::h0123456789abcdef", "<a::B as c::D>::run"),
    ] {
        assert_eq!(demangle(name), expected);
    }
    for name in ["ns::h0123456789abcdef(int)", "ns::handle_the_request", "ns::h0123", "A$1::hé"] {
        assert_eq!(demangle(name), name);
    }
}

fn base(radix: usize, number: usize) -> String {
    const DIGITS: &str = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    let higher = if number >= radix { base(radix, number / radix) } else { String::new() };
    higher + &DIGITS[number % radix..][..1]
}

/// `f(P<int, int>, P<P<int, int>, P<int, int> >, ...)`: each parameter doubles the last.
fn doubling_cpp(times: usize) -> String {
    let doubled = |last| format!("S_IS{0}_S{0}_E", base(36, last).to_uppercase());
    format!("_Z1f1PIiiE{}", (0..times).map(doubled).collect::<String>())
}

/// `c::f::<(u8, u8), ((u8, u8), (u8, u8)), ...>` in Rust's v0 mangling.
fn doubling_rust(times: usize) -> String {
    let mut symbol = "INvC1c1f".to_owned();
    let mut last = symbol.len();
    symbol += "ThhE";
    for _ in 0..times {
        let reference = format!("B{}_", base(62, last - 1));
        last = symbol.len();
        symbol += &format!("T{reference}{reference}E");
    }
    format!("_R{symbol}E")
}

#[test]
fn a_symbol_whose_references_double_stays_mangled() {
    assert_eq!(demangle(&doubling_cpp(1)), "f(P<int, int>, P<P<int, int>, P<int, int> >)");
    assert_eq!(demangle(&doubling_rust(1)), "c::f::<(u8, u8), ((u8, u8), (u8, u8))>");
    for doubling in [doubling_cpp, doubling_rust] {
        assert!(demangle(&doubling(8)).len() > 4000);
        for symbol in [doubling(24), doubling(60)] {
            assert_eq!(demangle(&symbol), symbol);
        }
    }
}
