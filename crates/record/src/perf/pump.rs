//! The thread that empties a session's rings, and turns them into one stream in time order.

use std::mem::{self, MaybeUninit};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::Duration;
use std::{panic, thread};

use proftally_capture::{Outcome, Sink};
use rustix::event::{PollFd, PollFlags, Timespec, epoll};

use super::descriptor::Descriptor;
use super::escapes::Escapes;
use super::last_losses;
use super::lookout::Lookout;
use super::record::{Body, Record};
use super::session::Session;
use super::stops::Stops;
use crate::Error;
use crate::outside::kernel;
use crate::outside::ticks::ROUND_NS;
use crate::target::{Step, now};

/// Rings are emptied this often, and sooner when one is half full.
const TICK: Duration = Duration::from_millis(20);
/// While the consumer is this far behind, samples lose their stack dumps but still count.
const BACKLOG_BYTES: usize = 128 << 20;
/// Further behind than this, the rings fill and the kernel counts what it drops.
const BACKLOG_ROUNDS: usize = 8192;

/// The records that one pass over the rings has settled.
struct Round {
    records: Vec<Record>,
    /// No record to come is older than this.
    horizon: u64,
}

impl Session {
    /// Runs the target with `events` enabled within the time window, and hands `consume` the
    /// records in time order. The sink gets its checkpoints and may end the recording, and
    /// `outcome` is told of programs that got away.
    pub(super) fn run(
        &mut self,
        events: &[&Descriptor],
        outcome: &mut Outcome,
        sink: &mut dyn Sink,
        mut consume: impl FnMut(Record, &mut dyn Sink),
    ) -> Result<(), Error> {
        let mut escapes = Escapes::default();
        let requests = self.target.requests();
        requests.update(sink);
        let (sender, receiver) = sync_channel(BACKLOG_ROUNDS);
        let backlog = &AtomicUsize::new(0);
        thread::scope(|scope| {
            let pump = thread::Builder::new().name("perf-rings".into());
            let session = &mut *self;
            let pump = pump.spawn_scoped(scope, move || session.pump(events, &sender, backlog));
            let pump = pump.map_err(Error::during("start a thread"))?;
            let mut is_recording = false;
            for Round { records, horizon } in receiver {
                for record in records {
                    if let Body::Window { open } = record.body {
                        is_recording = open;
                    }
                    escapes.consume(&record);
                    backlog.fetch_sub(dump_size(&record), Ordering::Relaxed);
                    consume(record, sink);
                }
                if is_recording && let Some(time) = requests.due_checkpoint(sink, horizon) {
                    consume(Record::ours(horizon, Body::Checkpoint), sink);
                    sink.checkpoint(time);
                }
                requests.update(sink);
            }
            pump.join().unwrap_or_else(|cause| panic::resume_unwind(cause))
        })?;
        outcome.warnings.extend(self.stops.take().and_then(|stops| stops.warning()));
        if self.only_processes.is_none() {
            self.target.is_outlived_by(escapes.still_running());
        }
        escapes.report(self.target.status().map(|status| (self.target.pid(), status)), outcome);
        Ok(())
    }

    fn pump(
        &mut self,
        events: &[&Descriptor],
        sender: &SyncSender<Round>,
        backlog: &AtomicUsize,
    ) -> Result<(), Error> {
        let switch = |open| {
            let switched = events.iter().try_for_each(|event| event.set_enabled(open));
            switched.map_err(Error::during("switch perf events on or off"))
        };
        let (mut pending, mut is_open) = (Vec::new(), false);
        if self.lookout.is_some() {
            kernel::wake_punctually();
        }
        self.target.release()?;
        let mut step = if self.delayed { Step::Running } else { Step::WindowOpens };
        loop {
            match (step, self.target.window_start()) {
                (Step::WindowOpens, Some(time)) => {
                    is_open = true;
                    pending.push(Record::ours(time, Body::Window { open: true }));
                    if self.attached || self.delayed {
                        switch(true)?;
                        // A thread that started just then copied its event before that was
                        // enabled, and joined its list of copies afterwards.
                        switch(true)?;
                        if let Some(stops) = &mut self.stops {
                            stops.begin(&self.target.processes());
                        }
                    }
                }
                (Step::WindowCloses | Step::Ended, _) => {
                    is_open = false;
                    switch(false)?;
                    self.stops.iter_mut().for_each(Stops::leave);
                    pending.push(Record::ours(now(), Body::Window { open: false }));
                }
                _ => {}
            }
            // Whatever caused a record from before this moment is in some ring by now.
            let horizon = if step == Step::Ended { u64::MAX } else { now() };
            self.drain(&mut pending, backlog);
            if step == Step::Ended && self.lost_by_watchers().is_none() {
                pending.extend(self.last_losses(backlog));
            }
            pending.sort_by_key(|record| record.time);
            let later = pending.split_off(pending.partition_point(|record| record.time < horizon));
            let records = mem::replace(&mut pending, later);
            if let Some(lookout) = &mut self.lookout {
                lookout.follow_lives(&records);
            }
            if let Some(stops) = &mut self.stops {
                stops.follow(&records);
            }
            if sender.send(Round { records, horizon }).is_err() || step == Step::Ended {
                return Ok(());
            }
            if is_open && self.lookout.is_some() {
                step = self.look_for_a_round(&mut pending, backlog)?;
                continue;
            }
            self.lookout.iter_mut().for_each(Lookout::skip);
            step = self.target.wait(&[PollFd::new(&self.ready, PollFlags::IN)], TICK)?;
            self.clear_readiness();
        }
    }

