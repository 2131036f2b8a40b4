//! Counts how often each call stack reaches a line, from inside a program.
//!
//! ```
//! use proftally_calls::{Snapshot, count};
//!
//! fn load<T>(table: &str) {
//!     count!("cache-miss", table, std::any::type_name::<T>());
//! }
//!
//! load::<u32>("users");
//! let mut report = Vec::new();
//! Snapshot::take()?.write_text(&mut report)?;
//! assert!(report.starts_with(b"cache-miss: 1 calls to users with a u32:"));
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! Counting is off without the default feature `enabled`, and anywhere but Linux on x86-64 or
//! aarch64. [`count!`] then compiles to nothing, and there is no [`Snapshot`].
//!
//! C and C++ programs use `include/proftally_calls.h` and the static or the shared library.

#[cfg_attr(
    not(all(
        feature = "enabled",
        target_os = "linux",
        any(target_arch = "x86_64", target_arch = "aarch64"),
    )),
    path = "switched_off.rs"
)]
mod counting;

pub use counting::*;

/// Counts the current stack under a category and up to two names, each a `&str`.
///
/// The strings are copied when a stack is first seen with them. Where counting is off, the
/// arguments are checked but not evaluated.
#[macro_export]
macro_rules! count {
    ($category:expr $(,)?) => {
        $crate::count!($category, "", "")
    };
    ($category:expr, $name:expr $(,)?) => {
        $crate::count!($category, $name, "")
    };
    ($category:expr, $name:expr, $second_name:expr $(,)?) => {
        if $crate::__IS_ENABLED {
            $crate::__count($category, $name, $second_name);
            // As a tail call it would take the counting function's own frame off the stack.
            ::core::hint::black_box(());
        }
    };
}
