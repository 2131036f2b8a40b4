//! Which events are counted, and by what means.

use proftally_capture::{Kind, Series, SeriesId};

use crate::event::{Event, Source, TIMES};
use crate::outside::times;
use crate::perf::access::{Access, LIFT_KERNEL, happens_in_kernel, is_unsupported};
use crate::perf::descriptor::{Descriptor, attributes};
use crate::{Error, Run};

/// Those that the machine lacks are left out.
const DEFAULT_EVENTS: [&str; 8] = [
    "task-clock",
    "context-switches",
    "cpu-migrations",
    "page-faults",
    "cycles",
    "instructions",
    "branches",
    "branch-misses",
];

/// `CPU_CYCLES`, `INST_RETIRED`, `BR_RETIRED`, `BR_MIS_PRED`, `L1D_CACHE` and `L1D_CACHE_REFILL`.
const ARM_EVENTS: [(&str, u64); 6] = [
    ("cycles", 0x11),
    ("instructions", 0x08),
    ("branches", 0x21),
    ("branch-misses", 0x10),
    ("cache-references", 0x04),
    ("cache-misses", 0x03),
];

#[derive(Default)]
pub(super) struct Plan {
    /// By [`SeriesId`].
    pub(super) series: Vec<Series>,
    /// The events that have a perf counter.
    pub(super) events: Vec<PlannedEvent>,
    /// Limited to user space, perf's counters of context switches and migrations read 0. These
    /// series are counted by other means.
    pub(super) switch_series: Vec<SeriesId>,
    pub(super) migration_series: Vec<SeriesId>,
}

pub(super) struct PlannedEvent {
    pub(super) series: SeriesId,
    pub(super) event: Event,
    /// On a hybrid processor, one name stands for an event on each type of core. They share this.
    pub(super) group: usize,
}

impl Plan {
    pub(super) fn new(
        run: &Run,
        access: Access,
        warnings: &mut Vec<String>,
    ) -> Result<Self, Error> {
        let by_default = run.events.is_empty();
        let names =
            if by_default { DEFAULT_EVENTS.into() } else { Vec::from_iter(run.distinct_events()) };
        let mut plan = Self::default();
        let mut is_restricted = false;
        for (group, name) in names.into_iter().enumerate() {
            if TIMES.contains(&name) {
                plan.series.push(times::series(name));
                continue;
            }
            for asked in Event::expand(name).map_err(Error::Unavailable)? {
                let (mut event, has_counter) = permitted(asked.clone(), access)?;
                let mut series = Series::new(&event.name, Kind::Counters, event.unit());
                if has_counter && !is_supported(&event) {
                    match arm_equivalent(&event).filter(is_supported) {
                        Some(equivalent) => event = equivalent,
                        None => series.unsupported = true,
                    }
                }
                // `task-clock` and `task-clock:u` are one series, and so are others for an
                // ordinary user.
                let is_repeated = plan.series.iter().any(|known| known.name == series.name);
                if is_repeated || (series.unsupported && by_default) {
                    continue;
                }
                let id = SeriesId(plan.series.len() as u32);
                if !has_counter && event.is("context-switches") {
                    plan.switch_series.push(id);
                } else if !has_counter {
                    plan.migration_series.push(id);
                } else if !series.unsupported {
                    is_restricted |= asked.in_kernel && !event.in_kernel && !event.is_clock();
                    plan.events.push(PlannedEvent { series: id, event, group });
                }
                plan.series.push(series);
            }
        }
        if is_restricted {
            warnings.push(format!(
                "events marked :u leave out what happens in the kernel; {LIFT_KERNEL} too"
            ));
        }
        Ok(plan)
    }

    /// Whether context switches or migrations have to be counted without a perf counter.
    pub(super) fn needs_scheduler(&self) -> bool {
        !self.switch_series.is_empty() || !self.migration_series.is_empty()
    }

    pub(super) fn counts_migrations(&self) -> bool {
        !self.migration_series.is_empty()
            || self.events.iter().any(|planned| planned.event.is("cpu-migrations"))
    }
}

fn is_supported(event: &Event) -> bool {
    !Descriptor::open(attributes(event), 0, None).is_err_and(|cause| is_unsupported(&cause))
}

/// Before Linux 6.6 a generic event cannot name one of an Arm processor's PMUs, but the
/// architecture's own number for the event can.
fn arm_equivalent(event: &Event) -> Option<Event> {
    let pmu = (event.configs[0] >> 32) as u32;
    let &(_, number) = ARM_EVENTS.iter().find(|(name, _)| event.is(name))?;
    let equivalent =
        Event { source: Source::Pmu(pmu), configs: [number, 0, 0, 0], ..event.clone() };
    (cfg!(target_arch = "aarch64") && pmu != 0).then_some(equivalent)
}

/// The event as this user may count it, and whether a perf counter can do that.
fn permitted(mut event: Event, access: Access) -> Result<(Event, bool), Error> {
    let sees_kernel = access.kernel && event.in_kernel;
    let has_counter = event.source != Source::Software || !happens_in_kernel(&event) || sees_kernel;
    if has_counter && !event.is_clock() {
        return Ok((access.restrict(event)?, true));
    }
    // Clocks and the scheduler's counts cover the kernel whatever they are told, so they need no label.
    (event.in_user, event.in_kernel) = (true, access.kernel);
    event.name.truncate(event.name.find(':').unwrap_or(usize::MAX));
    Ok((event, has_counter))
}
