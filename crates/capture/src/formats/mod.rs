//! The formats, a module each, and the list that tells them apart by their content.
//!
//! A new format is a module with `recognizes` and `read`, and a line in [`FORMATS`]. perf.data is
//! large enough to lie beside this folder, in [`crate::perf`].

mod folded;
mod heaptrack;
mod legacy_pprof;
mod pprof;
mod syscap;
#[cfg(test)]
mod tests;
mod wait_log;

use std::io::Read;
use std::path::Path;

use crate::input::Input;
use crate::{Error, Kind, Needs, Outcome, Sink, perf, text};
use Signature::{Binary, Magic, Text};

/// The first format that recognizes a capture reads it, so the surest signatures come first.
const FORMATS: &[(Signature, Reader)] = &[
    (Magic(perf::recognizes), perf::read),
    (Magic(syscap::recognizes), syscap::read),
    (Binary(legacy_pprof::cpu::recognizes), legacy_pprof::cpu::read),
    (Binary(heaptrack::recognizes), heaptrack::read),
    (Binary(pprof::recognizes), pprof::read),
    (Text(legacy_pprof::heap::recognizes), legacy_pprof::heap::read),
    (Text(legacy_pprof::contention::recognizes), legacy_pprof::contention::read),
    (Text(|head| wait_log::has_header(head, Result::is_ok)), wait_log::read),
    // A stack such as `main;thread;event;timeout 5` looks like a wait log's faulty header.
    (Text(folded::recognizes), folded::read),
    (Text(|head| wait_log::has_header(head, Result::is_err)), wait_log::read),
];

/// Enough for a magic number. A live stream may have no more yet.
const MAGIC_LENGTH: usize = 8;
/// What the formats without a magic number are recognized by.
const HEAD_LENGTH: usize = 64 << 10;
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
    input.finish(result)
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

fn outcome(format: &'static str, kind: Kind) -> Outcome {
    Outcome { format, holds: vec![kind], ..Outcome::default() }
}
