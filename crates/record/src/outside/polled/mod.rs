//! Splits threads' time without perf events, by polling `/proc`.

mod account;
mod image;
mod poller;
mod process;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::sync_channel;
use std::time::Duration;
use std::{panic, thread};

use proftally_capture::{Outcome, Sink, Task, TaskId, proc_maps};
use proftally_names::show_duration;

use super::look::{Looker, Seen, Sight};
use super::procfs::Schedstat;
use super::ticks::Ticks;
use super::{Observer, Output, Site, Wanted, threads_of};
use crate::target::{Requests, Target};
use crate::{Error, Recording, Run};
use account::{Account, Reading};
use poller::Poller;

/// When the sink is this many rounds behind, polling waits for it.
const BACKLOG_ROUNDS: usize = 256;

/// What the poller has found. Times are on `CLOCK_MONOTONIC`.
enum Event {
    WindowOpens(u64),
    WindowCloses(u64),
    /// Within the window, everything before this time has been sent.
    Round(Option<u64>),
    /// A thread is accounted for from `time` on. It has a `parent` if it is new.
    Thread {
        task: TaskId,
        parent: Option<TaskId>,
        time: u64,
        totals: Schedstat,
    },
    Name {
        task: TaskId,
        name: Vec<u8>,
    },
    /// `time` is the last at which the old program is known to have been there.
    Exec {
        task: TaskId,
        name: Vec<u8>,
        time: u64,
    },
    /// A line of `/proc/PID/maps`.
    Map {
        pid: i32,
        line: Vec<u8>,
    },
    Reading {
        task: TaskId,
        reading: Reading,
    },
    SameSleep {
        task: TaskId,
        site: Arc<Site>,
    },
    End {
        task: TaskId,
        reading: Reading,
    },
}

/// One pass over the processes.
struct Tick<'a> {
    time: u64,
    is_punctual: bool,
    /// The threads that it finds were there before the window opened.
    is_first: bool,
    follows_children: bool,
    looker: &'a mut Looker,
    events: &'a mut Vec<Event>,
    /// The children of the threads that have run, each with its parent.
    children: Vec<(i32, TaskId)>,
    was_active: bool,
}

pub(super) fn watch(
    run: &Run,
    wanted: Wanted,
    sink: &mut dyn Sink,
    observer: &mut dyn Observer,
) -> Result<Recording, Error> {
    let poller = Poller::new(run, Looker::for_run(wanted, run), Ticks::new(super::period(run)));
    let mut target = Target::start(run, &[])?;
    observer.prepare(&target)?;
    let requests = target.requests();
    requests.update(sink);
    let mut accounts = Accounts { by_thread: BTreeMap::new(), origin: 0, requests };
    let (sender, receiver) = sync_channel(BACKLOG_ROUNDS);
    thread::scope(|scope| {
        let (target, is_delayed) = (&mut target, run.delay.is_some());
        let polling = thread::Builder::new().name("poller".into());
        let polling = polling.spawn_scoped(scope, move || poller.run(target, is_delayed, &sender));
        let polling = polling.map_err(Error::during("start a thread"))?;
        for event in receiver.into_iter().flatten() {
            accounts.follow(event, &mut Output { observer, sink });
        }
        polling.join().unwrap_or_else(|cause| panic::resume_unwind(cause))
    })?;
    let mut outcome = Outcome::default();
    outcome.format = "/proc";
    Ok(target.finish(outcome))
}

/// Says so if the run used much more CPU time than the `running` nanoseconds that were found.
pub(super) fn warn_of_missed_threads(run: &Run, running: u64, recording: &mut Recording) {
    let (used, seen) = (recording.user + recording.system, Duration::from_nanos(running));
    let is_comparable = run.delay.is_none() && !run.no_inherit;
    if is_comparable && used > seen + seen / 10 + Duration::from_millis(20) {
        recording.outcome.is_partial = true;
        recording.outcome.warnings.push(format!(
            "{} of {} of CPU time is missing: without perf events, threads and \
             processes are missed if they end between two looks",
            show_duration(used - seen),
            show_duration(used)
        ));
    }
}

