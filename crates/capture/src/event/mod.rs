//! The few events that every reader and every recorder speaks.

mod definition;
mod interpreted;
mod mapped_file;
mod measure;
mod multiplexing;
mod series;
mod system;

pub use definition::{
    Definition, Frame, FrameId, Frames, Label, LabelsId, Line, LockKind, StackId, Thread, ThreadId,
};
pub use interpreted::{Anchor, InterpretedLine, InterpretedStack};
pub use mapped_file::MappedFile;
pub use measure::{Arch, Chain, Counter, Dump, Measure, Metric, Owner, Stack, ThreadState};
pub use multiplexing::Multiplexing;
pub use series::{Kind, Series, SeriesId, Unit};
pub use system::{Map, Symbols, Task, TaskId};

/// Receives the events of one capture or recording.
///
/// Tasks, maps and measures arrive in the order they happened. Ids count up from 0 within one
/// capture, and everything is defined before its first use. Borrowed data lives for the call only.
#[allow(unused_variables)]
pub trait Sink {
    /// Something that the capture measures. Sent again under the same id when more is known.
    fn series(&mut self, id: SeriesId, series: &Series) {}
    /// Time 0 is this moment, in nanoseconds on `CLOCK_MONOTONIC`. It is sent before any measure
    /// that has a time, by recorders and for a perf.data that is on that clock.
    fn start(&mut self, clock: u64) {}
    /// A process or thread starts, is named, execs or ends.
    fn task(&mut self, task: &Task<'_>) {}
    /// A file appears in an address space, replacing what was there.
    fn map(&mut self, map: &Map<'_>) {}
    /// Names and identities that the capture itself brings.
    fn symbols(&mut self, symbols: &Symbols<'_>) {}
    /// A thread that the capture describes without a history. A recorder sends it again under the
    /// same id when the thread or its process has taken another name.
    fn define_thread(&mut self, id: ThreadId, thread: &Thread<'_>) {}
    /// A code location that the capture has already named or placed in its file.
    fn define_frame(&mut self, id: FrameId, frame: &Frame<'_>) {}
    /// A stack that several measures or labels share.
    fn define_stack(&mut self, id: StackId, frames: &Frames<'_>) {}
    /// A set of labels that several measures share.
    fn define_labels(&mut self, id: LabelsId, labels: &[Label<'_>]) {}
    /// No later event uses this id, so a sink that runs for long need not keep it.
    fn forget(&mut self, definition: Definition) {}
    /// Samples, allocations, waits or counted calls.
    fn measure(&mut self, measure: &Measure<'_>) {}
    /// What a thread counted since its last reading.
    fn counter(&mut self, counter: &Counter) {}
    /// The recorder dropped `count` measures of a series.
    fn lost(&mut self, series: SeriesId, owner: Owner, count: u64) {}
    /// When the sink next wants a [checkpoint](Self::checkpoint), in nanoseconds since the start of
    /// a recording. A recorder asks at least every 50 ms, and takes a past time to mean now.
    fn next_checkpoint(&self) -> Option<u64> {
        None
    }
    /// Everything that happened before `time` has been sent, though the recording goes on.
    fn checkpoint(&mut self, time: u64) {}
    /// From now on, nothing would notice if the file that dumps lie in shrank.
    #[doc(hidden)]
    fn file_closes(&mut self) {}
    /// Whether the sink wants no more. A reader then soon returns, with
    /// [`Outcome::was_stopped`](crate::Outcome::was_stopped), and a recording ends.
    fn is_done(&self) -> bool {
        false
    }
}
