//! `contention -- COMMAND`.
