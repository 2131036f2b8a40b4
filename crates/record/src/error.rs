//! Why there is no recording.

use std::io;

/// A command that could not be started or recorded.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The program does not exist or cannot be executed.
    #[error("cannot run {program}: {cause}")]
    Start {
        /// The program, as it was given.
        program: String,
        /// What `exec` said.
        cause: io::Error,
    },
    /// The system forbids perf events. The text says what would lift the ban.
    #[error("{0}")]
    Forbidden(String),
    /// What was asked for cannot be recorded here. The text says why.
    #[error("{0}")]
    Unavailable(String),
    /// A system call failed.
    #[error("cannot {action}: {cause}")]
    System {
        /// What the recorder was doing.
        action: &'static str,
        /// What the system said.
        cause: io::Error,
    },
}

impl Error {
    /// The status that `env` and `timeout` exit with: 127 for a program that was not found, 126
    /// for one that cannot run, and 125 for a failure of their own.
    pub fn exit_status(&self) -> u8 {
        match self {
            Self::Start { cause, .. } if cause.kind() == io::ErrorKind::NotFound => 127,
            Self::Start { .. } => 126,
            _ => 125,
        }
    }

    /// For `map_err`: a system call failed while the recorder tried to do `action`.
    pub(crate) fn during<E: Into<io::Error>>(action: &'static str) -> impl Fn(E) -> Self {
        move |cause| Self::System { action, cause: cause.into() }
    }
}
