//! What `count!` needs to check its arguments, and nothing that runs.

#[doc(hidden)]
pub const __IS_ENABLED: bool = false;

#[doc(hidden)]
pub fn __count(_category: &str, _name: &str, _second_name: &str) {}
