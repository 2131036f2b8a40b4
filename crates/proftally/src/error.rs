//! Why there is no profile.

use std::fmt;
use std::path::Path;

/// Why there is no profile. The message names the file or the command, and the cause.
#[derive(Debug)]
pub struct Error(String);

impl Error {
    pub(crate) fn new(cause: impl fmt::Display) -> Self {
        Self(cause.to_string())
    }

    pub(crate) fn in_file(self, path: &Path) -> Self {
        Self(format!("{}: {}", path.display(), self.0))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&proftally_table::printable(&self.0))
    }
}

impl std::error::Error for Error {}
