//! The tools that are installed together, to which a message may send the user.

use proftally_capture::Kind;

/// The names of the tools that are installed together, by what each is for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Suite {
    /// The tool that reports and records each kind of data.
    pub readers: &'static [(Kind, &'static str)],
    /// The tool that writes the files whose names have each ending.
    pub writers: &'static [(&'static str, &'static str)],
}

impl Suite {
    /// The tool that writes a file of this name.
    pub(crate) fn writer_of(&self, file: &str) -> Option<&'static str> {
        self.writers.iter().find(|(ending, _)| file.ends_with(ending)).map(|&(_, tool)| tool)
    }

    /// The tool that reports and records this kind of data.
    pub(crate) fn reader_of(&self, kind: Kind) -> Option<&'static str> {
        self.readers.iter().find(|&&(read, _)| read == kind).map(|&(_, tool)| tool)
    }
}

/// What a kind of data is called, in the plural.
pub(crate) fn noun(kind: Kind) -> &'static str {
    match kind {
        Kind::Samples => "samples",
        Kind::Allocations => "allocations",
        Kind::Waits => "waits",
        Kind::Counters => "counter readings",
        _ => "counted calls",
    }
}
