//! Turns run-time addresses into functions, lines and stacks.
//!
//! A [`Machine`] holds the images of one capture and maps them into each process's
//! [`AddressSpace`]. An [`Unwinder`] turns stack dumps into addresses. The machine
//! [locates](Machine::locate) an address as a [`Place`], which no longer depends on the moment, and
//! a [`Namer`] names places. An address gets its right name or none, and [`Unnamed`] says why not.
//!
//! ```
//! use proftally_symbols::{AddressSpace, CodeAddress, Detail, Machine, Map, Namer, Search};
//!
//! let mut machine = Machine::new(&Search::default())?;
//! let mut space = AddressSpace::default();
//! machine.map(&mut space, 7, &Map::new(0x1000..0x2000, 0x400, b"/gone/libx.so"));
//! let place = machine.locate(&space, 7, CodeAddress::Instruction(0x1010));
//! assert_eq!(place.offset(), 0x410);
//! assert!(Namer::new(Detail::Functions).name(&machine, &[place])[0].frames.is_empty());
//! # Ok::<(), proftally_symbols::Error>(())
//! ```
//!
//! It is internal to the proftally tools, and its interface changes with them.

#![doc(hidden)]

mod address;
mod build_id;
mod crew;
#[cfg_attr(not(feature = "debuginfod"), path = "debuginfod/absent.rs")]
mod debuginfod;
mod demangle;
mod dwarf;
mod elf;
mod error;
mod facts;
mod generated;
mod given;
mod go;
mod image;
mod kernel;
#[cfg(feature = "disassembly")]
mod listing;
mod live;
mod machine;
mod moved_code;
mod named;
mod naming;
mod overlays;
mod range_map;
mod search;
mod sources;
mod space;
mod text;
mod threads;
mod unwind;
mod user_cache;

pub use address::{CodeAddress, During, ImageId, NameId, Place};
pub use crew::Crew;
pub use debuginfod::Debuginfod;
pub use demangle::demangle;
pub use error::Error;
pub use facts::{Unnamed, Warning};
pub use generated::is_jitdump;
#[cfg(feature = "disassembly")]
pub use listing::{Instruction, disassemble};
pub use machine::{Layout, Machine};
pub use named::{Detail, Named, SourceFrame};
pub use naming::Namer;
pub use search::Search;
pub use space::{AddressSpace, Map};
pub use unwind::{Arch, Registers, StackEnd, Unwinder};
