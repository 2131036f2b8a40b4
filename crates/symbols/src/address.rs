//! The kinds of address, kept apart because mixing them gives a believable wrong name.

use std::cmp::Ordering;

/// A run-time address of code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CodeAddress {
    /// The instruction that was running.
    Instruction(u64),
    /// The instruction after a call, exactly as the stack holds it.
    Return(u64),
}

impl CodeAddress {
    pub(crate) fn raw(self) -> u64 {
        match self {
            Self::Instruction(address) | Self::Return(address) => address,
        }
    }

    /// An address inside the instruction that is meant: a call may be its function's last.
    pub fn within_instruction(self) -> u64 {
        match self {
            Self::Instruction(address) => address,
            Self::Return(address) => address.saturating_sub(1),
        }
    }
}

/// A program, a library, the kernel, a module, or one process's generated code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ImageId(pub(crate) u32);

/// One of the names that a capture brought with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct NameId(pub(crate) u32);

/// A stretch of time with both its ends, in nanoseconds on `CLOCK_MONOTONIC`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct During {
    /// Its start.
    pub first: u64,
    /// Its end.
    pub last: u64,
}

impl During {
    /// The time of something that has none.
    pub const ALWAYS: Self = Self { first: 0, last: u64::MAX };

    /// One moment.
    pub fn at(time: u64) -> Self {
        Self { first: time, last: time }
    }
}

/// Where an address was, in terms that hold for the whole capture.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    /// In a program, a library or the vDSO.
    File {
        /// The file.
        image: ImageId,
        /// The offset in it.
        offset: u64,
    },
    /// In the kernel or in code that it loaded.
    Kernel {
        /// The kernel or the module.
        image: ImageId,
        /// The run-time address.
        address: u64,
    },
    /// In code that a process generated.
    Generated {
        /// That process's code. A reused pid or an exec starts a younger image.
        image: ImageId,
        /// The run-time address.
        address: u64,
        /// When the code that is meant was there, if a jitdump can tell by that.
        during: During,
    },
    /// At an address that the capture itself names.
    Given {
        /// The name.
        name: NameId,
        /// What was mapped there, if anything.
        image: Option<ImageId>,
        /// The file offset, or the run-time address where there is no file.
        offset: u64,
    },
    /// Where nothing was mapped.
    Unmapped {
        /// The run-time address.
        address: u64,
    },
}

impl Place {
    /// The image; `None` where nothing was mapped.
    pub fn image(self) -> Option<ImageId> {
        match self {
            Self::File { image, .. }
            | Self::Kernel { image, .. }
            | Self::Generated { image, .. } => Some(image),
            Self::Given { image, .. } => image,
            Self::Unmapped { .. } => None,
        }
    }

    /// The file offset, or the run-time address where there is no file.
    pub fn offset(self) -> u64 {
        match self {
            Self::File { offset, .. } | Self::Given { offset, .. } => offset,
            Self::Kernel { address, .. }
            | Self::Generated { address, .. }
            | Self::Unmapped { address } => address,
        }
    }

    /// An image has places of one kind only, so this tells all places apart.
    fn sort_key(self) -> (Option<ImageId>, Option<NameId>, u64, Option<During>) {
        let name = if let Self::Given { name, .. } = self { Some(name) } else { None };
        let during = if let Self::Generated { during, .. } = self { Some(during) } else { None };
        (self.image(), name, self.offset(), during)
    }
}

/// By image, and then by offset.
impl Ord for Place {
    fn cmp(&self, other: &Self) -> Ordering {
        self.sort_key().cmp(&other.sort_key())
    }
}

impl PartialOrd for Place {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
