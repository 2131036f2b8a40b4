//! Finds the threads that hold the locks which others wait for.
//!
//! A lock can change hands while a thread sleeps on it, so the owners that were seen at different
//! moments could show a cycle that never was. A survey therefore reads all waiters twice, and
//! believes only those that slept on, with the same owner, from the first pass to the second.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use proftally_capture::{LockKind, TaskId};

use super::wait_at;
use crate::futex::Wait;
use crate::futex::owner::{Owner, Owners, RecordedOwner};
use crate::outside::look::{Looker, Seen};
use crate::outside::procfs::{self, Activity, Call};
use crate::outside::ticks::cpu_time;
use crate::outside::{Site, Wanted};
use crate::target::now;

/// Surveys take at most one part in so many of a CPU.
const CPU_SHARE: u64 = 100;
/// The CPU time that they may take in a burst before that limit applies.
const BURST_NS: u64 = 20_000_000;
/// Threads rename themselves, so a name is read again after this time.
const NAME_LIFE_NS: u64 = 200_000_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Holder {
    pub(super) owner: Owner,
    pub(super) name: Option<Arc<[u8]>>,
    /// The holder, and the call that it sleeps in.
    pub(super) asleep: Option<(TaskId, Call)>,
    /// The wait leads into a cycle, or to a holder that is gone.
    pub(super) is_for_good: bool,
}

struct Waiter {
    call: Call,
    has_timeout: bool,
    has_woken: bool,
    holder: Option<Holder>,
}

pub(super) struct Holders {
    looker: Looker,
    /// The threads whose latest sleep is on an object that may record an owner.
    waiters: BTreeMap<TaskId, Waiter>,
    processes: HashMap<i32, Process>,
    /// When the CPU time of the surveys so far will have been within their share.
    paid_off: u64,
    surveyed_checkpoint: Option<u64>,
}

struct Process {
    owners: Owners,
    /// Each with the time at which it was read.
    names: HashMap<RecordedOwner, (Arc<[u8]>, u64)>,
}

/// What a pass finds of a sleeping thread.
#[derive(PartialEq, Eq)]
struct Reading {
    timeslices: Option<u64>,
    wait: Wait,
}

impl Holders {
    pub(super) fn new() -> Self {
        Self {
            looker: Looker::new(Wanted::default(), None),
            waiters: BTreeMap::new(),
            processes: HashMap::default(),
            paid_off: 0,
            surveyed_checkpoint: None,
        }
    }

    pub(super) fn note_sleep(&mut self, task: TaskId, site: &Site) {
        self.waiters.remove(&task);
        let Some(wait) = wait_at(site) else { return };
        if matches!(wait.kind, LockKind::Mutex | LockKind::RwLock | LockKind::Join) {
            let (call, has_timeout) = (site.call, wait.has_timeout);
            self.waiters.insert(task, Waiter { call, has_timeout, has_woken: false, holder: None });
            // A short-lived owner has ended by the time that the wait is sent.
            self.name_of_owner(task, wait);
        }
    }

    pub(super) fn forget(&mut self, task: TaskId) {
        self.waiters.remove(&task);
        self.looker.files.forget(task);
        if task.tid == task.pid {
            self.looker.forget_process(task.pid);
            self.processes.remove(&task.pid);
        }
    }

    /// By the latest survey, if the thread was then asleep at `site`.
    pub(super) fn of(&self, task: TaskId, site: &Site) -> Option<&Holder> {
        self.waiters.get(&task).filter(|waiter| waiter.call == site.call)?.holder.as_ref()
    }

    pub(super) fn is_stuck_for_good(&self, task: TaskId) -> bool {
        self.waiters.get(&task).is_some_and(Waiter::is_stuck_for_good)
    }

    /// The name of the thread that held the lock when `wait` was looked at.
    pub(super) fn name_of_owner(&mut self, task: TaskId, wait: &Wait) -> Option<Arc<[u8]>> {
        const MOST_NAMES: usize = 4096;
        let recorded = wait.owner.filter(|_| !wait.is_join())?;
        let (Process { owners, names }, time) = (self.process(task), now());
        if names.get(&recorded).is_none_or(|&(_, read_at)| time > read_at + NAME_LIFE_NS)
            && let Some(Owner::Thread(thread)) = owners.find(recorded)
            && let Some(name) = procfs::name(thread)
        {
            if names.len() >= MOST_NAMES {
                names.clear();
            }
            names.insert(recorded, (name.into(), time));
        }
        Some(names.get(&recorded)?.0.clone())
    }

