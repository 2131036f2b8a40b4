//! `alloc-sizes` and sampling by timers, which run inside the recorded program.
