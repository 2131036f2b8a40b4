//! What is mapped in one process, or in the kernel.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::generated::Version;
use crate::range_map::RangeMap;
use crate::{During, ImageId, Place};

/// One process's maps, which [`Machine::map`](crate::Machine::map) adds to.
///
/// A clone takes constant time, and goes on sharing with the original whatever neither changes.
/// So a fork is a clone, and an exec is a new default value.
#[derive(Clone, Debug, Default)]
pub struct AddressSpace {
    id: u64,
    mappings: RangeMap<Mapping>,
    /// The first file that was mapped. Unlike a library, it is never unloaded.
    pub(crate) program: Option<ImageId>,
    /// The pid that last mapped anonymous memory here, and the image of its generated code.
    pub(crate) generated: Option<(i32, ImageId)>,
    /// The state of that code which the id stands for, if it has a jitdump.
    pub(crate) code_version: Option<Version>,
}

/// A file or anonymous memory that appears in an address space.
#[derive(Clone, Debug)]
pub struct Map<'a> {
    /// Run-time addresses.
    pub range: Range<u64>,
    /// The file offset of the first address. For `[kernel.kallsyms]SYMBOL`, that symbol's address.
    pub offset: u64,
    /// The path as the process saw it, or a name such as `[vdso]` or `//anon`.
    pub path: &'a [u8],
    /// Empty if unknown.
    pub build_id: &'a [u8],
    /// 0 if unknown.
    pub inode: u64,
}

/// What lies in a range of addresses. The parts of a split mapping stay equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mapping {
    File(FileMapping),
    Kernel(ImageId),
    Generated(ImageId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FileMapping {
    pub(crate) image: ImageId,
    /// Added to a run-time address, with wrapping, this gives the file offset.
    pub(crate) to_offset: u64,
}

impl<'a> Map<'a> {
    /// A map with neither build id nor inode.
    pub fn new(range: Range<u64>, offset: u64, path: &'a [u8]) -> Self {
        Self { range, offset, path, build_id: &[], inode: 0 }
    }
}

impl AddressSpace {
    /// A key for caches: spaces with equal ids have equal maps. It is 0 for an empty space.
    #[inline]
    pub fn id(&self) -> u64 {
        self.id
    }

    pub(crate) fn mappings(&self) -> &RangeMap<Mapping> {
        &self.mappings
    }

    pub(crate) fn insert(&mut self, range: Range<u64>, mapping: Mapping) {
        // Every mprotect reports its range again, and a JIT makes thousands of those calls.
        let around = self.mappings.entry(range.start);
        let is_known = around.is_some_and(|(old, there)| there == mapping && range.end <= old.end);
        if !is_known && !range.is_empty() {
            self.mappings.insert(range, mapping);
            self.renew_id();
        }
    }

    pub(crate) fn renew_id(&mut self) {
        self.id = unique_id();
    }

    #[inline]
    pub(crate) fn place(&self, address: u64) -> Place {
        match self.mappings.get(address) {
            Some(Mapping::File(FileMapping { image, to_offset })) => {
                Place::File { image, offset: address.wrapping_add(to_offset) }
            }
            Some(Mapping::Kernel(image)) => Place::Kernel { image, address },
            Some(Mapping::Generated(image)) => {
                Place::Generated { image, address, during: During::ALWAYS }
            }
            None => Place::Unmapped { address },
        }
    }
}

/// A number above 0 that no other call returns.
pub(crate) fn unique_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}
