//! A capture in memory, which a sink may share.

use std::fmt;
use std::ops::Range;
use std::panic::RefUnwindSafe;

/// Lets a sink keep a stack dump beyond the call, without a copy.
pub trait MappedFile: Send + Sync + RefUnwindSafe {
    /// The whole file.
    fn bytes(&self) -> &[u8];
    /// Asks the processor for these bytes, without waiting for them.
    fn read_ahead(&self, range: Range<usize>);
    /// Gives these pages back to the kernel. They return if they are read again.
    fn release(&self, range: Range<usize>);
}

impl fmt::Debug for dyn MappedFile {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("MappedFile").finish_non_exhaustive()
    }
}
