//! Reads profilers' capture files as a stream of events.
//!
//! Implement [`Sink`], say what you need in [`Needs`], and call [`read_file`] or [`read_stream`].
//! The format is told from the content.

mod callchain;
mod error;
mod event;
mod fields;
mod input;
mod ledger;
mod outcome;
mod perf;
mod portable;
mod stack_ids;
mod syscap;
mod time_order;
mod waits;

use std::io::Read;
use std::path::Path;

pub use error::Error;
pub use event::{
    Arch, Chain, Counter, Dump, Frame, FrameId, Frames, Kind, Label, LabelsId, Line, LockKind, Map,
    Measure, Metric, Owner, Series, SeriesId, Sink, Stack, StackId, Symbols, Task, TaskId, Thread,
    ThreadId, ThreadState, Unit,
};
use input::Input;
pub use outcome::{Damage, Needs, Outcome};
#[doc(hidden)]
pub use portable::pprof_schema;

/// Enough to tell the formats that start with a magic number. A live stream may have no more yet.
const MAGIC_LENGTH: usize = 8;
/// What the other formats get to recognize themselves by.
const HEAD_LENGTH: usize = 64 << 10;

/// Reads the capture at `path`: a file, a FIFO, or a directory that `perf record` wrote.
///
/// Files are mapped into memory. So that one which shrinks meanwhile is an error and not a crash,
/// the first mapping installs a `SIGBUS` handler, which passes other faults on.
pub fn read_file(path: &Path, needs: &Needs, sink: &mut dyn Sink) -> Result<Outcome, Error> {
    if path.is_dir() {
        return perf::read_directory(path, needs, sink);
    }
    read(Input::open(path)?, needs, sink)
}

/// Reads a capture from `input`. A perf.data in pipe mode is passed on as it arrives.
pub fn read_stream(
    input: &mut dyn Read,
    needs: &Needs,
    sink: &mut dyn Sink,
) -> Result<Outcome, Error> {
    read(Input::from_stream(input)?, needs, sink)
}

fn read(mut input: Input<'_>, needs: &Needs, sink: &mut dyn Sink) -> Result<Outcome, Error> {
    let result = read_by_content(&mut input, needs, sink);
    input.finish(result)
}

fn read_by_content(
    input: &mut Input<'_>,
    needs: &Needs,
    sink: &mut dyn Sink,
) -> Result<Outcome, Error> {
    match input.peek(MAGIC_LENGTH)? {
        [] => return Err(Error::Empty),
        [0x7f, b'E', b'L', b'F', ..] | [b'#', b'!', ..] => return Err(Error::Program),
        magic if perf::recognizes(magic) => return perf::read(input, needs, sink),
        magic if syscap::recognizes(magic) => return syscap::read(input, needs, sink),
        _ => {}
    }
    // How much a pipe happens to hold must not change the verdict.
    let window = input.peek(HEAD_LENGTH)?;
    if portable::recognizes(&window[..window.len().min(HEAD_LENGTH)]) {
        return portable::read(input, needs, sink);
    }
    Err(Error::UnknownFormat)
}
