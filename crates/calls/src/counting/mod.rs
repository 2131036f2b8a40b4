//! The counter, where it is switched on.

#[allow(unsafe_code)]
mod c_api;
#[allow(unsafe_code)]
mod counter;
mod entry;
#[allow(unsafe_code)]
mod images;
#[allow(unsafe_code)]
mod list;
mod snapshot;
#[allow(unsafe_code)]
mod threads;

pub use snapshot::Snapshot;

#[doc(hidden)]
pub const __IS_ENABLED: bool = true;

#[doc(hidden)]
#[inline(never)]
pub fn __count(category: &str, name: &str, second_name: &str) {
    threads::count_caller([category, name, second_name].map(str::as_bytes));
}
