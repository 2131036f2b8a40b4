//! The name that perf makes up for an event when the file gives none.

use super::attr::{self, Attr, Flag};

const HARDWARE: [&str; 10] = [
    "cycles",
    "instructions",
    "cache-references",
    "cache-misses",
    "branches",
    "branch-misses",
    "bus-cycles",
    "stalled-cycles-frontend",
    "stalled-cycles-backend",
    "ref-cycles",
];
const SOFTWARE: [&str; 12] = [
    "cpu-clock",
    "task-clock",
    "page-faults",
    "context-switches",
    "cpu-migrations",
    "minor-faults",
    "major-faults",
    "alignment-faults",
    "emulation-faults",
    "dummy",
    "bpf-output",
    "cgroup-switches",
];
const CACHES: [&str; 7] = ["L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB", "branch", "node"];
const CACHE_OPERATIONS: [[&str; 2]; 3] =
    [["loads", "load-misses"], ["stores", "store-misses"], ["prefetches", "prefetch-misses"]];

pub(super) fn from_attr(attr: &Attr) -> String {
    let (kind, config) = (attr.kind, attr.config);
    // On a hybrid processor the upper half tells the kind of core, whose name only the file knows.
    let (pmu, index) = (config >> 32, config as u32 as usize);
    let name = match kind {
        attr::TYPE_HARDWARE => HARDWARE.get(index).map(|&name| name.to_owned()),
        attr::TYPE_SOFTWARE => SOFTWARE.get(index).map(|&name| name.to_owned()),
        attr::TYPE_TRACEPOINT => return format!("tracepoint {config}"),
        attr::TYPE_HW_CACHE => cache_event(index),
        attr::TYPE_RAW => Some(format!("raw {config:#x}")),
        attr::TYPE_BREAKPOINT => {
            let access = letters([1, 2, 4].map(|bit| attr.bp_type & bit != 0), "rwx");
            Some(format!("mem:{:#x}:{access}", attr.bp_addr))
        }
        _ => None,
    };
    let name = match name {
        Some(name) if pmu != 0 && kind != attr::TYPE_RAW => format!("pmu{pmu}/{name}/"),
        Some(name) => name,
        None => format!("pmu{kind}/config={config:#x}/"),
    };
    match modifiers(attr) {
        modifiers if modifiers.is_empty() => name,
        modifiers => format!("{name}:{modifiers}"),
    }
}

fn cache_event(config: usize) -> Option<String> {
    let cache = CACHES.get(config & 0xff)?;
    let operation = CACHE_OPERATIONS.get(config >> 8 & 0xff)?.get(config >> 16)?;
    Some(format!("{cache}-{operation}"))
}

fn modifiers(attr: &Attr) -> String {
    let levels =
        [Flag::ExcludeKernel, Flag::ExcludeUser, Flag::ExcludeHv].map(|flag| !attr.is(flag));
    let mut modifiers = if levels == [true; 3] { String::new() } else { letters(levels, "kuh") };
    modifiers += &"p".repeat(attr.precise_ip);
    let (host, guest) = (!attr.is(Flag::ExcludeHost), !attr.is(Flag::ExcludeGuest));
    // perf spells these out in just this case, and the names must agree with its reports.
    if !host || guest == modifiers.is_empty() {
        modifiers += &letters([host, guest], "HG");
    }
    modifiers
}

fn letters<const N: usize>(present: [bool; N], letters: &str) -> String {
    letters.chars().zip(present).filter_map(|(letter, is)| is.then_some(letter)).collect()
}
