#![no_main]

libfuzzer_sys::fuzz_target!(|file: &[u8]| proftally_fuzz::jitdump::read(file));
