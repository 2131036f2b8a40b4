//! Turns run-time addresses into functions, lines and stacks.
//!
//! Tell a [`Machine`] what was mapped, in the order it happened. It [locates](Machine::locate) an
//! address as a [`Place`], which no longer depends on the moment, and [names](Machine::name) all
//! places at the end. An address gets its right name or none.
//!
//! ```
//! use proftally_symbols::{CodeAddress, Detail, Machine, Search, Space};
//!
//! let mut machine = Machine::new(&Search::default())?;
//! machine.map(Space::Process(7), 0x1000..0x2000, 0x400, b"/gone/libx.so", &[], 0);
//! let place = machine.locate(Space::Process(7), CodeAddress::Instruction(0x1010));
//! assert_eq!(place.offset(), 0x410);
//! assert!(machine.name(&[place], Detail::Functions)[0].frames.is_empty());
//! # Ok::<(), proftally_symbols::Error>(())
//! ```
//!
//! It is internal to the proftally tools, and its interface changes with them.

#![doc(hidden)]

mod address;
mod demangle;
mod dwarf;
mod elf;
mod error;
mod given;
mod image;
mod jit;
mod kernel;
mod machine;
mod named;
mod range_map;
mod search;
mod sources;
mod spaces;
mod text;
mod unwind;

pub use address::{CodeAddress, ImageId, Place, Space};
pub use demangle::demangle;
pub use error::Error;
pub use machine::Machine;
pub use named::{Detail, Named, SourceFrame};
pub use search::Search;
pub use unwind::{Arch, StackEnd};
