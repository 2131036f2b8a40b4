//! The frames of an interpreter, which belong among the native ones of a call chain.

use std::sync::Arc;

/// A thread's interpreted frames, from the same instant as the chain that refers to them.
#[doc(hidden)]
#[derive(Clone, Debug)]
pub struct InterpretedStack {
    /// The image of the frames, such as `[python]`.
    pub image: &'static str,
    /// Whether a file with this name is nothing but the interpreter. The frames stand for its own.
    pub is_interpreter: fn(&[u8]) -> bool,
    /// The interpreter's frames within the innermost interpreted one stay, to tell what it does.
    pub keeps_innermost: bool,
    /// Innermost first.
    pub frames: Vec<(Arc<InterpretedLine>, Anchor)>,
    /// They end before the outermost one.
    pub is_cut: bool,
    /// The name that the program has for the thread.
    pub thread_name: Option<Vec<u8>>,
}

/// A line of an interpreted function. Empty strings and line 0 are unknown.
#[doc(hidden)]
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct InterpretedLine {
    /// The function's name.
    pub function: Box<[u8]>,
    /// The source file.
    pub file: Box<[u8]>,
    /// The source line.
    pub line: u32,
}

/// Which native frame runs an interpreted one.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Anchor {
    /// The one with this index among the chain's user addresses.
    Frame(usize),
    /// The one that has this address in the chain's dump.
    StackAddress(u64),
}
