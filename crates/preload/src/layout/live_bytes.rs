//! A heap's live bytes and their exact peak, which threads change mostly without sharing a word.
//!
//! Each thread has a lane. While the lanes are open, a free leaves its bytes in the total and
//! becomes its lane's credit, from which later allocations are paid. The total is then the live
//! bytes plus the credits. It never exceeds the peak, so none of those changes can make a new one.
//! A change that would take the total past the peak first closes the lanes and takes the credits
//! off, which makes the total exact. Any thread can finish a closing, so none waits for another.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use proftally_peak::{Change, Heap, Position};

use super::wide::AtomicU128;

const LANES: usize = 16;
/// A lane opens them all once in so many changes, which pay for closing them again.
const CHANGES_PER_OPENING: u64 = 1024;

/// All zeros is an empty heap.
#[derive(Debug, Default)]
#[repr(C)]
pub(super) struct LiveBytes {
    total: AtomicU128,
    /// Keeps the first lane out of the total's cache line.
    gap: [u64; 5],
    lanes: [Lane; LANES],
}

/// It is as long as a cache line. Threads that share one are slower, but no less exact.
#[derive(Debug, Default)]
#[repr(C)]
struct Lane {
    credit: AtomicU128,
    /// Roughly how many changes it has passed on to the total.
    passed_on: AtomicU64,
    gap: [u64; 4],
}

/// The total, or a lane's credit.
#[derive(Clone, Copy)]
struct Balance {
    bytes: u64,
    /// Counts the openings and closings, so it is odd while open.
    phase: u32,
    peak: u64,
}

impl Balance {
    /// As many bits as an address has.
    const MOST_BYTES: u64 = (1 << 48) - 1;

    #[inline(always)]
    fn unpack(bits: u128) -> Self {
        let bytes = bits as u64 & Self::MOST_BYTES;
        Self { bytes, phase: (bits >> 48) as u32, peak: (bits >> 80) as u64 }
    }

    #[inline(always)]
    fn pack(self) -> u128 {
        let [bytes, peak] = [self.bytes, self.peak].map(|it| u128::from(it.min(Self::MOST_BYTES)));
        bytes | u128::from(self.phase) << 48 | peak << 80
    }

    #[inline(always)]
    fn is_open(self) -> bool {
        self.phase % 2 == 1
    }

    #[inline(always)]
    fn next_phase(self) -> u32 {
        self.phase.wrapping_add(1)
    }
}

impl LiveBytes {
    pub(super) fn peak(&self) -> u64 {
        Balance::unpack(self.total.load()).peak
    }

    /// It is exact unless the heap changes meanwhile.
    pub(super) fn live(&self) -> u64 {
        const ATTEMPTS: usize = 8;
        let mut live = 0;
        for _ in 0..ATTEMPTS {
            let total = Balance::unpack(self.total.load());
            live = total.bytes.saturating_sub(self.credits(total));
            if self.total.load() == total.pack() {
                break;
            }
        }
        live
    }

    /// Any number is a `lane`.
    #[inline(always)]
    pub(super) fn apply(&self, lane: usize, change: Change, size: u64) -> Position {
        let lane = &self.lanes[lane % LANES];
        lane.apply(change, size).unwrap_or_else(|| self.apply_to_total(lane, change, size))
    }

    #[inline(never)]
    fn apply_to_total(&self, lane: &Lane, change: Change, size: u64) -> Position {
        let passed_on = lane.passed_on.load(Relaxed) + 1;
        lane.passed_on.store(passed_on, Relaxed);
        let opens = passed_on.is_multiple_of(CHANGES_PER_OPENING);
        loop {
            let (total, position) = self.total.update(|bits| {
                let old = Balance::unpack(bits);
                let mut heap = Heap { live_bytes: old.bytes.into(), peak_bytes: old.peak.into() };
                let position = heap.apply(change, size);
                let (bytes, peak) = (heap.live_bytes as u64, heap.peak_bytes as u64);
                if old.is_open() && peak != old.peak {
                    return (bits, (old, None));
                }
                let new = Balance { bytes, phase: old.phase | u32::from(opens), peak };
                (new.pack(), (new, Some(position)))
            });
            if let Some(position) = position {
                lane.join(total);
                return position;
            }
            self.close(total);
        }
    }

    /// Ends the phase of `open`, unless another thread has.
    #[cold]
    #[inline(never)]
    fn close(&self, open: Balance) {
        for lane in &self.lanes {
            lane.close(open);
        }
        // The credits now stay as they are, until the total has gone on to another phase.
        let credits = self.credits(open);
        self.total.update(|bits| {
            let total = Balance::unpack(bits);
            let bytes = total.bytes.saturating_sub(credits);
            let closed = Balance { bytes, phase: open.next_phase(), ..total };
            (if total.phase == open.phase { closed.pack() } else { bits }, ())
        });
    }

