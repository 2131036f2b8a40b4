//! perf.data.

use crate::input::Input;
use crate::{Error, Needs, Outcome, Sink};

pub(crate) fn recognizes(_head: &[u8]) -> bool {
    false
}

pub(crate) fn read(_: &mut Input<'_>, _: &Needs, _: &mut dyn Sink) -> Result<Outcome, Error> {
    Err(Error::UnknownFormat)
}

pub(crate) fn read_directory(
    _: &std::path::Path,
    _: &Needs,
    _: &mut dyn Sink,
) -> Result<Outcome, Error> {
    Err(Error::UnknownFormat)
}
