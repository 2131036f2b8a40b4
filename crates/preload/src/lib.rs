//! The libraries that proftally loads into a recorded program, the layout of the memory that they
//! share with the tool, and their stack walker.
//!
//! `build.rs` compiles this same source into each library, with `--cfg preloaded` and
//! `--cfg recorder="NAME"`. It therefore uses nothing but `core`.
//!
//! It is internal to the proftally tools, and its interface changes with them.

#![doc(hidden)]
#![cfg_attr(not(test), no_std)]
#![allow(unsafe_code, reason = "all of it lies at the system boundary")]

pub mod interpreters;
pub mod layout;
#[cfg(feature = "libraries")]
mod library;
mod mix;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod sys;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub mod walk;

#[cfg(all(has_recorders, any(preloaded, test)))]
#[allow(dead_code, reason = "each recorder uses only a part of it")]
#[macro_use]
mod runtime;

#[cfg(all(has_recorders, any(preloaded, test)))]
#[cfg_attr(test, allow(dead_code, reason = "only a library exports the wrappers"))]
mod recorders;

#[cfg(feature = "libraries")]
pub use library::Library;
#[cfg(all(has_recorders, any(preloaded, test)))]
use recorders::RECORDER;

#[cfg(preloaded)]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    unsafe extern "C" {
        safe fn abort() -> !;
    }
    abort()
}
