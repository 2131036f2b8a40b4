#![no_main]

use proftally_symbols::Detail;

libfuzzer_sys::fuzz_target!(|file: &[u8]| proftally_fuzz::binaries::name(file, Detail::Functions));
