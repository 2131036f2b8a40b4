//! Runs a command and records it as a stream of events.
//!
//! Describe what to run in a [`Run`] and hand a recorder the same [`Sink`] that would read a
//! capture. Recorders handle signals for the whole process, so they run one at a time.

mod error;
#[cfg(feature = "preload")]
mod preloaded;
mod run;
#[allow(dead_code)]
mod target;

use std::fs::File;
use std::io;

use proftally_capture::{Needs, Sink};

pub use error::Error;
#[cfg(feature = "preload")]
#[allow(unused_imports, unreachable_pub)]
pub use preloaded::*;
pub use run::{Recording, Run};

/// Samples every thread.
pub fn samples(_run: &Run, _needs: &Needs, _sink: &mut dyn Sink) -> Result<Recording, Error> {
    Err(Error::Unavailable("this build cannot sample".into()))
}

/// Counts events in every thread.
pub fn counters(_run: &Run, _sink: &mut dyn Sink) -> Result<Recording, Error> {
    Err(Error::Unavailable("this build cannot count".into()))
}

/// Writes the events that it receives as a perf.data file.
pub struct PerfFile(());

impl PerfFile {
    /// Starts writing to an empty file.
    pub fn new(_file: File) -> Self {
        Self(())
    }

    /// Completes the file.
    pub fn finish(self, _recording: &Recording) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

impl Sink for PerfFile {}
