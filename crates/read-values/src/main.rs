//! Shows what each thread counted

fn main() {}
