//! Cuts each thread's life into stretches, at its switches, wake-ups and samples.

use std::collections::BTreeMap;
use std::mem;
use std::ops::Range;
use std::rc::Rc;

use crate::{TaskId, ThreadState};

/// Time that a thread spent in one state and place.
pub(super) struct Stretch {
    pub(super) task: TaskId,
    pub(super) state: ThreadState,
    pub(super) during: Range<u64>,
    /// Less than `during` for running time that sleeps interrupted.
    pub(super) weight: u64,
    pub(super) place: Place,
}

#[derive(Clone, Default)]
pub(super) enum Place {
    #[default]
    Unknown,
    /// That of the sample at hand.
    Sampled,
    /// That of this sample record, which was taken as the thread left its CPU.
    Left(Rc<[u8]>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// It is older than the recording, and has done nothing in it yet.
    Unseen,
    Running,
    Runnable,
    /// It left its CPU by itself, and no wake-up has been seen.
    Asleep,
    /// What it does on its way out belongs to no thread that the sink knows.
    Ended,
}

struct Thread {
    task: TaskId,
    phase: Phase,
    since: u64,
    place: Place,
    /// Running time that waits for a sample to give it a place, and when it was spent.
    unplaced: u64,
    unplaced_during: Range<u64>,
}

#[derive(Default)]
pub(super) struct Threads {
    by_tid: BTreeMap<i32, Thread>,
    /// Those that have not been sent yet.
    pub(super) stretches: Vec<Stretch>,
    /// Nanoseconds between two records that contradict each other, since others were lost.
    pub(super) unaccounted: u64,
    pub(super) expects_samples: bool,
    pub(super) expects_wake_ups: bool,
}

impl Threads {
    /// A thread that may have been there when the recording began.
    pub(super) fn meet(&mut self, task: TaskId) {
        // The idle task has the id 0, and so has a task outside the recorder's pid namespace.
        if task.tid > 0 {
            let thread = self.by_tid.entry(task.tid);
            thread.or_insert_with(|| Thread::new(task, Phase::Unseen, 0)).task = task;
        }
    }

    pub(super) fn knows(&self, tid: i32) -> bool {
        self.by_tid.contains_key(&tid)
    }

    pub(super) fn start(&mut self, task: TaskId, time: u64) {
        self.settle(task.tid, time);
        if task.tid > 0 {
            self.by_tid.insert(task.tid, Thread::new(task, Phase::Runnable, time));
        }
    }

    pub(super) fn exec(&mut self, task: TaskId, time: u64) {
        self.meet(task);
        if self.by_tid.get(&task.tid).is_some_and(|thread| thread.phase == Phase::Ended) {
            // Another thread of the process made the call, and has taken the first one's id.
            let others = self.by_tid.values().filter(|other| other.task.pid == task.pid);
            for tid in others.map(|other| other.task.tid).collect::<Vec<_>>() {
                self.end(tid, time);
            }
            self.by_tid.insert(task.tid, Thread::new(task, Phase::Running, time));
        }
        self.stop_running(task.tid, time, Phase::Running);
        self.settle(task.tid, time);
    }

    pub(super) fn end(&mut self, tid: i32, time: u64) {
        self.stop_running(tid, time, Phase::Ended);
        self.settle(tid, time);
    }

    /// Gives the place of the switch that follows.
    pub(super) fn leave_from(&mut self, tid: i32, record: &[u8]) {
        if let Some(thread) = self.living(tid) {
            thread.place = Place::Left(record.into());
        }
    }

    pub(super) fn switch_out(&mut self, tid: i32, time: u64, is_preempted: bool) {
        self.stop_running(tid, time, if is_preempted { Phase::Runnable } else { Phase::Asleep });
        if !self.expects_samples {
            self.settle(tid, time);
        }
    }

    pub(super) fn wake(&mut self, tid: i32, time: u64) {
        let Some(thread) = self.living(tid) else { return };
        if matches!(thread.phase, Phase::Asleep | Phase::Unseen) {
            let stretch = thread.take_wait(ThreadState::Blocked, time);
            thread.phase = Phase::Runnable;
            self.stretches.push(stretch);
        }
    }