    /// Empties the rings before each of the lookout's ticks, so that it knows who sleeps.
    fn look_for_a_round(
        &mut self,
        pending: &mut Vec<Record>,
        backlog: &AtomicUsize,
    ) -> Result<Step, Error> {
        let end = now() + ROUND_NS;
        loop {
            let timeout = self.lookout.as_ref().map_or(TICK, |lookout| lookout.ticks.time_left());
            let needs_attention =
                self.target.doze(&[PollFd::new(&self.ready, PollFlags::IN)], timeout)?;
            let is_due = self.lookout.as_ref().is_some_and(|it| it.ticks.time_left().is_zero());
            if !is_due {
                self.clear_readiness();
            }
            self.drain(pending, backlog);
            if let Some(lookout) = self.lookout.as_mut().filter(|_| is_due || needs_attention) {
                lookout.tick(pending);
            }
            let time = now();
            if needs_attention || time >= end {
                pending.push(Record::ours(time, Body::Round));
                return Ok(self.target.advance());
            }
        }
    }

    fn clear_readiness(&self) {
        let mut woken = [MaybeUninit::uninit(); 64];
        let _ = epoll::wait(&self.ready, &mut woken, Some(&Timespec::default()));
    }

    fn drain(&mut self, records: &mut Vec<Record>, backlog: &AtomicUsize) {
        for record in self.stops.iter_mut().flat_map(Stops::receive) {
            backlog.fetch_add(dump_size(&record), Ordering::Relaxed);
            records.push(record);
        }
        for (index, ring) in self.rings.iter_mut().enumerate() {
            ring.drain(|bytes| {
                let Some(mut record) = Record::decode(bytes, index, &mut self.decoder) else {
                    return;
                };
                // The kernel tells of the start of a child that is left out, and before Linux 5.13
                // of all else that it does.
                let is_left_out = self
                    .only_processes
                    .as_ref()
                    .is_some_and(|pids| !pids.contains(&record.task.pid));
                if is_left_out && !matches!(record.body, Body::Lost(_) | Body::Throttled) {
                    return;
                }
                if self.stops.as_mut().is_some_and(|stops| stops.replaces(&record)) {
                    return;
                }
                if let Body::Sample(sample) = &mut record.body
                    && backlog.load(Ordering::Relaxed) > BACKLOG_BYTES
                {
                    sample.stack = Vec::new();
                    self.shed_dumps += 1;
                }
                if let Some(lookout) = &mut self.lookout {
                    lookout.follow(&record);
                }
                backlog.fetch_add(dump_size(&record), Ordering::Relaxed);
                records.push(record);
            });
        }
    }

    /// The `LOST` records that the kernel has not written yet.
    fn last_losses(&mut self, backlog: &AtomicUsize) -> Vec<Record> {
        for ((ring, watchers), &cpu) in self.rings.iter().zip(&self.watchers).zip(&self.cpus) {
            if ring.was_full {
                self.has_uncounted_losses |=
                    last_losses::provoke_record(&watchers[0], cpu).is_err();
            }
        }
        let mut records = Vec::new();
        self.drain(&mut records, backlog);
        records.retain(|record| matches!(record.body, Body::Lost(_)));
        records
    }
}

fn dump_size(record: &Record) -> usize {
    if let Body::Sample(sample) = &record.body { sample.stack.len() } else { 0 }
}
