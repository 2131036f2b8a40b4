//! Splits threads' time by the kernel's switch records, which give every stretch exactly.
//!
//! The records say neither when a thread was woken nor where it slept. Looks supply both: the
//! scheduler's total of runnable time, and the sites of a sample of the sleeps.

mod running;
mod sleeps;
mod timeline;
mod waking;

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::ops::ControlFlow;

use proftally_capture::{Chain, Sink, TaskId};

use super::look::{Look, Seen, Sight};
use super::{Observer, Output, threads_of};
use timeline::Timeline;

/// A sample of a running thread.
pub(crate) trait Sampled {
    fn chain(&self) -> Chain<'_>;
}

/// What the recording can tell.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Means {
    /// The running time that one sample stands for, if samples are taken.
    pub(crate) period: Option<u64>,
    /// Samples are taken in the kernel too.
    pub(crate) sees_kernel: bool,
    pub(crate) has_schedstat: bool,
    pub(crate) whole_sleeps: bool,
}

/// What happened to a thread.
pub(crate) enum Event {
    /// It was made, and waits for its first turn.
    Start,
    Exec,
    End,
    SwitchIn,
    SwitchOut {
        is_preempted: bool,
    },
    Sample(Box<dyn Sampled>),
    /// We have stopped it, maybe for a sample, and it is still off its CPU.
    Stop(Option<Box<dyn Sampled>>),
    Look(Look),
}

/// The timelines of all living threads. Times are in nanoseconds since the recording's start.
pub(crate) struct Ledger<'a> {
    observer: &'a mut dyn Observer,
    means: Means,
    threads: BTreeMap<TaskId, Timeline>,
    /// The threads that have more to send than an unfinished sleep.
    stirred: BTreeSet<TaskId>,
    is_recording: bool,
    /// A thread's start may be among the records that were lost.
    pub(crate) has_losses: bool,
}

impl<'a> Ledger<'a> {
    pub(crate) fn new(observer: &'a mut dyn Observer, means: Means, threads: &[TaskId]) -> Self {
        let threads = threads.iter().map(|&task| (task, Timeline::met(task, means, 0))).collect();
        let stirred = BTreeSet::new();
        Self { observer, means, threads, stirred, is_recording: false, has_losses: false }
    }

    /// Until now, only the threads' starts and ends were followed.
    pub(crate) fn open_window(&mut self) {
        self.is_recording = true;
        for (&task, timeline) in &mut self.threads {
            *timeline = Timeline::met(task, self.means, 0);
        }
    }

    pub(crate) fn close_window(&mut self, time: u64, sink: &mut dyn Sink) {
        self.send_everything(time, sink);
        if mem::take(&mut self.is_recording) {
            self.observer.window_closed();
        }
    }

    /// Call it before the sink hears of an `exec` or an end. Returns whether a thread was found
    /// to have ended, of which the sink has no record.
    pub(crate) fn follow(
        &mut self,
        task: TaskId,
        time: u64,
        event: Event,
        sink: &mut dyn Sink,
    ) -> bool {
        match event {
            Event::Start => {
                self.end(task, time, sink);
                self.threads.insert(task, Timeline::started(task, self.means, time));
            }
            Event::Exec => {
                // The other threads end, and the caller takes the first one's id.
                let process = threads_of(task.pid);
                let threads: Vec<TaskId> = self.threads.range(process).map(|(&id, _)| id).collect();
                let mut timeline = Timeline::met(task, self.means, time);
                if let Some(before) = self.threads.get(&task) {
                    timeline.continue_totals_of(before);
                }
                for thread in threads {
                    self.end(thread, time, sink);
                }
                self.threads.insert(task, timeline);
            }
            Event::End => _ = self.end(task, time, sink),
            Event::Look(Look { seen: Seen::Gone, .. }) => return self.end(task, time, sink),
            _ if self.is_recording => self.advance(task, time, event, sink),
            _ => {}
        }
        false
    }

    /// Sends the time that is settled by now.
    pub(crate) fn tick(&mut self, time: u64, sink: &mut dyn Sink) -> ControlFlow<()> {
        if !self.is_recording {
            return ControlFlow::Continue(());
        }
        let out = &mut Output { observer: self.observer, sink };
        self.stirred.retain(|task| {
            self.threads.get_mut(task).is_some_and(|timeline| timeline.send_settled(time, out))
        });
        self.observer.tick(time, sink)
    }

    /// Sends all time up to now, with that of the sleeps that go on.
    pub(crate) fn send_everything(&mut self, time: u64, sink: &mut dyn Sink) {
        if self.is_recording {
            let out = &mut Output { observer: self.observer, sink };
            for timeline in self.threads.values_mut() {
                timeline.send_everything(time, out);
            }
        }
    }

    fn advance(&mut self, task: TaskId, time: u64, event: Event, sink: &mut dyn Sink) {
        if self.has_losses && !matches!(event, Event::Look(_)) {
            self.threads.entry(task).or_insert_with(|| Timeline::met(task, self.means, time));
        }
        let Some(timeline) = self.threads.get_mut(&task) else { return };
        self.stirred.insert(task);
        if let Event::Look(Look { seen: Seen::Blocked(site), .. }) = &event
            && site.sight == Sight::Whole
            && !timeline.has_site()
        {
            self.observer.blocked(task, site, time, sink);
        }
        let out = &mut Output { observer: self.observer, sink };
        match event {
            Event::SwitchIn => timeline.switch_in(time, out),
            Event::SwitchOut { is_preempted } => timeline.switch_out(time, is_preempted, out),
            Event::Sample(sample) => timeline.sample(time, sample, out),
            Event::Stop(sample) => timeline.stop(time, sample, out),
            Event::Look(look) => timeline.look(time, look, out),
            Event::Start | Event::Exec | Event::End => {}
        }
    }

    /// Returns whether the thread was known.
    fn end(&mut self, task: TaskId, time: u64, sink: &mut dyn Sink) -> bool {
        let Some(mut timeline) = self.threads.remove(&task) else { return false };
        if self.is_recording {
            timeline.send_everything(time, &mut Output { observer: self.observer, sink });
            self.observer.gone(task, sink);
        }
        true
    }
}