    /// The part of `total` that is not live.
    fn credits(&self, total: Balance) -> u64 {
        let credits = self.lanes.iter().map(|lane| Balance::unpack(lane.credit.load()));
        let is_in_total = |credit: &Balance| {
            total.is_open() && [total.phase, total.next_phase()].contains(&credit.phase)
        };
        credits.filter(is_in_total).map(|credit| credit.bytes).sum()
    }
}

impl Lane {
    /// `None` if it is closed, or has too little credit.
    #[inline(always)]
    fn apply(&self, change: Change, size: u64) -> Option<Position> {
        let peak = self.credit.try_update(|bits| {
            let credit = Some(Balance::unpack(bits)).filter(|credit| credit.is_open())?;
            let bytes = match change {
                Change::Allocate => credit.bytes.checked_sub(size)?,
                Change::Free => credit.bytes.saturating_add(size),
            };
            Some((Balance { bytes, ..credit }.pack(), credit.peak))
        })?;
        Some(Position::after(peak.into()))
    }

    /// Opens it for the phase of `total`, if that is open and has not reached this lane yet.
    #[inline(always)]
    fn join(&self, total: Balance) {
        self.credit.try_update(|bits| {
            let is_next = total.is_open() && Balance::unpack(bits).next_phase() == total.phase;
            is_next.then(|| (Balance { bytes: 0, ..total }.pack(), ()))
        });
    }

    /// A lane that never joined is closed too, so that a paused thread cannot open it later.
    fn close(&self, open: Balance) {
        self.credit.update(|bits| {
            let bytes = match Balance::unpack(bits) {
                credit if credit.phase == open.phase => credit.bytes,
                credit if credit.next_phase() == open.phase => 0,
                _ => return (bits, ()),
            };
            (Balance { bytes, phase: open.next_phase(), ..open }.pack(), ())
        });
    }
}

#[cfg(all(test, has_recorders))]
mod tests {
    use std::sync::Barrier;
    use std::thread;

    use super::*;

    fn next(random: &mut u64) -> u64 {
        *random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        *random >> 33
    }

    #[test]
    fn changes_in_any_lanes_give_what_one_counter_gives() {
        let (heap, mut random) = (LiveBytes::default(), 1);
        let (mut blocks, mut live, mut peak) = (Vec::new(), 0, 0);
        for step in 0..100_000 {
            let lane = next(&mut random) as usize % 5;
            // The heap swings ever wider, so it keeps finding new peaks.
            if next(&mut random) % (2 + step / 200) >= blocks.len() as u64 {
                let size = next(&mut random) % 1000;
                blocks.push(size);
                live += size;
                heap.apply(lane, Change::Allocate, size);
            } else {
                let size = blocks.swap_remove(next(&mut random) as usize % blocks.len());
                live -= size;
                heap.apply(lane, Change::Free, size);
            }
            peak = peak.max(live);
            assert_eq!((heap.live(), heap.peak()), (live, peak), "step {step}");
        }
        assert!(Balance::unpack(heap.total.load()).phase > 50, "the lanes were hardly used");
    }

    #[test]
    fn a_thread_that_was_paused_in_an_earlier_phase_changes_nothing() {
        let heap = LiveBytes::default();
        let churn = |size| {
            for _ in 0..CHANGES_PER_OPENING {
                heap.apply(0, Change::Allocate, size);
                heap.apply(0, Change::Free, size);
            }
            Balance::unpack(heap.total.load())
        };
        let (earlier, later) = (churn(10), churn(20));
        assert_eq!((earlier.phase, later.phase), (1, 3));
        heap.lanes[1].join(earlier);
        heap.close(earlier);
        // This one is paused with the lanes closed and their credits still in the total.
        heap.lanes.iter().for_each(|lane| lane.close(later));
        assert_eq!((heap.live(), heap.peak()), (0, 20));
        heap.apply(1, Change::Allocate, 25);
        assert_eq!((heap.live(), heap.peak()), (25, 25));
    }

    #[test]
    fn racing_threads_reach_the_sum_of_what_each_holds_at_most() {
        const THREADS: u64 = 4;
        let (heap, barrier) = (LiveBytes::default(), Barrier::new(THREADS as usize));
        let race = |lane| {
            let mut peaks = Vec::new();
            for size in 1..=50 {
                for _ in 0..CHANGES_PER_OPENING {
                    heap.apply(lane, Change::Allocate, size);
                    heap.apply(lane + 1, Change::Free, size);
                }
                heap.apply(lane, Change::Allocate, size);
                barrier.wait();
                peaks.push((heap.live(), heap.peak()));
                barrier.wait();
                heap.apply(lane, Change::Free, size);
            }
            peaks
        };
        let expected: Vec<_> = (1..=50).map(|size| (THREADS * size, THREADS * size)).collect();
        thread::scope(|scope| {
            let threads: Vec<_> =
                (0..THREADS as usize).map(|lane| scope.spawn(move || race(lane))).collect();
            for thread in threads {
                assert_eq!(thread.join().unwrap(), expected);
            }
        });
    }
}
