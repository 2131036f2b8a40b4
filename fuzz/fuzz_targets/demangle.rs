#![no_main]

libfuzzer_sys::fuzz_target!(|symbol: &str| drop(proftally_symbols::demangle(symbol)));
