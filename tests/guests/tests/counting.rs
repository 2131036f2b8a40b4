//! `read-values -- COMMAND`.
