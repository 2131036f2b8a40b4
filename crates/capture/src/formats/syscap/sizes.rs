//! Allocations added up by thread and size, so that the commonest report takes a single pass.

use foldhash::HashMap;

use super::frame::{self, Frame};
use crate::TaskId;
use crate::fields::Endian;
use crate::input::read_ahead;

/// The first threads count sizes below this in an array, which is several times as fast as a map.
const SMALL_SIZES: usize = 4096;
const THREADS_WITH_ARRAYS: usize = 256;
/// A stretch ends here at the latest, so that its pages can be given back.
const MAX_STRETCH: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Sizes(HashMap<TaskId, ThreadSizes>);

pub(super) struct ThreadSizes {
    pub(super) task: TaskId,
    /// The times of its first and last frame.
    pub(super) first: u64,
    pub(super) last: u64,
    small: Vec<u64>,
    large: HashMap<u64, u64>,
}

/// Frames that lie side by side, with their earliest and latest time.
pub(super) struct Stretch {
    pub(super) length: usize,
    pub(super) first: u64,
    pub(super) last: u64,
}

impl Sizes {
    /// Adds frames for as long as they are allocations and frees of this task.
    #[inline(always)]
    pub(super) fn add_stretch(
        &mut self,
        task: TaskId,
        bytes: &[u8],
        endian: Endian,
    ) -> Option<Stretch> {
        let small_sizes = if self.0.len() < THREADS_WITH_ARRAYS { SMALL_SIZES } else { 0 };
        let thread = self.0.entry(task).or_insert_with(|| {
            let (small, large) = (vec![0; small_sizes], HashMap::default());
            ThreadSizes { task, first: u64::MAX, last: 0, small, large }
        });
        let small = &mut thread.small[..];
        let mut rest = &bytes[..bytes.len().min(MAX_STRETCH)];
        let (available, mut first, mut last) = (rest.len(), u64::MAX, 0);
        while let Ok(frame @ Frame { kind: frame::ALLOCATION, .. }) = Frame::parse(rest, endian)
            && let Some(allocation) =
                frame.allocation().filter(|allocation| allocation.task == task)
        {
            read_ahead(rest);
            if let Some(size) = allocation.size {
                match usize::try_from(size).ok().and_then(|size| small.get_mut(size)) {
                    Some(count) => *count += 1,
                    None => count_large(&mut thread.large, size),
                }
            }
            (first, last) = (first.min(frame.time), last.max(frame.time));
            rest = &rest[frame.length..];
        }
        (thread.first, thread.last) = (thread.first.min(first), thread.last.max(last));
        let length = available - rest.len();
        (length > 0).then_some(Stretch { length, first, last })
    }

    /// In the order of their first frames.
    pub(super) fn into_threads(self) -> Vec<ThreadSizes> {
        let mut threads: Vec<_> = self.0.into_values().collect();
        threads.sort_unstable_by_key(|thread| (thread.first, thread.task));
        threads
    }
}

#[inline(never)]
fn count_large(counts: &mut HashMap<u64, u64>, size: u64) {
    *counts.entry(size).or_default() += 1;
}

impl ThreadSizes {
    /// Sizes and their counts, ascending.
    pub(super) fn sorted(&self) -> Vec<(u64, u64)> {
        let small = (0..).zip(self.small.iter().copied()).filter(|&(_, count)| count > 0);
        let mut counts: Vec<_> =
            small.chain(self.large.iter().map(|(&size, &count)| (size, count))).collect();
        counts.sort_unstable();
        counts
    }
}
