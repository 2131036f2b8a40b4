//! Reads profilers' capture files as a stream of events.
//!
//! Implement [`Sink`], say what you need in [`Needs`], and call [`read_file`] or [`read_stream`].
//! The format is told from the content.
//!
//! Without the default feature `readers`, the crate has the events and reads nothing.

mod error;
mod event;
mod outcome;
#[doc(hidden)]
pub mod pprof_schema;
#[doc(hidden)]
pub mod proc_maps;
mod wait_bucket;

pub use error::Error;
#[doc(hidden)]
pub use event::{Anchor, InterpretedLine, InterpretedStack, MappedFile};
pub use event::{
    Arch, Chain, Counter, Definition, Dump, Frame, FrameId, Frames, Kind, Label, LabelsId, Line,
    LockKind, Map, Measure, Metric, Multiplexing, Owner, Series, SeriesId, Sink, Stack, StackId,
    Symbols, Task, TaskId, Thread, ThreadId, ThreadState, Unit,
};
pub use outcome::{BlockedElsewhere, CommandCost, Damage, Needs, Outcome};
#[doc(hidden)]
pub use wait_bucket::WaitBucket;

#[cfg(feature = "readers")]
mod callchain;
#[cfg(feature = "readers")]
mod fields;
#[cfg(feature = "readers")]
mod formats;
#[cfg(feature = "readers")]
mod input;
#[cfg(feature = "readers")]
mod ledger;
#[cfg(feature = "readers")]
mod overlap;
#[cfg(feature = "readers")]
mod stack_ids;
#[cfg(feature = "readers")]
mod text;
#[cfg(feature = "readers")]
mod time_order;
#[cfg(feature = "readers")]
mod waits;

#[cfg(feature = "readers")]
#[doc(hidden)]
pub use formats::perf::decoder as perf_decoder;
#[cfg(feature = "readers")]
pub use formats::{read_file, read_stream};
#[cfg(feature = "readers")]
pub use input::install_shrink_guard;
