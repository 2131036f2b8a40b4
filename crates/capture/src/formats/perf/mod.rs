//! perf.data, as a file, a pipe or a directory.
//!
//! [`scan`] frames the records and puts them in time order, with the help of [`survey`]'s threads;
//! [`session`] turns them into events.
//! The layouts are in [`record`], [`sample`] and [`body`], which [`decoder`] offers to the recorders.
//! Names follow `linux/perf_event.h` and the kernel's `perf.data-file-format.txt`.

mod attr;
mod body;
mod clock;
mod compressed;
mod counters;
pub mod decoder;
mod deferred;
mod directory;
mod event_name;
mod events;
mod features;
mod file;
mod futex;
mod hits;
mod losses;
mod multiplexing;
mod off_cpu;
mod record;
mod requests;
mod sample;
mod scan;
mod session;
mod stack;
mod summary;
mod survey;
mod tracing;
mod wall;

pub(crate) use directory::read as read_directory;

use crate::fields::Endian;
use crate::input::Input;
use crate::{Error, Needs, Outcome, Sink};
use scan::Scanner;
use session::Session;

/// A pipe's header is only the magic and this size.
const PIPE_HEADER_SIZE: usize = 16;

pub(crate) fn recognizes(head: &[u8]) -> bool {
    matches!(head.first_chunk(), Some(b"PERFILE2" | b"2ELIFREP" | b"PERFFILE"))
}

pub(crate) fn read(
    input: &mut Input<'_>,
    needs: &Needs,
    sink: &mut dyn Sink,
) -> Result<Outcome, Error> {
    let head = input.peek(PIPE_HEADER_SIZE)?;
    let endian = endian(head);
    let is_pipe = endian.fields(head).at(8).u64() == Some(PIPE_HEADER_SIZE as u64);
    let session = Session::new(endian, needs, sink);
    if !is_pipe {
        return file::read(input.map()?, &[], session);
    }
    input.advance(PIPE_HEADER_SIZE);
    let mut scanner = Scanner::new(session);
    let damage = scanner.scan_stream(input)?;
    Ok(scanner.finish(damage))
}

/// The first magic reads the same in both orders, so the header's small size tells.
fn endian(head: &[u8]) -> Endian {
    match head {
        [b'2', ..] | [b'P', b'E', b'R', b'F', b'F', _, _, _, 0, ..] => Endian::Big,
        _ => Endian::Little,
    }
}
