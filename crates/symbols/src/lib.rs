//! Turns run-time addresses into functions, lines and stacks.
