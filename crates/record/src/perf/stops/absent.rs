//! Stands in for the stops in a build that takes no stacks.

use perf_event_open_sys::bindings::perf_event_attr;

use super::record::Record;
use crate::Run;

/// There can be none.
pub(super) enum Stops {}

impl Stops {
    pub(super) fn new(_: &Run, _: bool, _: Vec<(perf_event_attr, usize)>) -> Option<Self> {
        None
    }

    pub(super) fn begin(&mut self, _: &[i32]) {}

    pub(super) fn receive(&mut self) -> Vec<Record> {
        match *self {}
    }

    pub(super) fn replaces(&mut self, _: &Record) -> bool {
        match *self {}
    }

    pub(super) fn follow(&mut self, _: &[Record]) {}

    pub(super) fn leave(&mut self) {}

    pub(super) fn warning(&self) -> Option<String> {
        match *self {}
    }
}
