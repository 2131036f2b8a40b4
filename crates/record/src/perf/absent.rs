//! Stands in for the recorders on architectures that have no perf event bindings.

use proftally_capture::{Needs, Sink};

use crate::outside::{Observer, Wanted};
use crate::{Error, Recording, Run};

pub(crate) fn sample(run: &Run, _: &Needs, sink: &mut dyn Sink) -> Result<Recording, Error> {
    count(run, sink)
}

pub(crate) fn watch(
    run: &Run,
    _: Wanted,
    sink: &mut dyn Sink,
    _: &mut dyn Observer,
) -> Result<Recording, Error> {
    count(run, sink)
}

pub(crate) fn count(_: &Run, _: &mut dyn Sink) -> Result<Recording, Error> {
    Err(Error::Forbidden(format!("perf events are not supported on {}", std::env::consts::ARCH)))
}