    pub(super) fn switch_in(&mut self, tid: i32, time: u64) {
        let Some(thread) = self.living(tid) else { return };
        let phase = mem::replace(&mut thread.phase, Phase::Running);
        let state =
            if phase == Phase::Runnable { ThreadState::Runnable } else { ThreadState::OffCpu };
        let stretch = thread.take_wait(state, time);
        thread.place = Place::Unknown;
        if phase == Phase::Running {
            self.unaccounted = self.unaccounted.saturating_add(stretch.weight);
        } else {
            self.stretches.push(stretch);
        }
    }

    /// A sample stands for the running time since the last. Far more than the usual `interval`
    /// was spent where the event does not sample, as in the kernel, and keeps no place.
    pub(super) fn sample(&mut self, tid: i32, time: u64, interval: Option<u64>) {
        let Some(thread) = self.living(tid) else { return };
        if !matches!(thread.phase, Phase::Running | Phase::Unseen) {
            return;
        }
        thread.phase = Phase::Running;
        thread.run_until(time);
        let mut stretch = thread.take_running();
        if let Some(interval) = interval.filter(|&interval| stretch.weight / 2 > interval) {
            let border = stretch.during.end.saturating_sub(interval).max(stretch.during.start);
            let (during, weight) = (stretch.during.start..border, stretch.weight - interval);
            self.stretches.push(Stretch { during, weight, place: Place::Unknown, ..stretch });
            (stretch.during.start, stretch.weight) = (border, interval);
        }
        self.stretches.push(Stretch { place: Place::Sampled, ..stretch });
    }

    /// Makes stretches of everything up to `time`.
    pub(super) fn settle_all(&mut self, time: u64) {
        for tid in self.by_tid.keys().copied().collect::<Vec<_>>() {
            self.settle(tid, time);
        }
    }

    /// How many threads neither switched nor were sampled, so that their state is not known.
    pub(super) fn unseen(&self) -> usize {
        self.by_tid.values().filter(|thread| thread.phase == Phase::Unseen).count()
    }

    fn settle(&mut self, tid: i32, time: u64) {
        let Some(thread) = self.by_tid.get_mut(&tid) else { return };
        let sleep = if self.expects_wake_ups { ThreadState::Blocked } else { ThreadState::OffCpu };
        match thread.phase {
            Phase::Running => thread.run_until(time),
            Phase::Runnable => self.stretches.push(thread.take_wait(ThreadState::Runnable, time)),
            Phase::Asleep => self.stretches.push(thread.take_wait(sleep, time)),
            Phase::Unseen | Phase::Ended => {}
        }
        self.stretches.push(thread.take_running());
    }

    /// A record shows that the thread was on a CPU at `time`.
    fn stop_running(&mut self, tid: i32, time: u64, next: Phase) {
        let Some(thread) = self.living(tid) else { return };
        if matches!(mem::replace(&mut thread.phase, next), Phase::Running | Phase::Unseen) {
            thread.run_until(time);
        } else {
            let missed = thread.advance(time);
            self.unaccounted = self.unaccounted.saturating_add(missed.end - missed.start);
        }
    }

    fn living(&mut self, tid: i32) -> Option<&mut Thread> {
        self.by_tid.get_mut(&tid).filter(|thread| thread.phase != Phase::Ended)
    }
}

impl Thread {
    fn new(task: TaskId, phase: Phase, since: u64) -> Self {
        let place = Place::Unknown;
        Self { task, phase, since, place, unplaced: 0, unplaced_during: since..since }
    }

    /// The time since the last call. Records out of order add none.
    fn advance(&mut self, time: u64) -> Range<u64> {
        let start = self.since;
        self.since = time.max(start);
        start..self.since
    }

    fn run_until(&mut self, time: u64) {
        let ran = self.advance(time);
        if self.unplaced == 0 {
            self.unplaced_during.start = ran.start;
        }
        self.unplaced_during.end = ran.end;
        self.unplaced += ran.end - ran.start;
    }

    fn take_running(&mut self) -> Stretch {
        Stretch {
            task: self.task,
            state: ThreadState::Running,
            during: self.unplaced_during.clone(),
            weight: mem::take(&mut self.unplaced),
            place: Place::Unknown,
        }
    }

    fn take_wait(&mut self, state: ThreadState, time: u64) -> Stretch {
        let during = self.advance(time);
        let weight = during.end - during.start;
        Stretch { task: self.task, state, during, weight, place: self.place.clone() }
    }
}
