//! Writes the most frequent call stacks as a file that pprof opens

fn main() {}
