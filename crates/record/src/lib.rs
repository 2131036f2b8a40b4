//! Runs a command and records it as a stream of events.
