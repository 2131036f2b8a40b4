//! An atomic number of 128 bits, which stable Rust does not have.

use core::convert::Infallible;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed};

/// It must be aligned to 16 bytes and a record is only aligned to 8, so it uses two words of three.
/// Which two depends on its address, so it must not be moved once it has been changed.
#[derive(Debug, Default)]
#[repr(C)]
pub(super) struct AtomicU128([AtomicU64; 3]);

impl AtomicU128 {
    /// The high half must never return to an earlier value. If it stays the same around a read of
    /// the low half, the writers need not be robbed of their cache line.
    pub(super) fn load(&self) -> u128 {
        let [low, high] = self.words();
        let (before, low, after) = (high.load(Acquire), low.load(Acquire), high.load(Acquire));
        if before == after { join(low, after) } else { self.compare_and_swap(0, 0) }
    }

    /// Replaces the value by what `change` makes of it. `change` may be called more than once, and
    /// with a torn value; the result of its last call counts.
    #[inline(always)]
    pub(super) fn update<R>(&self, change: impl Fn(u128) -> (u128, R)) -> R {
        let Ok(result) = self.update_unless(|bits| Ok::<_, Infallible>(change(bits)));
        result
    }

    /// The same, but `change` may leave the value alone, even for a torn one.
    #[inline(always)]
    pub(super) fn try_update<R>(&self, change: impl Fn(u128) -> Option<(u128, R)>) -> Option<R> {
        self.update_unless(|bits| change(bits).ok_or(())).ok()
    }

    #[inline(always)]
    fn update_unless<R, E>(&self, change: impl Fn(u128) -> Result<(u128, R), E>) -> Result<R, E> {
        let [low, high] = self.words();
        let mut old = join(low.load(Relaxed), high.load(Relaxed));
        loop {
            let (new, result) = change(old)?;
            let found = self.compare_and_swap(old, new);
            if found == old {
                return Ok(result);
            }
            old = found;
        }
    }

    #[inline(always)]
    fn words(&self) -> &[AtomicU64; 2] {
        let start = self.0.as_ptr();
        // SAFETY: two of the three words start at the first or the second.
        unsafe { &*start.add(start.addr() / 8 % 2).cast() }
    }

    /// Stores `new` if the value is `old`, and returns the value that it found.
    #[inline(always)]
    fn compare_and_swap(&self, old: u128, new: u128) -> u128 {
        let words = self.words();
        let (low, high): (u64, u64);
        #[cfg(target_arch = "x86_64")]
        // SAFETY: the words are aligned atomics. The compiler reserves rbx, which is put back.
        unsafe {
            core::arch::asm!(
                "xchg rsi, rbx", "lock cmpxchg16b [rdi]", "mov rbx, rsi",
                in("rdi") words, inout("rsi") new as u64 => _, in("rcx") (new >> 64) as u64,
                inout("rax") old as u64 => low, inout("rdx") (old >> 64) as u64 => high,
                options(nostack),
            );
        }
        #[cfg(target_arch = "aarch64")]
        // SAFETY: the words are aligned atomics. A pair was read atomically only if its store
        // succeeds, so a value that differs is stored back.
        unsafe {
            core::arch::asm!(
                "2: ldaxp {low}, {high}, [{words}]",
                "cmp {low}, {old_low}", "ccmp {high}, {old_high}, #0, eq",
                "csel {next_low}, {new_low}, {low}, eq", "csel {next_high}, {new_high}, {high}, eq",
                "stlxp {failed:w}, {next_low}, {next_high}, [{words}]", "cbnz {failed:w}, 2b",
                words = in(reg) words, low = out(reg) low, high = out(reg) high,
                old_low = in(reg) old as u64, old_high = in(reg) (old >> 64) as u64,
                new_low = in(reg) new as u64, new_high = in(reg) (new >> 64) as u64,
                next_low = out(reg) _, next_high = out(reg) _, failed = out(reg) _,
                options(nostack),
            );
        }
        // No library is built for other processors, so nothing is ever stored there.
        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        {
            let _ = (old, new);
            (low, high) = (words[0].load(Relaxed), words[1].load(Relaxed));
        }
        join(low, high)
    }
}

#[inline(always)]
fn join(low: u64, high: u64) -> u128 {
    u128::from(high) << 64 | u128::from(low)
}
