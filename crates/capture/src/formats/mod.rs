//! The formats, a module each, and the list that tells them apart by their content.
//!
//! A new format is a module with `recognizes` and `read`, and a line in [`FORMATS`].

mod callgrind;
mod definitions;
mod expansion;
mod folded;
mod heaptrack;
mod json;
mod legacy_pprof;
pub(crate) mod perf;
mod perf_script;
mod pprof;
mod syscap;
#[cfg(test)]
mod tests;
mod unread;
mod wait_log;

use std::io::Read;
use std::path::Path;

use crate::input::{HEAD_LENGTH, Input};
use crate::{Error, Kind, Needs, Outcome, Series, SeriesId, Sink, text};
use Signature::{Binary, Magic, Text};

/// The first format that recognizes a capture reads it, so the surest signatures come first.
const FORMATS: &[(Signature, Reader)] = &[
    (Magic(perf::recognizes), perf::read),
    (Magic(syscap::recognizes), syscap::read),
    (Binary(legacy_pprof::cpu::recognizes), legacy_pprof::cpu::read),
    (Binary(heaptrack::recognizes), heaptrack::read),
    (Binary(pprof::recognizes), pprof::read),
    (Binary(legacy_pprof::symbolized::recognizes), legacy_pprof::symbolized::read),
    (Text(legacy_pprof::heap::recognizes), legacy_pprof::heap::read),
    (Text(legacy_pprof::java::recognizes), legacy_pprof::java::read),
    (Text(legacy_pprof::go_count::recognizes), legacy_pprof::go_count::read),
    (Text(legacy_pprof::threadz::recognizes), legacy_pprof::threadz::read),
    (Text(legacy_pprof::contention::recognizes), legacy_pprof::contention::read),
    (Text(callgrind::recognizes), callgrind::read),
    (Binary(unread::recognizes), unread::read),
    (Text(|head| json::recognizes(head) && !folded::is_certain(head)), json::read),
    (Text(|head| wait_log::has_header(head, Result::is_ok)), wait_log::read),
    (Text(|head| perf_script::recognizes(head) && !folded::is_certain(head)), perf_script::read),
    // A stack such as `main;thread;event;timeout 5` looks like a wait log's faulty header.
    (Text(folded::recognizes), folded::read),
    (Text(|head| wait_log::has_header(head, Result::is_err)), wait_log::read),
];

/// Enough for a magic number. A live stream may have no more yet.
const MAGIC_LENGTH: usize = 8;
/// The most frames in one stack.
const MAX_DEPTH: usize = 1 << 20;

/// A test for a format, and what it is shown.
enum Signature {
    /// The first [`MAGIC_LENGTH`] bytes.
    Magic(fn(&[u8]) -> bool),
    /// The first [`HEAD_LENGTH`] bytes.
    Binary(fn(&[u8]) -> bool),
    /// The same bytes as UTF-8, without a byte order mark.
    Text(fn(&[u8]) -> bool),
}

type Reader = fn(&mut Input<'_>, &Needs, &mut dyn Sink) -> Result<Outcome, Error>;

/// Reads the capture at `path`: a file, a FIFO, or a directory that `perf record` wrote.
///
/// A file that shrinks meanwhile is an error. For that, a perf.data or a .syscap is copied to an
/// unlinked file first, unless [`install_shrink_guard`](crate::install_shrink_guard) was called.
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
    let result = find_reader(&mut input).and_then(|read| read(&mut input, needs, sink));
    let mut outcome = input.finish(result)?;
    outcome.was_stopped = sink.is_done();
    Ok(outcome)
}

fn find_reader(input: &mut Input<'_>) -> Result<Reader, Error> {
    match input.peek(MAGIC_LENGTH)? {
        [] => return Err(Error::Empty),
        [0x7f, b'E', b'L', b'F', ..] | [b'#', b'!', ..] => return Err(Error::Program),
        _ => {}
    }
    for (signature, read) in FORMATS {
        let is_recognized = match signature {
            Magic(recognizes) => recognizes(input.peek(MAGIC_LENGTH)?),
            Binary(recognizes) => recognizes(head(input)?),
            Text(recognizes) => recognizes(&text::decode(head(input)?)),
        };
        if is_recognized {
            return Ok(*read);
        }
    }
    Err(Error::UnknownFormat)
}

/// No more than [`HEAD_LENGTH`] bytes: how much a pipe happens to hold must not change the verdict.
fn head<'a>(input: &'a mut Input<'_>) -> Result<&'a [u8], Error> {
    let window = input.peek(HEAD_LENGTH)?;
    Ok(&window[..window.len().min(HEAD_LENGTH)])
}

/// Whether the sink wants a checkpoint before what happens at `time`.
fn is_checkpoint_due(time: u64, sink: &dyn Sink) -> bool {
    sink.next_checkpoint().is_some_and(|due| due <= time)
}

/// Announces a series whose metrics come only at the end, where it must be announced again. A sink
/// that takes checkpoints is not promised them before, since it would read them as 0.
fn announce_before_reading(id: SeriesId, series: &Series, sink: &mut dyn Sink) {
    if sink.next_checkpoint().is_some() {
        sink.series(id, &Series { metrics: Vec::new(), ..series.clone() });
    } else {
        sink.series(id, series);
    }
}

fn negative_values() -> Error {
    let advice = "it has negative values, as the difference of two profiles does; \
                  give the two themselves, one with --baseline";
    Error::Invalid(advice.into())
}

fn outcome(format: &'static str, kind: Kind) -> Outcome {
    Outcome { format, holds: vec![kind], ..Outcome::default() }
}
