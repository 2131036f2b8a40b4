//! What makes a [`Search`](crate::Search) unusable.

use std::fmt;
use std::path::{Path, PathBuf};

/// A directory or file that the user named cannot be used.
#[derive(Debug)]
pub struct Error {
    path: PathBuf,
    cause: String,
}

impl Error {
    pub(crate) fn new(path: &Path, cause: impl fmt::Display) -> Self {
        Self { path: path.to_owned(), cause: cause.to_string() }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {}", self.path.display(), self.cause)
    }
}

impl std::error::Error for Error {}
