//! What a recorded process had in memory.

use std::time::Duration;

/// The resident bytes of one process at one moment, by what they are for.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Resident {
    /// The process.
    pub pid: i32,
    /// Whether other processes were recorded too.
    pub is_one_of_several: bool,
    /// The moment, since the recording began.
    pub time: Duration,
    /// Anonymous memory that is none of the others: blocks, headers and free space.
    pub allocator: u64,
    /// Anonymous memory that the program mapped itself.
    pub mappings: u64,
    /// The stacks of its threads.
    pub stacks: u64,
    /// Global variables that start as zeros.
    pub statics: u64,
    /// Its code and the other files that it has mapped.
    pub files: u64,
    /// Shared memory.
    pub shared: u64,
    /// The recorder's tables.
    pub recorder: u64,
    /// The bytes of the recorded blocks that were live, resident or not, if frees are followed.
    pub live: Option<u64>,
    /// How far the highest resident size, without the recorder's part, has risen in the later half
    /// of the recording or period.
    pub late_rise: u64,
    /// Whether the process can have blocks from before a fork, a delay or an attachment.
    pub has_older_blocks: bool,
    /// Whether [`Self::allocator`] can include mappings that were not seen.
    pub has_older_mappings: bool,
}

impl Resident {
    /// The resident size.
    pub fn total(&self) -> u64 {
        let anonymous = self.allocator + self.mappings + self.stacks + self.statics;
        anonymous + self.files + self.shared + self.recorder
    }
}
