//! perf's names for events, such as `cycles:u`, `page-faults/period=1/` or `sched:sched_switch`.

use std::{fs, io};

use proftally_capture::Unit;

/// An event as `perf_event_attr` numbers it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Event {
    /// As the user spelled it.
    pub(crate) name: String,
    pub(crate) source: Source,
    pub(crate) config: u64,
    pub(crate) in_user: bool,
    pub(crate) in_kernel: bool,
    pub(crate) precision: u64,
    /// Take a sample every so many events, not at a frequency.
    pub(crate) period: Option<u64>,
}

/// `enum perf_type_id`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    Hardware = 0,
    Software = 1,
    Tracepoint = 2,
    Cache = 3,
    Raw = 4,
}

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

impl Event {
    /// The error is a sentence for the user.
    pub(crate) fn parse(name: &str) -> Result<Self, String> {
        let is_modifiers = |text: &str| text.chars().all(|letter| "ukp".contains(letter));
        let (base, terms, modifiers) = match name.split('/').collect::<Vec<_>>()[..] {
            [base, terms, modifiers] => (base, Some(terms), modifiers.trim_start_matches(':')),
            _ => match name.rsplit_once(':') {
                Some((base, modifiers)) if is_modifiers(modifiers) => (base, None, modifiers),
                _ => (name, None, ""),
            },
        };
        let period = terms.map(|terms| {
            let period = terms.strip_prefix("period=").and_then(|number| number.parse().ok());
            let period = period.filter(|&period| period > 0 && is_modifiers(modifiers));
            period.ok_or(format!("cannot record {name}: the only setting is NAME/period=NUMBER/"))
        });
        let period = period.transpose()?;
        let (source, config) = look_up(base)?;
        let (user, kernel) = (modifiers.contains('u'), modifiers.contains('k'));
        Ok(Self {
            name: name.to_owned(),
            source,
            config,
            in_user: user || !kernel,
            in_kernel: kernel || !user,
            precision: modifiers.matches('p').count().min(3) as u64,
            period,
        })
    }

    pub(crate) fn unit(&self) -> Unit {
        if self.is_clock() { Unit::Nanoseconds } else { Unit::Count }
    }

    pub(crate) fn is_clock(&self) -> bool {
        self.is("cpu-clock") || self.is("task-clock")
    }

    /// Whether this is the software event of that name, however it was spelled.
    pub(crate) fn is(&self, name: &str) -> bool {
        self.source == Source::Software && position(SOFTWARE, name) == Some(self.config)
    }
}

fn look_up(name: &str) -> Result<(Source, u64), String> {
    if let Some((system, tracepoint)) = name.split_once(':') {
        return match tracepoint_id(system, tracepoint) {
            Ok(id) => Ok((Source::Tracepoint, id)),
            Err(cause) => Err(format!("cannot find the tracepoint {name} in tracefs: {cause}")),
        };
    }
    let raw = || u64::from_str_radix(name.strip_prefix('r')?, 16).ok();
    (position(HARDWARE, name).map(|config| (Source::Hardware, config)))
        .or_else(|| Some((Source::Software, position(SOFTWARE, name)?)))
        .or_else(|| Some((Source::Cache, cache_config(name)?)))
        .or_else(|| Some((Source::Raw, raw()?)))
        .ok_or_else(|| {
            let names = SOFTWARE.iter().chain(HARDWARE).filter_map(|names| names.split('|').next());
            format!(
                "unknown event {name:?}; there are {}, cache events such as LLC-load-misses, \
                 raw events (rHEX) and tracepoints (SYSTEM:NAME)",
                names.collect::<Vec<_>>().join(", ")
            )
        })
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

fn tracepoint_id(system: &str, name: &str) -> io::Result<u64> {
    let id = fs::read_to_string(format!("/sys/kernel/tracing/events/{system}/{name}/id"))?;
    id.trim().parse().map_err(io::Error::other)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The numbers are those that `perf stat -vv -e NAME` prints.
    #[test]
    fn names_have_the_kernels_numbers() {
        for (name, source, config) in [
            ("cpu-cycles", Source::Hardware, 0),
            ("branch-misses", Source::Hardware, 5),
            ("ref-cycles:ppu", Source::Hardware, 9),
            ("cs", Source::Software, 3),
            ("major-faults/period=1/", Source::Software, 6),
            ("L1-dcache-load-misses", Source::Cache, 0x10000),
            ("dTLB-stores", Source::Cache, 0x103),
            ("r01c2", Source::Raw, 0x1c2),
        ] {
            let event = Event::parse(name).unwrap();
            assert_eq!((event.source, event.config), (source, config), "{name}");
        }
    }

    #[test]
    fn modifiers_and_periods() {
        let event = Event::parse("faults/period=7/upp").unwrap();
        assert!(event.in_user && !event.in_kernel);
        assert_eq!((event.period, event.precision), (Some(7), 2));
        assert!(!Event::parse("cycles:k").unwrap().in_user);
    }

    #[test]
    fn nonsense_is_refused() {
        for name in ["", "cylces", "r", "cycles:x", "cs/period=0/", "cs/period=1/x", "cpu/a=1/"] {
            assert!(Event::parse(name).is_err(), "{name}");
        }
    }
}
