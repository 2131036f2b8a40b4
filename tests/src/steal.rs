//! Steal time: what a hypervisor takes from a machine's processors.

use std::fs;

/// Runs `work`, and also returns the nanoseconds that all processors lost meanwhile. Perf events
/// count such time as a thread's running, and the thread's own CPU clock leaves it out.
pub fn with_stolen_time<T>(work: impl FnOnce() -> T) -> (T, u64) {
    let before = stolen_time();
    let result = work();
    (result, stolen_time().saturating_sub(before))
}

fn stolen_time() -> u64 {
    const NANOSECONDS_PER_TICK: u64 = 10_000_000;
    let totals = fs::read_to_string("/proc/stat").expect("/proc is mounted");
    let ticks = totals.split_whitespace().nth(8).and_then(|word| word.parse::<u64>().ok());
    ticks.expect("the first line has the steal time") * NANOSECONDS_PER_TICK
}
