#![no_main]

use libfuzzer_sys::{Corpus, fuzz_target};

fuzz_target!(|bytes: &[u8]| -> Corpus {
    proftally_fuzz::tally(bytes, &[b"\x1f\x8b", b"\x28\xb5\x2f\xfd"], "")
});
