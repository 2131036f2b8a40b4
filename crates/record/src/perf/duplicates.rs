//! Drops the samples that a thread takes twice.
//!
//! A thread that starts while we attach is given events of its own, and may have inherited its
//! parent's too, on some CPUs or on all. Of its events of one kind on one CPU, the first that is
//! heard from counts.

use foldhash::HashMap;

use super::record::{Body, Record};

#[derive(Default)]
pub(super) struct Duplicates {
    /// By thread id.
    chosen: HashMap<i32, Vec<Choice>>,
}

struct Choice {
    ring: usize,
    event: usize,
    id: u64,
}

impl Duplicates {
    /// Call it for every record, in time order.
    pub(super) fn is_duplicate(&mut self, record: &Record) -> bool {
        match &record.body {
            Body::Sample(sample) => {
                let choices = self.chosen.entry(record.task.tid).or_default();
                let is_same = |it: &&Choice| it.ring == record.ring && it.event == sample.event;
                if let Some(choice) = choices.iter().find(is_same) {
                    return choice.id != sample.id;
                }
                choices.push(Choice { ring: record.ring, event: sample.event, id: sample.id });
            }
            // The id passes to another thread, which has other events.
            Body::Start { .. } | Body::End | Body::Name { exec: true, .. } => {
                self.chosen.remove(&record.task.tid);
            }
            // It may have been one of those.
            Body::Lost(_) => self.chosen.clear(),
            _ => {}
        }
        false
    }
}
