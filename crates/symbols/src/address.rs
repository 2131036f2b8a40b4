//! The kinds of address, kept apart because mixing them gives a believable wrong name.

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
    pub(crate) fn within_instruction(self) -> u64 {
        match self {
            Self::Instruction(address) => address,
            Self::Return(address) => address.saturating_sub(1),
        }
    }
}

/// An address space.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Space {
    /// The kernel and its modules.
    Kernel,
    /// The process with this pid.
    Process(i32),
}

/// A program, a library, the kernel, a module, or one process's generated code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ImageId(pub(crate) u32);

/// Where an address was, in terms that hold for the whole capture.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Place {
    pub(crate) image: Option<ImageId>,
    /// Which of the capture's own names covers the address.
    pub(crate) given_name: Option<u32>,
    pub(crate) offset: u64,
}

impl Place {
    /// The image; `None` where nothing was mapped.
    pub fn image(self) -> Option<ImageId> {
        self.image
    }

    /// The file offset, or the run-time address where there is no file.
    pub fn offset(self) -> u64 {
        self.offset
    }
}
