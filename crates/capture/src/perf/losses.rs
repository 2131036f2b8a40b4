//! What the kernel dropped, counted once.
//!
//! A `LOST` record tells of a full buffer, under whichever event wrote to it next. Since Linux 6.0
//! perf also asks each event for its own losses at the end. Those are the same losses, better
//! attributed, so they replace the first kind.

use std::collections::BTreeMap;

use super::events::Events;
use super::record::{self, Record};
use super::sample;

/// Samples that the user's own filter dropped.
const MISC_LOST_SAMPLES_BPF: u16 = 1 << 15;

/// Counts by event.
#[derive(Default)]
pub(super) struct Losses {
    in_buffers: BTreeMap<usize, u64>,
    at_the_end: BTreeMap<usize, u64>,
    in_hardware: BTreeMap<usize, u64>,
}

impl Losses {
    /// Takes a `LOST` or `LOST_SAMPLES` record. `None` if it is malformed.
    pub(super) fn add(&mut self, record: &Record<'_>, events: &Events) -> Option<()> {
        let mut body = record.body();
        let (counts, event) = if record.kind == record::LOST {
            let named = events.with_id(body.u64()?);
            let is_real = |&index: &usize| !events.all[index].is_dummy();
            (&mut self.in_buffers, named.filter(is_real).or((0..events.all.len()).find(is_real)))
        } else if record.misc & MISC_LOST_SAMPLES_BPF != 0 {
            return Some(());
        } else {
            let id = events.sample_id(record);
            let event = id.event.unwrap_or(0);
            let is_summary = id.time.unwrap_or(0) == 0
                && sample::counts_its_losses(&events.all.get(event)?.attr);
            (if is_summary { &mut self.at_the_end } else { &mut self.in_hardware }, Some(event))
        };
        let count = counts.entry(event.unwrap_or(0)).or_default();
        *count = count.saturating_add(body.u64()?);
        Some(())
    }

    /// Events and what they lost. An event can occur twice.
    pub(super) fn by_event(&self) -> impl Iterator<Item = (usize, u64)> {
        let buffers = if self.at_the_end.is_empty() { &self.in_buffers } else { &self.at_the_end };
        let all = buffers.iter().chain(&self.in_hardware);
        all.map(|(&event, &count)| (event, count)).filter(|&(_, count)| count > 0)
    }
}
