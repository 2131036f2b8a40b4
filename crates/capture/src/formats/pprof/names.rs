//! What profilers call their sample types and units.

use crate::Unit;

/// What profilers call a count and its weight.
pub(super) struct PairNames {
    pub counts: &'static [&'static str],
    pub weights: &'static [&'static str],
    /// Weights that stay events for a caller who wants samples and not this kind of data.
    pub weights_or_events: &'static [&'static str],
    pub unit: Unit,
}

pub(super) const ALLOCATED: PairNames = PairNames {
    counts: &[
        "alloc_objects",
        "allocations",
        "alloc-samples",
        "alloc_samples",
        "alloc_count",
        "alloc_in_new_tlab_objects",
    ],
    weights: &["alloc_space", "alloc_size", "alloc-space", "alloc-size"],
    weights_or_events: &["alloc_in_new_tlab_bytes", "alloc_bytes", "allocations", "malloc"],
    unit: Unit::Bytes,
};
/// The JVM reports the blocks that did not fit a thread's allocation buffer on their own.
pub(super) const ALLOCATED_OUTSIDE_TLAB: PairNames = PairNames {
    counts: &["alloc_outside_tlab_objects"],
    weights: &[],
    weights_or_events: &["alloc_outside_tlab_bytes"],
    unit: Unit::Bytes,
};
pub(super) const LIVE: PairNames = PairNames {
    counts: &["inuse_objects", "inuse-objects", "objects", "heap-live-samples"],
    weights: &["inuse_space", "space", "heap-space", "heap-live-size"],
    weights_or_events: &["inuse-space", "inuse_bytes"],
    unit: Unit::Bytes,
};
pub(super) const WAITS: PairNames = PairNames {
    counts: &[
        "contentions",
        "lock-count",
        "lock_count",
        "lock-acquire",
        "locks",
        "mutex_count",
        "block_count",
    ],
    weights: &["delay", "lock-time"],
    weights_or_events: &[
        "lock_time",
        "lock_duration",
        "lock-acquire-wait",
        "locks",
        "mutex_duration",
        "block_duration",
    ],
    unit: Unit::Nanoseconds,
};

/// The spellings that pprof knows, and Pyroscope's. Any other unit is a count of something.
pub(super) fn parse_unit(unit: &str) -> (Unit, u64) {
    const SECOND: u64 = 1_000_000_000;
    let singular = unit.strip_suffix('s').filter(|rest| rest.chars().count() > 1).unwrap_or(unit);
    match singular {
        "ns" | "nanosecond" | "lock_nanosecond" => (Unit::Nanoseconds, 1),
        "us" | "μs" | "µs" | "microsecond" => (Unit::Nanoseconds, 1000),
        "ms" | "millisecond" => (Unit::Nanoseconds, 1_000_000),
        "s" | "sec" | "second" => (Unit::Nanoseconds, SECOND),
        "hr" | "hour" => (Unit::Nanoseconds, 3600 * SECOND),
        "b" | "byte" => (Unit::Bytes, 1),
        "kb" | "kbyte" | "kilobyte" => (Unit::Bytes, 1 << 10),
        "mb" | "mbyte" | "megabyte" => (Unit::Bytes, 1 << 20),
        "gb" | "gbyte" | "gigabyte" => (Unit::Bytes, 1 << 30),
        "tb" | "tbyte" | "terabyte" => (Unit::Bytes, 1 << 40),
        _ => (Unit::Count, 1),
    }
}
