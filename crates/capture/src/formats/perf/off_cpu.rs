//! `perf record --off-cpu`, whose samples say how long a thread did not run.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::sample::Sample;
use crate::fields::Endian;
use crate::{Sink, Task, TaskId};

pub(super) const EVENT_NAME: &str = "offcpu-time";

/// The threads of a recording that has the event.
#[derive(Default)]
pub(super) struct OffCpu {
    /// The process of each thread.
    processes: HashMap<i32, i32>,
    /// perf writes its totals after all other records, so until then no thread is said to end.
    ended: BTreeMap<i32, TaskId>,
}

impl OffCpu {
    /// Since Linux 6.16 a BPF program writes the samples. Their own fields then describe that
    /// program, and the raw data has the thread, the time that it was away and its call chain.
    pub(super) fn unpack<'a>(&self, sample: &Sample<'a>, endian: Endian) -> Option<Sample<'a>> {
        let mut fields = endian.fields(sample.raw);
        let (mut pid, mut tid) = (fields.i32()?, fields.i32()?);
        // Some versions write the two in the other order, for waits above their threshold only.
        if self.processes.get(&pid) == Some(&tid) {
            (pid, tid) = (tid, pid);
        }
        let (period, depth) = (fields.u64()?, fields.u64()?);
        let callchain = fields.array(depth, 8)?;
        Some(Sample {
            // The first word is the marker of user addresses.
            ip: endian.words(callchain).nth(1),
            task: Some(TaskId { pid, tid }),
            period: Some(period),
            callchain,
            ..Sample::default()
        })
    }

    /// Passes on a step in a thread's life, or keeps its end for later.
    pub(super) fn task(&mut self, step: &Task<'_>, sink: &mut dyn Sink) {
        match *step {
            Task::End(task) => {
                self.ended.insert(task.tid, task);
                return;
            }
            Task::Start { task, .. } | Task::Name(task, _) | Task::Exec(task, _) => {
                self.processes.insert(task.tid, task.pid);
                if let Some(earlier) = self.ended.remove(&task.tid) {
                    sink.task(&Task::End(earlier));
                }
            }
        }
        sink.task(step);
    }

    pub(super) fn finish(self, sink: &mut dyn Sink) {
        for task in self.ended.into_values() {
            sink.task(&Task::End(task));
        }
    }
}
