//! Watches threads from outside, through `/proc`, without stopping or signalling them.

// The recorders that use these follow.
#![allow(dead_code)]

#[allow(unsafe_code)]
pub(crate) mod kernel;
pub(crate) mod procfs;
pub(crate) mod ticks;
