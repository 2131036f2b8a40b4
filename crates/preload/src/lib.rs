//! The libraries that proftally loads into a recorded program, the layout of the memory that they
//! share with the tool, and their stack walker.
//!
//! The libraries' source is in `inside/`. It also compiles [`layout`] and [`walk`], which
//! therefore use nothing but `core`.
//!
//! It is internal to the proftally tools, and its interface changes with them.

#![doc(hidden)]
#![no_std]

#[allow(unsafe_code)]
pub mod layout;
#[cfg(feature = "libraries")]
mod library;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[allow(unsafe_code)]
mod sys;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[allow(unsafe_code)]
pub mod walk;

// Never compiled from here: this shows `cargo fmt` the way.
#[cfg(any())]
#[path = "../inside/lib.rs"]
mod inside;

#[cfg(feature = "libraries")]
pub use library::Library;
