//! Why a capture gave no report at all.

/// A capture that cannot be read. The message gives the cause; the caller adds the file's name.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The system refused to read it.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// It has no bytes.
    #[error("the file is empty")]
    Empty,
    /// It is an executable or a script.
    #[error("this is a program, not a capture")]
    Program,
    /// It is in none of the known formats.
    #[error(
        "not a capture in any known format; those are perf.data, the output of `perf script`, \
         .syscap, heaptrack, profile.proto, gperftools, jemalloc, Go's text profiles, callgrind, \
         cachegrind, .cpuprofile, .heapprofile, speedscope, the Firefox Profiler's JSON, \
         folded stacks and wait logs"
    )]
    UnknownFormat,
    /// It is in a known format, but unusable or ambiguous.
    #[error("{0}")]
    Invalid(String),
}
