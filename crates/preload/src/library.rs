//! The built libraries.

/// One recorder's shared library.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Library {
    /// The name to install it under.
    pub file_name: &'static str,
    /// The file's content; empty on a platform that has no recorder.
    pub bytes: &'static [u8],
    /// The environment variable that leads it to the shared memory.
    pub variable: &'static str,
}

macro_rules! library {
    ($recorder:literal, $variable:literal) => {
        Library {
            file_name: concat!("libproftally-", $recorder, ".so"),
            bytes: include_bytes!(concat!(env!("OUT_DIR"), "/", $recorder, ".so")),
            variable: $variable,
        }
    };
}

impl Library {
    /// Counts allocations.
    pub const ALLOCATIONS: Self = library!("allocations", "PROFTALLY_ALLOCATIONS");
    /// Counts allocations and follows each block until it is freed.
    pub const FREES: Self = library!("frees", "PROFTALLY_FREES");
    /// Times waits for locks and the like.
    pub const LOCKS: Self = library!("locks", "PROFTALLY_LOCKS");
    /// Samples by CPU timers, where perf events are forbidden.
    pub const TIMER: Self = library!("timer", "PROFTALLY_TIMER");

    /// Every library.
    pub const ALL: &[Self] = &[Self::ALLOCATIONS, Self::FREES, Self::LOCKS, Self::TIMER];
}
