//! The perf counters of one thread. Readings are listed in the order of [`Plan::events`].

use std::io;

use perf_event_open_sys::bindings::perf_event_attr;
use proftally_capture::{Counter, Owner, Sink};

use super::plan::Plan;
use crate::perf::descriptor::{Descriptor, Reading, attributes};

/// When counters begin to count.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Begin {
    Now,
    AtExec,
    WhenEnabled,
}

impl Begin {
    pub(super) fn apply(self, attr: &mut perf_event_attr) {
        attr.set_disabled((self != Self::Now).into());
        attr.set_enable_on_exec((self == Self::AtExec).into());
    }
}

/// A counter for each event, which follows the thread to every CPU.
pub(super) struct Counters(Vec<Descriptor>);

impl Counters {
    pub(super) fn open(plan: &Plan, tid: i32, begin: Begin) -> io::Result<Self> {
        let mut descriptors = Vec::new();
        for planned in &plan.events {
            let mut attr = attributes(&planned.event);
            begin.apply(&mut attr);
            descriptors.push(Descriptor::open(attr, tid, None)?);
        }
        Ok(Self(descriptors))
    }

    /// The totals so far. They can still be read when the thread has ended.
    pub(super) fn read(&self) -> io::Result<Vec<Reading>> {
        self.0.iter().map(|descriptor| Ok(descriptor.read()?.0)).collect()
    }

    pub(super) fn set_enabled(&self, is_enabled: bool) -> io::Result<()> {
        self.0.iter().try_for_each(|descriptor| descriptor.set_enabled(is_enabled))
    }
}

/// What `totals` have gained over `reported`, which is brought up to date.
pub(super) fn take_new(totals: &[Reading], reported: &mut Vec<Reading>) -> Vec<Reading> {
    reported.resize(totals.len(), Reading::default());
    let mut gains = Vec::new();
    for (total, reported) in totals.iter().zip(reported) {
        let gain = total.without(*reported);
        reported.add(gain);
        gains.push(gain);
    }
    gains
}

/// Makes `enabled` exceed `running` only where an event had to share a hardware counter.
pub(super) fn correct_times(plan: &Plan, readings: &mut [Reading]) {
    let mut rest = readings;
    for group in plan.events.chunk_by(|a, b| a.group == b.group) {
        let Some(readings) = rest.split_off_mut(..group.len()) else { return };
        if !group[0].event.needs_counter() {
            for reading in readings {
                reading.enabled = reading.running;
            }
        } else if group.len() > 1 {
            share_among_core_types(readings);
        }
    }
}

/// An event of one type of core is enabled all the time, but runs only while the thread is on such
/// a core. Only the time in which it ran on no core at all was lost to multiplexing.
fn share_among_core_types(readings: &mut [Reading]) {
    let enabled = readings.iter().map(|reading| reading.enabled).min().unwrap_or(0);
    let running: u64 = readings.iter().map(|reading| reading.running).sum();
    if running == 0 {
        return;
    }
    // The counters are started and read one after another, so their times differ a little.
    let is_multiplexed = running < enabled - enabled / 100;
    for reading in readings {
        reading.enabled = reading.running;
        if is_multiplexed {
            reading.enabled = scale(reading.running, enabled, running);
        }
    }
}

/// `value * numerator / denominator`, or 0 without a denominator.
pub(super) fn scale(value: u64, numerator: u64, denominator: u64) -> u64 {
    let scaled = (u128::from(value) * u128::from(numerator)).checked_div(denominator.into());
    scaled.unwrap_or(0).try_into().unwrap_or(u64::MAX)
}

/// Sends the readings, unless the owner never ran. Returns whether it did.
pub(super) fn send(plan: &Plan, owner: Owner, readings: &[Reading], sink: &mut dyn Sink) -> bool {
    if readings.iter().all(|reading| reading.enabled == 0 && reading.value == 0) {
        return false;
    }
    for (planned, reading) in plan.events.iter().zip(readings) {
        let mut counter = Counter::new(planned.series, owner, reading.value);
        (counter.enabled, counter.running) = (Some(reading.enabled), Some(reading.running));
        sink.counter(&counter);
    }
    true
}

/// What the scheduler did with a thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Scheduling {
    pub(super) switches: u64,
    pub(super) migrations: u64,
}

impl Scheduling {
    pub(super) fn without(self, part: Self) -> Self {
        Self {
            switches: self.switches.saturating_sub(part.switches),
            migrations: self.migrations.saturating_sub(part.migrations),
        }
    }

    pub(super) fn add(&mut self, more: Self) {
        self.switches += more.switches;
        self.migrations += more.migrations;
    }

    pub(super) fn send(self, plan: &Plan, owner: Owner, sink: &mut dyn Sink) {
        for &series in &plan.switch_series {
            sink.counter(&Counter::new(series, owner, self.switches));
        }
        for &series in &plan.migration_series {
            sink.counter(&Counter::new(series, owner, self.migrations));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn enabled_times(enabled: u64, running: [u64; 2]) -> [u64; 2] {
        let mut readings = running.map(|running| Reading { value: 1, enabled, running });
        share_among_core_types(&mut readings);
        readings.map(|reading| reading.enabled)
    }

    #[test]
    fn time_on_another_type_of_core_is_not_scaled_up() {
        assert_eq!(enabled_times(1000, [750, 249]), [750, 249]);
        assert_eq!(enabled_times(1000, [1000, 0]), [1000, 0]);
    }

    #[test]
    fn time_on_no_type_of_core_is_scaled_up() {
        assert_eq!(enabled_times(1000, [400, 100]), [800, 200]);
        assert_eq!(enabled_times(1000, [0, 0]), [1000, 1000]);
    }
}
