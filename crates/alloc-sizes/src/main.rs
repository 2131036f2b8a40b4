//! Shows which sizes are allocated, how often, and from where

fn main() {}
