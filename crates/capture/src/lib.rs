//! Reads profilers' capture files as a stream of events.
//!
//! Implement [`Sink`], say what you need in [`Needs`], and call [`read_file`] or [`read_stream`].
//! The format is told from the content.

mod error;
mod event;
mod outcome;

pub use error::Error;
pub use event::*;
pub use outcome::{Damage, Needs, Outcome};
