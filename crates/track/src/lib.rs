//! Follows processes and threads through fork, exec and exit.
//!
//! The kernel reuses pids and tids, so they do not identify a task. A [`Tracker`] gives a task a
//! [`ThreadIndex`] of its own when it is first [resolved](Tracker::resolve), and keeps its
//! [`Thread`] from then on. Everything else about a task is forgotten soon after it exits.
//!
//! It is internal to the proftally tools, and its interface changes with them.

#![doc(hidden)]

mod steps;
#[cfg(test)]
mod tests;
mod threads;
mod tracker;

pub use steps::{Interval, MAX_STEPS, RoundWidth, Steps, shares};
pub use threads::{Thread, ThreadIndex};
pub use tracker::{FoldSchedule, Folded, Folding, OnExec, Resolved, Tracker};
