//! The events that have the same name and number on every machine, and tracepoints.

use std::{fs, io};

use super::Source;

// In each table the index is the kernel's number, and `|` separates spellings.
const HARDWARE: &[&str] = &[
    "cycles|cpu-cycles",
    "instructions",
    "cache-references",
    "cache-misses",
    "branches|branch-instructions",
    "branch-misses",
    "bus-cycles",
    "stalled-cycles-frontend|idle-cycles-frontend",
    "stalled-cycles-backend|idle-cycles-backend",
    "ref-cycles",
];
const SOFTWARE: &[&str] = &[
    "cpu-clock",
    "task-clock",
    "page-faults|faults",
    "context-switches|cs",
    "cpu-migrations|migrations",
    "minor-faults",
    "major-faults",
    "alignment-faults",
    "emulation-faults",
];
const CACHES: &[&str] = &["L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB", "branch", "node"];
const CACHE_ACCESSES: &[&str] = &["loads|load", "stores|store", "prefetches|prefetch"];
/// What Arm's PMUs call the events of [`HARDWARE`] in sysfs.
const ARM_HARDWARE: &[&str] = &[
    "cpu_cycles",
    "inst_retired",
    "l1d_cache",
    "l1d_cache_refill",
    "br_retired",
    "br_mis_pred",
    "bus_cycles",
    "stall_frontend",
    "stall_backend",
];

/// The source and `config` of a hardware, software, cache or raw event.
pub(super) fn generic(name: &str) -> Option<(Source, u64)> {
    let raw = || u64::from_str_radix(name.strip_prefix('r')?, 16).ok();
    (position(HARDWARE, name).map(|config| (Source::Hardware, config)))
        .or_else(|| Some((Source::Software, position(SOFTWARE, name)?)))
        .or_else(|| Some((Source::Cache, cache_config(name)?)))
        .or_else(|| Some((Source::Raw, raw()?)))
}

pub(super) fn on_arm(hardware_config: u64) -> Option<&'static str> {
    ARM_HARDWARE.get(hardware_config as usize).copied()
}

pub(super) fn tracepoint(system: &str, name: &str) -> io::Result<u64> {
    let id = fs::read_to_string(format!("/sys/kernel/tracing/events/{system}/{name}/id"))?;
    id.trim().parse().map_err(io::Error::other)
}

/// The events with a fixed name, for a message.
pub(super) fn list() -> String {
    let names = SOFTWARE.iter().chain(HARDWARE).filter_map(|names| names.split('|').next());
    names.chain(super::TIMES).collect::<Vec<_>>().join(", ")
}

fn position(table: &[&str], name: &str) -> Option<u64> {
    let matches = |names: &&str| names.split('|').any(|known| known.eq_ignore_ascii_case(name));
    table.iter().position(matches).map(|index| index as u64)
}

fn cache_config(name: &str) -> Option<u64> {
    let (name, misses) = name.strip_suffix("-misses").map_or((name, 0), |name| (name, 1));
    let (cache, access) = name.rsplit_once('-')?;
    Some(position(CACHES, cache)? | position(CACHE_ACCESSES, access)? << 8 | misses << 16)
}
