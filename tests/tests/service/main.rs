//! Services: attaching to several processes, leaving a command running, and runs without end.

mod allocator;
mod churn;
mod running;
