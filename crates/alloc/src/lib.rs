//! Makes any global allocator visible to `alloc-sizes`.
//!
//! An allocator such as mimalloc or jemalloc is linked into a Rust program under names of its own,
//! so a profiler that stands in front of `malloc` never sees it. Wrap it in [`Recorded`]:
//!
//! ```
//! # use std::alloc::System as MiMalloc;
//! #[global_allocator]
//! static ALLOCATOR: proftally_alloc::Recorded<MiMalloc> = proftally_alloc::Recorded::new(MiMalloc);
//! ```
//!
//! While no tool records, each call costs one load and one branch more. Anywhere but Linux with
//! glibc on x86-64 or aarch64, the wrapper compiles to nothing.

#![no_std]
#![allow(unsafe_code)]

#[cfg_attr(
    not(all(
        target_os = "linux",
        target_env = "gnu",
        target_pointer_width = "64",
        any(target_arch = "x86_64", target_arch = "aarch64"),
        not(miri),
    )),
    path = "switched_off.rs"
)]
mod hooks;
// `alloc-sizes` knows by this file's name that its inlined frames are no sites.
mod recorded_allocator;

pub use recorded_allocator::Recorded;
