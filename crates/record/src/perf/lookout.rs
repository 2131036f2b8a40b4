//! Looks at the threads that the switch records show to have fallen asleep or woken.

use std::collections::BTreeSet;

use foldhash::HashMap;
use proftally_capture::TaskId;

use super::record::{Body, Record};
use crate::outside::look::{Look, Looker, SecondLook, Seen};
use crate::outside::threads_of;
use crate::outside::ticks::Ticks;
use crate::target::now;

/// After records were lost, every thread is looked at, but no more often than this.
const SURVEY_INTERVAL_NS: u64 = 200_000_000;

pub(super) struct Lookout {
    looker: Looker,
    pub(super) ticks: Ticks,
    living: BTreeSet<TaskId>,
    /// The last switch of each thread since the last tick: its time, and whether it was to sleep.
    stirred: HashMap<TaskId, (u64, bool)>,
    second_looks: HashMap<TaskId, SecondLook>,
    has_anyone_slept: bool,
    is_survey_due: bool,
    surveyed_at: Option<u64>,
}

impl Lookout {
    pub(super) fn new(looker: Looker, ticks: Ticks, threads: &[TaskId]) -> Self {
        Self {
            looker,
            ticks,
            living: threads.iter().copied().collect(),
            stirred: HashMap::default(),
            second_looks: HashMap::default(),
            has_anyone_slept: false,
            is_survey_due: true,
            surveyed_at: None,
        }
    }

    /// Takes every record, in the order of its own ring only.
    pub(super) fn follow(&mut self, record: &Record) {
        let task = record.task;
        match record.body {
            Body::Switch { out, is_preempted } => {
                let switch = (record.time, out && !is_preempted);
                self.has_anyone_slept |= switch.1;
                let last = self.stirred.entry(task).or_insert(switch);
                *last = switch.max(*last);
            }
            Body::Name { exec: true, .. } => self.looker.forget_process(task.pid),
            Body::End => _ = self.stirred.remove(&task),
            Body::Lost(_) => self.is_survey_due = true,
            _ => {}
        }
    }

    /// Takes the records again once they are in time order, to know which threads live.
    pub(super) fn follow_lives(&mut self, records: &[Record]) {
        for &Record { task, ref body, .. } in records {
            match body {
                Body::Start { .. } => _ = self.living.insert(task),
                Body::Name { exec: true, .. } => {
                    let threads = self.living.range(threads_of(task.pid)).copied();
                    for other in threads.filter(|&other| other != task).collect::<Vec<_>>() {
                        self.forget(other);
                    }
                    self.living.insert(task);
                }
                Body::End => self.forget(task),
                Body::Look(look) => match look.seen {
                    Seen::Gone => self.forget(task),
                    // The record of its start may have been lost.
                    Seen::Blocked(_) => _ = self.living.insert(task),
                    Seen::Awake => {}
                },
                _ => {}
            }
        }
    }

    /// Outside the time window nothing is looked at.
    pub(super) fn skip(&mut self) {
        self.stirred.clear();
    }

    /// Adds a record for each look.
    pub(super) fn tick(&mut self, records: &mut Vec<Record>) {
        self.ticks.begin();
        let time = now();
        if self.is_survey_due && self.surveyed_at.is_none_or(|at| time > at + SURVEY_INTERVAL_NS) {
            (self.is_survey_due, self.surveyed_at) = (false, Some(time));
            self.stirred.extend(self.living.iter().map(|&task| (task, (time, true))));
        }
        let mut looks: Vec<(TaskId, Look)> = Vec::new();
        // Taking the map lets it shrink after a survey.
        for (task, (_, is_asleep)) in std::mem::take(&mut self.stirred) {
            let look = if is_asleep { self.looker.look(task) } else { self.looker.glance(task) };
            self.second_looks.remove(&task);
            self.second_looks.extend(SecondLook::after(&look).map(|next| (task, next)));
            looks.push((task, look));
        }
        let due: Vec<_> = self.second_looks.extract_if(|_, next| next.due <= time).collect();
        for (task, second_look) in due {
            let look = self.looker.look(task);
            self.second_looks.extend(second_look.again(&look).map(|next| (task, next)));
            looks.push((task, look));
        }
        for (task, look) in looks {
            records.push(Record {
                time: look.time,
                task,
                ring: 0,
                body: Body::Look(Box::new(look)),
            });
        }
        self.ticks.end(std::mem::take(&mut self.has_anyone_slept));
    }

    fn forget(&mut self, task: TaskId) {
        self.living.remove(&task);
        self.second_looks.remove(&task);
        self.looker.files.forget(task);
        if task.tid == task.pid {
            self.looker.forget_process(task.pid);
        }
    }
}
