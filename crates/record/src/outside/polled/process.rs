//! Finds out which threads of a process have done something, and reads those.
//!
//! A thread that stays asleep is not read. The process's CPU clock is the sum of its threads'
//! running times, so it gains on the threads that are read just when another one runs.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use proftally_capture::TaskId;

use super::account::Reading;
use super::image::{Image, Program};
use super::{Event, Tick};
use crate::outside::kernel;
use crate::outside::look::{Look, SecondLook, Seen, Sight};
use crate::outside::procfs::{self, Schedstat, Status};
use crate::target::processes;

/// A thread that has slept for this long is no longer read.
const DORMANCY_NS: u64 = 20_000_000;

pub(super) struct Process {
    pid: i32,
    /// The thread that made it, if we saw that.
    parent: Option<TaskId>,
    pub(super) image: Image,
    threads: BTreeMap<i32, Thread>,
    /// Those that are read at every tick.
    restless: BTreeSet<i32>,
    /// The running time of all its threads, as far as we know it.
    known_time: u64,
    /// When the clock last agreed with that.
    agreed_at: u64,
}

#[derive(Default)]
struct Thread {
    totals: Schedstat,
    status: Status,
    changed_at: u64,
    unchanged_at: u64,
    is_asleep: bool,
    second_look: Option<SecondLook>,
}

impl Process {
    /// It did not exist at `since`, or is not accounted for before.
    pub(super) fn new(pid: i32, parent: Option<TaskId>, image: Image, since: u64) -> Self {
        let (threads, restless) = Default::default();
        Self { pid, parent, image, threads, restless, known_time: 0, agreed_at: since }
    }

    pub(super) fn is_running(&self) -> bool {
        !self.threads.is_empty()
    }

    /// Returns false once the process has been reaped.
    pub(super) fn poll(&mut self, tick: &mut Tick<'_>) -> bool {
        let clock = kernel::cpu_time(self.pid);
        for tid in self.restless.clone() {
            self.read(tid, tick);
        }
        if tick.is_first || clock.is_none_or(|clock| clock > self.known_time) {
            self.search(clock.unwrap_or(u64::MAX), tick);
        }
        self.agreed_at = tick.time;
        clock.is_some()
    }

    /// Looks for the threads whose running explains the `clock`.
    fn search(&mut self, clock: u64, tick: &mut Tick<'_>) {
        let dormant = self.threads.iter().filter(|(tid, _)| !self.restless.contains(tid));
        let mut dormant: Vec<_> = dormant.map(|(&tid, thread)| (tid, thread.changed_at)).collect();
        dormant.sort_unstable_by_key(|&(_, changed_at)| Reverse(changed_at));
        // Listing the threads costs as much as reading a tenth of them.
        let (likely, others) = dormant.split_at(dormant.len() / 10);
        if self.read_until_explained(likely, clock, tick) {
            return;
        }
        for task in processes::threads(self.pid) {
            if !self.threads.contains_key(&task.tid) {
                self.add(task, tick);
            }
        }
        if !self.read_until_explained(others, clock, tick) {
            // The rest is of threads that have ended.
            self.known_time = clock;
        }
    }

    fn read_until_explained(
        &mut self,
        threads: &[(i32, u64)],
        clock: u64,
        tick: &mut Tick<'_>,
    ) -> bool {
        for &(tid, _) in threads {
            if self.known_time >= clock {
                break;
            }
            if let Some(thread) = self.threads.get_mut(&tid) {
                thread.unchanged_at = thread.unchanged_at.max(self.agreed_at);
            }
            self.read(tid, tick);
        }
        self.known_time >= clock && !tick.is_first
    }

    fn add(&mut self, task: TaskId, tick: &mut Tick<'_>) {
        let look = tick.looker.look(task);
        let Some(totals) = look.schedstat else { return };
        // A first thread stays a zombie while others run, or until its process is reaped.
        let is_new_process = self.known_time == 0 && !tick.is_first;
        if matches!(look.seen, Seen::Gone) && !is_new_process {
            return tick.looker.files.forget(task);
        }
        let mut thread = Thread { unchanged_at: self.agreed_at, ..Thread::default() };
        if tick.is_first {
            thread.totals = totals;
            thread.status = tick.looker.files.status(task).unwrap_or_default();
            thread.status.name.clear();
            self.known_time += totals.running;
            tick.events.push(Event::Thread { task, parent: None, time: self.agreed_at, totals });
        } else {
            let latest = look.time.saturating_sub(totals.running + totals.runnable);
            let is_command = task.tid == task.pid && self.parent.is_none();
            let time = if is_command {
                self.agreed_at
            } else {
                self.agreed_at.midpoint(latest).min(latest)
            };
            let parent = if task.tid == task.pid {
                self.parent
            } else {
                Some(TaskId { tid: task.pid, ..task })
            };
            tick.events.push(Event::Thread { task, parent, time, totals: thread.totals });
        }
        self.threads.insert(task.tid, thread);
        self.report(task, look, tick);
    }

