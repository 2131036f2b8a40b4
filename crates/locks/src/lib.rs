//! Tells what each wait of a profile was for, and names its lock and its holder.
//!
//! A recorder sees only an address and the call that waited. [`name_locks`] turns those facts into
//! the labels `kind`, `object`, `object_site`, `address`, `holder` and `holder_site`.
//!
//! It is internal to the proftally tools, and its interface changes with them.

#![doc(hidden)]

mod glibc;
mod labels;
mod objects;
mod places;
mod purpose;

pub use labels::name_locks;
