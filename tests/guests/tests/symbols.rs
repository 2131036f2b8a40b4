//! Names and stacks.
