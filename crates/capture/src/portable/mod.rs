//! Profiles and logs in the formats that many tools share.

mod folded;
mod heaptrack;
mod legacy;
mod pprof;
#[cfg(test)]
mod tests;
mod text;
mod wait_log;

pub use pprof::schema as pprof_schema;
pub(crate) use text::hex_bytes;

use crate::input::Input;
use crate::{Error, HEAD_LENGTH, Kind, Needs, Outcome, Sink};

/// The most frames in one stack.
const MAX_DEPTH: usize = 1 << 20;

type Reader = fn(&mut Input<'_>, &Needs, &mut dyn Sink) -> Result<Outcome, Error>;

pub(crate) fn recognizes(head: &[u8]) -> bool {
    reader(head).is_some()
}

pub(crate) fn read(
    input: &mut Input<'_>,
    needs: &Needs,
    sink: &mut dyn Sink,
) -> Result<Outcome, Error> {
    let window = input.peek(HEAD_LENGTH)?;
    let read = reader(&window[..window.len().min(HEAD_LENGTH)]).ok_or(Error::UnknownFormat)?;
    read(input, needs, sink)
}

/// The formats with the surest signs come first.
fn reader(head: &[u8]) -> Option<Reader> {
    let text = text::decode(head);
    Some(match () {
        () if legacy::cpu::recognizes(head) => legacy::cpu::read,
        () if heaptrack::recognizes(head) => heaptrack::read,
        () if pprof::recognizes(head) => pprof::read,
        () if legacy::heap::recognizes(&text) => legacy::heap::read,
        () if legacy::contention::recognizes(&text) => legacy::contention::read,
        () if wait_log::has_header(&text, Result::is_ok) => wait_log::read,
        // A stack such as `main;thread;event;timeout 5` looks like a faulty header.
        () if folded::recognizes(&text) => folded::read,
        () if wait_log::has_header(&text, Result::is_err) => wait_log::read,
        () => return None,
    })
}

fn outcome(format: &'static str, kind: Kind) -> Outcome {
    Outcome { format, holds: vec![kind], ..Outcome::default() }
}
