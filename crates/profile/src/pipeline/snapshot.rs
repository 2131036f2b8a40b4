//! Takes a profile of everything so far, at the end or while events still come.

use std::ops::ControlFlow;
use std::sync::Arc;

use proftally_capture::{Metric, Outcome};

use super::{Pipeline, origin};
use crate::{Error, Findings, Profile, Thread};

/// Sees a snapshot, and says whether reading or recording goes on.
pub type Observer<'a> = &'a mut dyn FnMut(Profile, Findings) -> ControlFlow<()>;

/// The snapshots that were asked for.
pub(super) struct Watch<'a> {
    observer: Observer<'a>,
    period: u64,
    /// It is `None` once no more events are wanted.
    next_time: Option<u64>,
    /// No snapshot is asked for after this time.
    last_time: u64,
}

impl Watch<'_> {
    pub(super) fn next_time(&self) -> Option<u64> {
        self.next_time.filter(|&time| time <= self.last_time)
    }

    pub(super) fn is_done(&self) -> bool {
        self.next_time.is_none()
    }
}

impl<'a> Pipeline<'a> {
    /// The profile of all events so far. `outcome` tells how far the source has come.
    ///
    /// It names only the places that are new, and copies only the lists of threads and images.
    /// The profile shares the pipeline's other tables, which are copied if it is still held when
    /// they next change.
    pub fn snapshot(&mut self, outcome: &Outcome) -> Result<(Profile, Findings), Error> {
        self.clear_backlog();
        let mut profile = Profile::default();
        self.machine.catch_up();
        self.locator.locations.fill(&self.machine, self.namer, &mut profile);
        profile.stacks = self.locator.stacks.stacks();
        profile.label_sets = Arc::clone(&self.labels.sets);
        profile.wait_facts = Arc::clone(&self.labels.wait_facts);
        profile.is_partial = outcome.is_partial || outcome.damage.is_some() || outcome.was_stopped;
        profile.blocked_elsewhere = outcome.blocked_elsewhere;
        profile.command = outcome.command;
        profile.host = self.settings.host.as_deref().map(Arc::from);
        profile.periods_of.extend(outcome.periods_of.iter().cloned());
        let offset = self.settings.offset;
        profile.wall_start = outcome.wall_start.map(|start| start.saturating_sub(offset));
        profile.spans = vec![outcome.elapsed.map(|elapsed| offset..offset.saturating_add(elapsed))];

        let total = self.tally.total();
        let recording = origin::of_recording(outcome, &total);
        let threads = self.tracker.threads().map(|thread| thread_of(thread, &recording));
        profile.threads = Arc::new(threads.collect());
        self.tally.fill(&mut profile)?;
        if let Some(detector) = &self.detector {
            let position = |id| self.tally.series_position(id);
            profile.standouts =
                detector.clone().standouts(outcome.elapsed, &self.locator, position);
        }

        let mut cut_stacks = self.unwinder.cut_stacks;
        cut_stacks.when_recorded =
            total.metric(Metric::CutStacks).saturating_sub(self.unwinder.cut_hits);
        cut_stacks.measures = total.count;
        let findings = Findings { cut_stacks, symbols: self.namer.take_warnings() };
        Ok((profile, findings))
    }

    /// Shows `observer` a snapshot after each `period` of the source's time, in nanoseconds.
    pub fn watch(&mut self, period: u64, observer: Observer<'a>) {
        self.watch_until(u64::MAX, period, observer);
    }

    /// The same, but after `last_time` the source goes on without snapshots.
    pub fn watch_until(&mut self, last_time: u64, period: u64, observer: Observer<'a>) {
        let period = period.max(1);
        self.watch = Some(Watch { observer, period, next_time: Some(period), last_time });
    }

    pub(super) fn show_snapshot(&mut self, time: u64) {
        let Some(mut watch) = self.watch.take() else { return };
        if watch.next_time.is_some_and(|due| due <= time) {
            let mut so_far = Outcome::default();
            so_far.elapsed = Some(time);
            // A sum that has overflowed stays so, and the last snapshot reports it.
            let goes_on = self
                .snapshot(&so_far)
                .is_ok_and(|(profile, findings)| (watch.observer)(profile, findings).is_continue());
            let next_time = (time - time % watch.period).saturating_add(watch.period);
            watch.next_time = goes_on.then_some(next_time);
        }
        self.watch = Some(watch);
    }
}

fn thread_of(tracked: proftally_track::Thread, recording: &Arc<str>) -> Thread {
    let proftally_track::Thread { pid, tid, generation, name, process, mut origin, others } =
        tracked;
    if origin.is_none() && (pid.is_some() || tid.is_some()) {
        origin = Some(origin::of_process(recording, generation));
    }
    Thread { pid, tid, name, process, origin, input: 0, others }
}
