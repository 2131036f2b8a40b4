//! Estimates how long threads are blocked outside the waits that the library sees.

use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;
use proftally_capture::{BlockedElsewhere, TaskId};
use proftally_preload::layout::{self, Id, locks};

use crate::futex::owner;
use crate::outside::procfs::{self, Activity, ThreadFiles};
use crate::preloaded::looks::Looker;
use crate::preloaded::programs::Program;
use crate::target::processes;
use crate::{Progress, Recording};

pub(super) struct Elsewhere {
    pub(super) files: ThreadFiles,
    pub(super) progress: Progress,
}

impl Looker for Elsewhere {
    fn pause_per_cost(&self) -> u64 {
        100
    }

    fn look(&mut self, program: &Program<'_>, since: u64) -> bool {
        let threads = processes::threads(program.outer_pid());
        let waits = waits_by_tid(program);
        let mut blocked = BlockedElsewhere::default();
        for &thread in &threads {
            let wait = own_tid(program, thread).and_then(|tid| waits.get(&tid));
            let is_in_a_seen_wait = || wait.is_some_and(|wait| wait.start.load(Relaxed) != 0);
            if is_in_a_seen_wait() {
                continue;
            }
            let sum = match self.files.activity(thread) {
                Activity::Blocked(call) if call.number == Some(libc::SYS_futex as u32) => {
                    &mut blocked.on_futexes
                }
                Activity::Blocked(_) => &mut blocked.in_other_calls,
                Activity::Hidden if matches!(procfs::state(thread), Some(b'S' | b'D')) => {
                    &mut blocked.unidentified
                }
                _ => continue,
            };
            // A wait may have begun meanwhile.
            if !is_in_a_seen_wait() {
                *sum += since;
            }
        }
        self.progress.add_blocked_elsewhere(blocked);
        !threads.is_empty()
    }

    fn finish(&self, recording: &mut Recording) {
        recording.outcome.blocked_elsewhere = self.progress.blocked_elsewhere();
    }
}

fn waits_by_tid<'a>(program: &Program<'a>) -> HashMap<u64, &'a locks::Wait> {
    let mut waits = HashMap::default();
    for activity in program.entries::<locks::Activity>() {
        let thread = program.log.get::<layout::Thread>(Id(activity.thread.load(Relaxed)));
        if let Some(thread) = thread.filter(|thread| thread.has_ended.load(Relaxed) == 0) {
            waits.insert(thread.tid, &activity.wait);
        }
    }
    waits
}

/// The id that the thread knows itself by, which is another in a pid namespace.
fn own_tid(program: &Program<'_>, thread: TaskId) -> Option<u64> {
    match program.process.pid == thread.pid {
        true => Some(thread.tid as u64),
        false => Some(*owner::ids(thread)?.last()? as u64),
    }
}
