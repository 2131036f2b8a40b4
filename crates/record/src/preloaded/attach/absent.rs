//! Stands in for attaching on the architectures that have no recorder.

use super::memory::Memory;
use crate::target::Target;
use crate::{Error, Run};

#[derive(Default)]
pub(super) struct Entered {
    pub(super) gaps: Vec<String>,
}

impl Entered {
    pub(super) fn enter(&mut self, _: &mut Target, _: &Memory, _: &Run) -> Result<(), Error> {
        Err(Error::Unavailable("cannot attach: the recorder needs x86-64 or aarch64".into()))
    }

    pub(super) fn add_children(&mut self, _: &Target) {}
}
