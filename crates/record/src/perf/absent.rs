//! Stands in for the recorders on architectures that have no perf event bindings.

use proftally_capture::{Needs, Outcome, Series, Sink};

use crate::outside::{Observer, Wanted};
use crate::target::Target;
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
    Err(unsupported())
}

fn unsupported() -> Error {
    Error::Forbidden(format!("perf events are not supported on {}", std::env::consts::ARCH))
}

/// There can be none.
pub(crate) enum Counting {}

impl Counting {
    pub(crate) fn plan(_: &Run) -> Result<Self, Error> {
        Err(unsupported())
    }

    pub(crate) fn series(&self) -> &[Series] {
        match *self {}
    }

    pub(crate) fn start(&mut self, _: &Run, _: &Target, _: &mut dyn Sink) -> Result<(), Error> {
        match *self {}
    }

    pub(crate) fn collect(&mut self, _: &mut dyn Sink) -> Result<(), Error> {
        match *self {}
    }

    pub(crate) fn read_all(&mut self, _: &mut dyn Sink) -> Result<(), Error> {
        match *self {}
    }

    pub(crate) fn open_window(&mut self, _: &mut dyn Sink) -> Result<(), Error> {
        match *self {}
    }

    pub(crate) fn close_window(&mut self, _: &mut dyn Sink) -> Result<(), Error> {
        match *self {}
    }

    pub(crate) fn finish(
        self,
        _: Option<u8>,
        _: &mut dyn Sink,
    ) -> Result<(Outcome, Vec<i32>), Error> {
        match self {}
    }
}
