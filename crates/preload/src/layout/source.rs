//! The records of an interpreter.

use super::Record;

/// A line of an interpreted function.
#[derive(Debug)]
#[repr(C)]
pub struct SourceLine {
    /// The index in [`crate::interpreters::LANGUAGES`].
    pub language: u64,
    /// Counted from 1; 0 if it is not known.
    pub line: u64,
}

impl SourceLine {
    /// The part with the function's name.
    pub const FUNCTION: usize = 0;
    /// The part with the file's.
    pub const FILE: usize = 1;
}

/// Says that the process has an interpreter whose frames cannot be read.
#[derive(Debug)]
#[repr(C)]
pub struct UnknownInterpreter {
    /// As in [`SourceLine`].
    pub language: u64,
}

records!(SourceLine = 7, UnknownInterpreter = 8);
