//! The nodes of the radix trees. They are never freed, so a thread can be paused anywhere.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::runtime::pages;

/// A cell with this bit holds the address of a [`Node`].
pub(super) const IS_NODE: u64 = 1;
/// The bits of an address that choose a cell in a node.
pub(super) const NODE_BITS: u32 = 4;

type Node = [AtomicU64; 1 << NODE_BITS];

/// Nodes are cut from chunks of this many. The count of used ones fits below a page's address.
const NODES_PER_CHUNK: u64 = 2048;

/// There is no memory for another node.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct NoRoom;

/// The address of the newest chunk of nodes, plus the number that are used. Zero is an empty one.
pub(super) struct Nodes(AtomicU64);

impl Nodes {
    /// A node of zeros, as a cell refers to it.
    pub(super) fn take(&self) -> Result<u64, NoRoom> {
        loop {
            let chunk = self.0.load(Acquire);
            let used = chunk % (2 * NODES_PER_CHUNK);
            if chunk != 0 && used < NODES_PER_CHUNK {
                if self.0.compare_exchange(chunk, chunk + 1, Acquire, Relaxed).is_ok() {
                    return Ok((chunk - used + used * size_of::<Node>() as u64) | IS_NODE);
                }
                continue;
            }
            let new = pages::map::<Node>(NODES_PER_CHUNK as usize).ok_or(NoRoom)?;
            if self.0.compare_exchange(chunk, new.as_ptr() as u64, Release, Relaxed).is_err() {
                // SAFETY: no other thread has seen the pages.
                unsafe { pages::unmap(new, NODES_PER_CHUNK as usize) };
            } else {
                // SAFETY: the chunk is mapped for good, and all zeros is a node.
                unsafe { pages::give_back_when_idle(new, NODES_PER_CHUNK as usize) };
            }
        }
    }
}

/// The cells of a node that [`Nodes::take`] gave.
#[inline(always)]
pub(super) fn cells(node: u64) -> &'static Node {
    // SAFETY: the bit marks a node, and nodes are never unmapped.
    unsafe { &*((node - IS_NODE) as *const Node) }
}

/// The cell for `address` in a node whose cells cover `2^bits` bytes each.
#[inline(always)]
pub(super) fn child(node: u64, address: u64, bits: u32) -> &'static AtomicU64 {
    &cells(node)[(address >> bits) as usize % (1 << NODE_BITS)]
}
