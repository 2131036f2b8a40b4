//! What every recorder is built on: the state of processes and threads, and their records.
//!
//! Its code can be entered from any constructor, signal handler or exiting thread. So it never
//! calls `malloc`, never waits, leaves `errno` alone, keeps no descriptor open and uses little stack.
//!
//! A module uses only those of the groups above its own, but any may ask `idle` for the tool.

pub(crate) mod late;
pub(crate) mod pages;
pub(crate) mod recorder;
pub(crate) mod tls;

pub(crate) mod index;
#[macro_use]
pub(crate) mod interpose;
pub(crate) mod late_lookup;

pub(crate) mod environment;
pub(crate) mod rebind;

pub(crate) mod shared_memory;
pub(crate) mod takeover;

pub(crate) mod identity;

pub(crate) mod process;

pub(crate) mod writer;

pub(crate) mod interpreted;
pub(crate) mod modules;

pub(crate) mod stacks;

pub(crate) mod tables;

pub(crate) mod thread;

pub(crate) mod idle;