    fn read(&mut self, tid: i32, tick: &mut Tick<'_>) {
        let task = TaskId { pid: self.pid, tid };
        let Some(thread) = self.threads.get_mut(&tid) else { return };
        let glance = tick.looker.glance(task);
        if glance.schedstat != Some(thread.totals) {
            let look = tick.looker.look_closer(task, glance);
            return self.report(task, look, tick);
        }
        thread.unchanged_at = glance.time;
        if let Some(second_look) = thread.second_look.take_if(|it| it.due <= glance.time) {
            let look = tick.looker.look_closer(task, glance);
            thread.second_look = second_look.again(&look);
            if let Seen::Blocked(site) = look.seen
                && site.sight == Sight::Whole
            {
                tick.events.push(Event::SameSleep { task, site });
            }
        }
        let is_settled = thread.is_asleep && thread.second_look.is_none();
        if is_settled && thread.unchanged_at > thread.changed_at + DORMANCY_NS {
            self.restless.remove(&tid);
        }
    }

    /// Tells of a thread whose totals have changed, and of what it may have done meanwhile.
    fn report(&mut self, task: TaskId, look: Look, tick: &mut Tick<'_>) {
        let Some(mut thread) = self.threads.remove(&task.tid) else { return };
        let totals = look.schedstat.unwrap_or(thread.totals);
        let mut status = tick.looker.files.status(task).unwrap_or_else(|| thread.status.clone());
        let is_gone = matches!(look.seen, Seen::Gone);
        self.describe(task, &look, &thread, &mut status, tick);
        if tick.follows_children && !is_gone {
            tick.children.extend(procfs::children(task).into_iter().map(|child| (child, task)));
        }
        tick.was_active |= status.sleeps != thread.status.sleeps;
        self.known_time += totals.running.saturating_sub(thread.totals.running);

        let (time, unchanged_at) = (look.time, thread.unchanged_at);
        let sleeps = status.sleeps.saturating_sub(thread.status.sleeps);
        let preemptions = status.preemptions.saturating_sub(thread.status.preemptions);
        thread.is_asleep = matches!(&look.seen, Seen::Blocked(site) if site.sight != Sight::Torn);
        thread.second_look = SecondLook::after(&look);
        let reading =
            Reading { look, sleeps, preemptions, unchanged_at, is_punctual: tick.is_punctual };
        if is_gone {
            // It ended after it had run and waited for as long as its last totals say.
            let gain = |after: u64, before| after.saturating_sub(before);
            let busy = gain(totals.running, thread.totals.running)
                + gain(totals.runnable, thread.totals.runnable);
            let time = (unchanged_at + busy).min(time).midpoint(time);
            let reading = Reading { look: Look { time, ..reading.look }, ..reading };
            tick.events.push(Event::End { task, reading });
            tick.looker.files.forget(task);
            self.restless.remove(&task.tid);
            return;
        }
        if totals.timeslices < thread.totals.timeslices || totals.running < thread.totals.running {
            // Another thread has called `exec`, and taken over the id.
            tick.events.push(Event::Thread { task, parent: None, time, totals });
        }
        tick.events.push(Event::Reading { task, reading });
        let thread = Thread { totals, status, changed_at: time, unchanged_at: time, ..thread };
        self.threads.insert(task.tid, thread);
        self.restless.insert(task.tid);
    }

    /// Tells of a new name, program or library.
    fn describe(
        &mut self,
        task: TaskId,
        look: &Look,
        before: &Thread,
        status: &mut Status,
        tick: &mut Tick<'_>,
    ) {
        let is_renamed = status.name != before.status.name;
        let address = match &look.seen {
            Seen::Blocked(site) if site.sight != Sight::Hidden => {
                Some(site.call.instruction_pointer)
            }
            _ => None,
        };
        let has_new_code = address.is_some_and(|address| {
            status.code_size != self.image.code_size || !self.image.has_code_at(address)
        });
        if !is_renamed && !has_new_code {
            return;
        }
        let program = match look.seen {
            Seen::Gone => Program::Same,
            _ => self.image.check_program(task),
        };
        let name = || procfs::name(task).unwrap_or_default();
        match program {
            Program::Changing => status.name.clone_from(&before.status.name),
            Program::Another => {
                tick.looker.forget_process(task.pid);
                tick.events.push(Event::Exec { task, name: name(), time: before.unchanged_at });
            }
            Program::Same if is_renamed => tick.events.push(Event::Name { task, name: name() }),
            Program::Same => {}
        }
        if address.is_some() && (has_new_code || program == Program::Another) {
            self.image.code_size = status.code_size;
            self.image.read_maps(task, tick.events);
        }
    }
}
