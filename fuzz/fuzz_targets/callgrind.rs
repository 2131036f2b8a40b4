#![no_main]

use libfuzzer_sys::{Corpus, fuzz_target};

fuzz_target!(|bytes: &[u8]| -> Corpus { proftally_fuzz::tally(bytes, &[b""], "grind") });
