#![no_main]

libfuzzer_sys::fuzz_target!(|text: &[u8]| proftally_fuzz::name_by_jit_map(text));
