//! Shows who waited on which lock, and for how long

fn main() {}
