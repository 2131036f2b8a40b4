/// A processor whose stack dumps can be unwound.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Arch {
    /// x86-64.
    X86_64,
    /// 64-bit ARM.
    Aarch64,
}

/// Why a walk up a stack ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum StackEnd {
    /// It reached the thread's first function.
    Complete,
    /// The stack is deeper than the part that was recorded.
    DumpTooShort,
    /// Nothing tells how to leave the last frame.
    NoUnwindInfo,
}
