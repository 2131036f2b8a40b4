//! Gives each run of `--repeat` the same standard input.

use std::io;

use rustix::fs::{FileType, SeekFrom, fstat, seek, tell};

/// Where standard input stood before the first run, if it has positions.
pub(crate) struct Input(Option<u64>);

impl Input {
    pub(crate) fn here() -> Self {
        Self(tell(io::stdin()).ok())
    }

    /// Goes back there, or returns a warning.
    pub(crate) fn rewind(&self) -> Option<&'static str> {
        let is_rewound = self.0.is_some_and(|at| seek(io::stdin(), SeekFrom::Start(at)).is_ok());
        let kind = FileType::from_raw_mode(fstat(io::stdin()).ok()?.st_mode);
        if is_rewound || kind == FileType::CharacterDevice {
            return None;
        }
        Some(
            "standard input is a pipe, so what one run reads from it the next does not get; \
             redirect a file to give each run the same",
        )
    }
}