    /// All the waits that are open at one checkpoint get their holders from one survey.
    pub(super) fn survey_once_at(&mut self, checkpoint: u64) {
        if self.surveyed_checkpoint.replace(checkpoint) != Some(checkpoint) {
            self.survey();
        }
    }

    pub(super) fn survey(&mut self) {
        if self.paid_off > now() + BURST_NS * CPU_SHARE {
            return;
        }
        let began = cpu_time();
        let asleep = self.waiters.iter().filter(|(_, waiter)| !waiter.has_woken);
        let asleep: Vec<TaskId> = asleep.map(|(&task, _)| task).collect();
        let mut first_pass = Vec::new();
        for task in asleep {
            if let Some(reading) = self.read(task) {
                first_pass.push((task, self.holder(task, &reading.wait), reading));
            }
        }
        let mut found = BTreeMap::new();
        for (task, holder, reading) in first_pass {
            if self.read(task) == Some(reading) {
                found.insert(task, holder);
            }
        }
        // When a process is killed, all its threads wake. What was known of them then stays.
        if !found.is_empty() {
            for (task, waiter) in &mut self.waiters {
                if !waiter.is_stuck_for_good() {
                    waiter.holder = found.remove(task).flatten();
                }
            }
            self.waiters.retain(|_, waiter| !waiter.has_woken || waiter.is_stuck_for_good());
            self.mark_those_stuck_for_good();
        }
        self.paid_off = self.paid_off.max(now()) + (cpu_time() - began) * CPU_SHARE;
    }

    /// `None` if the thread is no longer in the call that was noted.
    fn read(&mut self, task: TaskId) -> Option<Reading> {
        let waiter = self.waiters.get_mut(&task)?;
        let look = self.looker.look(task);
        let timeslices = look.schedstat.map(|totals| totals.timeslices);
        let wait = match &look.seen {
            Seen::Blocked(site) if site.call == waiter.call => wait_at(site).cloned(),
            _ => None,
        };
        waiter.has_woken = wait.is_none();
        Some(Reading { timeslices, wait: wait? })
    }

    fn holder(&mut self, task: TaskId, wait: &Wait) -> Option<Holder> {
        let owner = self.process(task).owners.find(wait.owner?)?;
        let mut holder = Holder { owner, name: None, asleep: None, is_for_good: false };
        match owner {
            // The kernel is about to end the join.
            Owner::Gone(_) if wait.is_join() => return None,
            Owner::Gone(_) => {}
            Owner::Thread(thread) => {
                holder.name = procfs::name(thread).map(Arc::from);
                if let Activity::Blocked(call) = self.looker.files.activity(thread) {
                    holder.asleep = Some((thread, call));
                }
            }
        }
        Some(holder)
    }

    fn mark_those_stuck_for_good(&mut self) {
        let mut verdicts: HashMap<TaskId, bool> = HashMap::default();
        for &start in self.waiters.keys() {
            let (mut path, mut task) = (Vec::new(), start);
            let verdict = loop {
                if let Some(&verdict) = verdicts.get(&task) {
                    break verdict;
                }
                // A path that comes back here is a cycle.
                verdicts.insert(task, true);
                path.push(task);
                let waiter = self.waiters.get(&task).filter(|waiter| !waiter.has_timeout);
                match waiter.and_then(|waiter| waiter.holder.as_ref()).map(|it| it.owner) {
                    Some(Owner::Thread(next)) => task = next,
                    Some(Owner::Gone(_)) => break true,
                    None => break false,
                }
            };
            verdicts.extend(path.into_iter().map(|task| (task, verdict)));
        }
        for (task, waiter) in &mut self.waiters {
            if let Some(holder) = &mut waiter.holder {
                holder.is_for_good |= verdicts[task];
            }
        }
    }

    fn process(&mut self, task: TaskId) -> &mut Process {
        let new = || Process { owners: Owners::of(task), names: HashMap::default() };
        self.processes.entry(task.pid).or_insert_with(new)
    }
}

impl Waiter {
    fn is_stuck_for_good(&self) -> bool {
        self.holder.as_ref().is_some_and(|holder| holder.is_for_good)
    }
}
