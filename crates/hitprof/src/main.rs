//! Shows where the time went, by thread, image and function

fn main() {}
