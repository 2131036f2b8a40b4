//! Stands in for the readers of interpreters in a build that takes no stacks.

use proftally_capture::{InterpretedStack, TaskId};

use crate::Run;

#[derive(Clone, Copy)]
#[allow(dead_code, reason = "only a reader looks at it")]
pub(crate) struct Copied {
    pub(crate) stack_pointer: u64,
    pub(crate) length: usize,
    pub(crate) is_full: bool,
}

pub(crate) fn with_default_frequency(run: &Run) -> Run {
    run.clone()
}

/// There can be none.
pub(crate) enum Interpreters {}

impl Interpreters {
    pub(crate) fn of(_: &Run) -> Option<Self> {
        None
    }

    pub(crate) fn is_found_in(&mut self, _: TaskId) -> bool {
        match *self {}
    }

    pub(crate) fn stack(&mut self, _: TaskId, _: Copied) -> Option<InterpretedStack> {
        match *self {}
    }

    pub(crate) fn global_lock_holder(&mut self, _: TaskId, _: u64) -> Option<InterpretedStack> {
        match *self {}
    }

    pub(crate) fn forget(&mut self, _: i32) {
        match *self {}
    }
}