struct Accounts {
    by_thread: BTreeMap<TaskId, Account>,
    /// When the window opened.
    origin: u64,
    requests: Requests,
}

impl Accounts {
    fn follow(&mut self, event: Event, out: &mut Output<'_>) {
        let origin = self.origin;
        let since_start = |time: u64| time.saturating_sub(origin);
        match event {
            Event::WindowOpens(time) => {
                self.origin = time;
                out.sink.start(time);
            }
            Event::WindowCloses(time) => {
                self.send_everything(since_start(time), out);
                out.observer.window_closed();
            }
            Event::Round(horizon) => {
                if let Some(horizon) = horizon {
                    self.end_round(horizon, out);
                }
                self.requests.update(out.sink);
            }
            Event::Thread { task, parent, time, totals } => {
                if let Some(parent) = parent {
                    out.sink.task(&Task::Start { task, parent });
                }
                let account = Account::new(task, since_start(time), totals);
                if let Some(mut before) = self.by_thread.insert(task, account) {
                    before.send_everything(since_start(time), false, out);
                }
            }
            Event::Name { task, name } => out.sink.task(&Task::Name(task, &name)),
            Event::Exec { task, name, time } => {
                // The other threads' stacks will make no sense in the new address space.
                let process = threads_of(task.pid);
                let threads: Vec<TaskId> =
                    self.by_thread.range(process).map(|(&id, _)| id).collect();
                for other in threads.into_iter().filter(|&other| other != task) {
                    self.end(other, since_start(time), out);
                }
                if let Some(account) = self.by_thread.get_mut(&task) {
                    account.leave_program(since_start(time), out);
                }
                out.observer.gone(task, out.sink);
                out.sink.task(&Task::Exec(task, &name));
            }
            Event::Map { pid, line } => {
                if let Some(region) = proc_maps::Region::parse(&line) {
                    out.sink.map(&region.to_map(pid));
                }
            }
            Event::Reading { task, reading } => self.read(task, reading, out),
            Event::SameSleep { task, site } => {
                if let Some(account) = self.by_thread.get_mut(&task) {
                    account.rename(site);
                }
            }
            Event::End { task, reading } => {
                let time = since_start(reading.look.time);
                self.read(task, reading, out);
                self.end(task, time, out);
            }
        }
    }

    fn read(&mut self, task: TaskId, mut reading: Reading, out: &mut Output<'_>) {
        let Some(account) = self.by_thread.get_mut(&task) else { return };
        reading.look.time = reading.look.time.saturating_sub(self.origin);
        reading.unchanged_at = reading.unchanged_at.saturating_sub(self.origin);
        let time = reading.look.time;
        let site = match &reading.look.seen {
            Seen::Blocked(site) if site.sight == Sight::Whole => Some(site.clone()),
            _ => None,
        };
        account.follow(reading, out);
        if let Some(site) = site {
            out.observer.blocked(task, &site, time, out.sink);
        }
    }

    fn end(&mut self, task: TaskId, time: u64, out: &mut Output<'_>) {
        if let Some(mut account) = self.by_thread.remove(&task) {
            account.send_everything(time, false, out);
            out.observer.gone(task, out.sink);
            out.sink.task(&Task::End(task));
        }
    }

    fn end_round(&mut self, horizon: u64, out: &mut Output<'_>) {
        let time = horizon.saturating_sub(self.origin);
        for account in self.by_thread.values_mut() {
            account.send_overdue(time, out);
        }
        if out.observer.tick(time, out.sink).is_break() {
            self.requests.stop();
        }
        if let Some(time) = self.requests.due_checkpoint(out.sink, horizon) {
            self.send_everything(time, out);
            out.sink.checkpoint(time);
        }
    }

    fn send_everything(&mut self, time: u64, out: &mut Output<'_>) {
        for account in self.by_thread.values_mut() {
            account.send_everything(time, true, out);
        }
    }
}
