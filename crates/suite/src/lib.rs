//! Which of the proftally tools reads what, so that each can send a user to the right one.
//!
//! It is internal to the proftally tools, and its interface changes with them.

#![doc(hidden)]

use proftally_capture::Kind;
use proftally_cli::Suite;

/// The five tools.
pub const TOOLS: Suite = Suite {
    readers: &[
        (Kind::Samples, "hitprof"),
        (Kind::Allocations, "alloc-sizes"),
        (Kind::Waits, "contention"),
        (Kind::Counters, "read-values"),
        (Kind::Calls, "pprof-write"),
    ],
    writers: &[
        (".pb.gz", "pprof-write"),
        (".pb", "pprof-write"),
        (".pprof", "pprof-write"),
        (".svg", "pprof-write"),
        (".folded", "pprof-write"),
    ],
};
