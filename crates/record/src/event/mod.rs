//! perf's names for events, such as `cycles:u`, `page-faults/period=1/`, `cpu/event=0x3c/` or
//! `sched:sched_switch`.

mod names;
mod parse;
mod pmu;
#[cfg(test)]
mod tests;

use std::path::Path;

use proftally_capture::Unit;

pub(crate) use pmu::numbers;

/// The events that divide a thread's life. They are no perf events, and can only be counted.
pub(crate) const TIMES: [&str; 3] = ["running-time", "runnable-time", "blocked-time"];

const DEVICES: &str = "/sys/bus/event_source/devices";

/// An event as `perf_event_attr` numbers it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Event {
    /// As the user spelled it, or as perf names it for one type of core.
    pub(crate) name: String,
    pub(crate) source: Source,
    /// `config`, then `config1` to `config3`.
    pub(crate) configs: [u64; 4],
    pub(crate) in_user: bool,
    pub(crate) in_kernel: bool,
    pub(crate) modifiers: Modifiers,
    /// Take a sample every so many events, not at a frequency.
    pub(crate) period: Option<u64>,
    /// Samples a second, in place of the run's.
    pub(crate) frequency: Option<u64>,
    /// On a hybrid processor, the CPUs that have the event.
    pub(crate) cpus: Option<Vec<i32>>,
}

/// What perf's modifiers other than `u` and `k` ask for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Modifiers {
    /// `h`
    pub(crate) in_hypervisor: bool,
    /// `I`
    pub(crate) exclude_idle: bool,
    /// `G` without `H`
    pub(crate) exclude_host: bool,
    /// `H` without `G`
    pub(crate) exclude_guest: bool,
    /// `D`
    pub(crate) pinned: bool,
    /// `e`
    pub(crate) exclusive: bool,
    /// The number of `p`s.
    pub(crate) precision: u64,
    /// `P`: sample with the highest precision that the machine has.
    pub(crate) max_precision: bool,
}

/// The attribute's `type`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    Hardware,
    Software,
    Tracepoint,
    Cache,
    Raw,
    /// A number that the kernel gave a PMU when it started.
    Pmu(u32),
}

impl Event {
    /// The events that a name stands for: one, or on a hybrid processor one for each type of core.
    /// The error is a sentence for the user.
    pub(crate) fn expand(name: &str) -> Result<Vec<Self>, String> {
        parse::events(name, Path::new(DEVICES))
    }

    /// The first of [`Self::expand`], for a caller to whom the type of core does not matter.
    pub(crate) fn parse(name: &str) -> Result<Self, String> {
        Self::expand(name).map(|mut events| events.remove(0))
    }

    /// An event in user space and the kernel, with no other settings.
    pub(crate) fn new(name: &str, source: Source, config: u64) -> Self {
        Self {
            name: name.to_owned(),
            source,
            configs: [config, 0, 0, 0],
            in_user: true,
            in_kernel: true,
            modifiers: Modifiers::default(),
            period: None,
            frequency: None,
            cpus: None,
        }
    }

    pub(crate) fn unit(&self) -> Unit {
        if self.is_clock() { Unit::Nanoseconds } else { Unit::Count }
    }

    pub(crate) fn is_clock(&self) -> bool {
        self.is("cpu-clock") || self.is("task-clock")
    }

    /// Whether this is the software or hardware event of that name, however it was spelled.
    pub(crate) fn is(&self, name: &str) -> bool {
        // The upper half of a hardware event's `config` tells the type of core.
        names::generic(name) == Some((self.source, self.configs[0] & u64::from(u32::MAX)))
    }

    /// Whether it takes one of the processor's counters, and so may have to share it.
    pub(crate) fn needs_counter(&self) -> bool {
        !matches!(self.source, Source::Software | Source::Tracepoint)
    }
}

impl Source {
    /// `enum perf_type_id`.
    const FIXED: [Self; 5] =
        [Self::Hardware, Self::Software, Self::Tracepoint, Self::Cache, Self::Raw];

    fn from_number(number: u32) -> Self {
        Self::FIXED.get(number as usize).copied().unwrap_or(Self::Pmu(number))
    }

    pub(crate) fn number(self) -> u32 {
        match self {
            Self::Hardware => 0,
            Self::Software => 1,
            Self::Tracepoint => 2,
            Self::Cache => 3,
            Self::Raw => 4,
            Self::Pmu(number) => number,
        }
    }
}
