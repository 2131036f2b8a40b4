//! What the kernel dropped, counted once.
//!
//! A `LOST` record tells of a full buffer, under whichever event wrote to it next. Since Linux 6.0
//! perf also asks each event for its own losses at the end. Those are the same losses, better
//! attributed, so they replace the first kind.

use std::collections::BTreeMap;

use super::events::Events;
use super::record::Record;
use super::sample;

/// Counts by event.
#[derive(Default)]
pub(super) struct Losses {
    in_buffers: BTreeMap<usize, u64>,
    at_the_end: BTreeMap<usize, u64>,
    in_hardware: BTreeMap<usize, u64>,
}

impl Losses {
    /// Takes a `LOST` record.
    pub(super) fn add_records(&mut self, id: u64, count: u64, events: &Events) {
        let is_real = |&index: &usize| !events.all[index].is_dummy();
        let event = events.with_id(id).filter(is_real).or((0..events.all.len()).find(is_real));
        add(&mut self.in_buffers, event.unwrap_or(0), count);
    }

    /// Takes a `LOST_SAMPLES` record. `None` if the file has no events.
    pub(super) fn add_samples(
        &mut self,
        record: &Record<'_>,
        count: u64,
        events: &Events,
    ) -> Option<()> {
        let id = events.sample_id(record);
        let event = id.event.unwrap_or(0);
        let is_summary =
            id.time.unwrap_or(0) == 0 && sample::counts_its_losses(&events.all.get(event)?.attr);
        add(if is_summary { &mut self.at_the_end } else { &mut self.in_hardware }, event, count);
        Some(())
    }

    /// Events and what they lost. An event can occur twice.
    pub(super) fn by_event(&self) -> impl Iterator<Item = (usize, u64)> {
        let buffers = if self.at_the_end.is_empty() { &self.in_buffers } else { &self.at_the_end };
        let all = buffers.iter().chain(&self.in_hardware);
        all.map(|(&event, &count)| (event, count)).filter(|&(_, count)| count > 0)
    }
}

fn add(counts: &mut BTreeMap<usize, u64>, event: usize, count: u64) {
    let sum = counts.entry(event).or_default();
    *sum = sum.saturating_add(count);
}
