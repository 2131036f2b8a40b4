//! Tells how many blocks of each account were live when a heap was largest.
//!
//! A change is first applied to the [`Heap`], which gives it a [`Position`], and then to its
//! [`Account`]. Accounts may receive their changes in any order. So threads need no lock around
//! the two steps. A new peak costs nothing, because an account notes its share only when it next
//! changes.
//!
//! It is internal to the proftally tools, and its interface changes with them.

#![doc(hidden)]
#![no_std]

/// This crate's source. The preload libraries are built outside Cargo, and compile it themselves.
pub const SOURCE: &str = include_str!("lib.rs");

/// The size of a heap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Heap {
    /// The bytes that are live.
    pub live_bytes: u128,
    /// The most bytes that were live at once. It only grows, so it also names the latest peak.
    pub peak_bytes: u128,
}

/// An allocation or a free of one block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// The block becomes live.
    Allocate,
    /// The block was live.
    Free,
}

/// Where a change lies among the peaks of its heap.
#[derive(Clone, Copy, Debug)]
pub struct Position {
    /// The latest peak, with this change.
    peak_bytes: u128,
    /// The change made that peak. Otherwise it came after it.
    is_peak: bool,
}

impl Position {
    /// That of a change which is known to make no new peak.
    #[inline(always)]
    pub fn after(peak_bytes: u128) -> Self {
        Self { peak_bytes, is_peak: false }
    }
}

impl Heap {
    /// Applies the change of a block of `size` bytes.
    #[inline(always)]
    pub fn apply(&mut self, change: Change, size: u64) -> Position {
        self.live_bytes = match change {
            Change::Allocate => self.live_bytes.saturating_add(size.into()),
            Change::Free => self.live_bytes.saturating_sub(size.into()),
        };
        let is_peak = self.live_bytes > self.peak_bytes;
        if is_peak {
            self.peak_bytes = self.live_bytes;
        }
        Position { peak_bytes: self.peak_bytes, is_peak }
    }
}

/// The blocks of a heap that are reported together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Account {
    /// The blocks that are live.
    pub live: u64,
    /// The latest peak that it has heard of.
    pub known_peak: u128,
    /// The blocks that were live at that peak.
    pub live_at_known_peak: u64,
}

impl Account {
    /// Applies a change, at the position that its heap gave it.
    #[inline(always)]
    pub fn apply(&mut self, change: Change, position: Position) {
        self.apply_to_several(change, 1, position);
    }

    /// Applies one change of several blocks.
    #[inline(always)]
    pub fn apply_to_several(&mut self, change: Change, blocks: u64, position: Position) {
        let blocks = if change == Change::Allocate { blocks as i64 } else { -(blocks as i64) };
        if position.peak_bytes > self.known_peak {
            self.known_peak = position.peak_bytes;
            self.live_at_known_peak = self.live;
        }
        self.live = self.live.wrapping_add_signed(blocks);
        // A change from before the known peak can arrive late, from a thread that was paused.
        if position.is_peak || position.peak_bytes < self.known_peak {
            self.live_at_known_peak = self.live_at_known_peak.wrapping_add_signed(blocks);
        }
    }

    /// The blocks that were live at the heap's latest peak.
    pub fn live_at(&self, peak_bytes: u128) -> u64 {
        if self.known_peak >= peak_bytes { self.live_at_known_peak } else { self.live }
    }
}
