//! The inherited counters of some threads and their descendants, and each thread's part of them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::{Duration, Instant};
use std::{io, mem};

use proftally_capture::perf_decoder::Decoder;
use proftally_capture::{Owner, Sink, TaskId};

use super::switches::Switches;
use crate::perf::counting::counters::{self, Begin, Counters, scale};
use crate::perf::counting::plan::Plan;
use crate::perf::descriptor::{Descriptor, Reading, attributes, dummy};
use crate::perf::escapes::Escapes;
use crate::perf::record::{self, Body, Record};
use crate::perf::ring::{self, Ring};
use crate::perf::system;
use crate::target::now;

const TASK_RING_BYTES: usize = 256 << 10;
const SWITCH_RING_BYTES: usize = 512 << 10;
const READ_RING_BYTES: usize = 256 << 10;
/// A new thread pays for a copy of each counter. With more than this, we do without `READ` records.
const MOST_PER_CPU_COUNTERS: usize = 128;
/// A thread's `READ` records follow its `EXIT` record. They are awaited this long.
const READ_DELAY: Duration = Duration::from_secs(1);

/// Some threads, which are its roots, and all their descendants.
pub(super) struct Family {
    /// For each root, its inherited counters with the indexes of their events.
    inherited: Vec<Vec<(usize, Descriptor)>>,
    /// There is an inherited counter for each CPU, which is the only kind that can have a ring.
    is_per_cpu: bool,
    /// They write the records of tasks, for each root and CPU.
    watchers: Vec<Descriptor>,
    /// One for each CPU, and then perhaps one for each of the inherited counters.
    rings: Vec<Ring>,
    cpu_count: usize,
    decoder: Decoder,
    /// Records that may be later than some that are yet to come.
    pending: Vec<Record>,
    /// The threads that run, or whose `READ` records are awaited.
    members: BTreeMap<i32, Member>,
    /// The members that we have yet to open counters for.
    newcomers: Vec<i32>,
    /// The processes whose threads count, if children are left out.
    only_processes: Option<BTreeSet<i32>>,
    switches: Switches,
    /// When the counters are enabled, on the clock of [`now`].
    window: Range<u64>,
    /// The sum of what was sent with a known owner.
    attributed: Vec<Reading>,
    /// The members that were given up without their `READ` records.
    unread: u64,
    lost: u64,
}

struct Member {
    task: TaskId,
    /// A root's own counters are as old as the inherited ones, and it has no `READ` records.
    is_root: bool,
    counters: Option<Counters>,
    reported: Vec<Reading>,
    /// Its `READ` records so far, with the indexes of their events.
    last_readings: Vec<(usize, Reading)>,
    ended: Option<Instant>,
}

impl Member {
    fn new(task: TaskId, is_root: bool, counters: Option<Counters>) -> Self {
        let last_readings = Vec::new();
        Self { task, is_root, counters, reported: Vec::new(), last_readings, ended: None }
    }

    /// Sends what `totals` add to the thread's earlier reports.
    fn report(
        &mut self,
        totals: &[Reading],
        plan: &Plan,
        sum: &mut [Reading],
        sink: &mut dyn Sink,
    ) {
        let mut readings = counters::take_new(totals, &mut self.reported);
        counters::correct_times(plan, &mut readings);
        counters::send(plan, Owner::Task(self.task), &readings, sink);
        for (sum, reading) in sum.iter_mut().zip(readings) {
            sum.add(reading);
        }
    }

    fn read(&mut self, plan: &Plan, sum: &mut [Reading], sink: &mut dyn Sink) -> io::Result<()> {
        if let Some(counters) = &self.counters {
            self.report(&counters.read()?, plan, sum, sink);
        }
        Ok(())
    }
}

impl Family {
    pub(super) fn open(
        plan: &Plan,
        roots: &[TaskId],
        begin: Begin,
        threads_only: bool,
    ) -> io::Result<Self> {
        let cpus = system::online_cpus()?;
        let mut family = Self {
            inherited: Vec::new(),
            is_per_cpu: roots.len() * cpus.len() * plan.events.len() <= MOST_PER_CPU_COUNTERS,
            watchers: Vec::new(),
            rings: Vec::new(),
            cpu_count: cpus.len(),
            decoder: record::decoder(),
            pending: Vec::new(),
            members: BTreeMap::new(),
            newcomers: Vec::new(),
            only_processes: threads_only.then(|| roots.iter().map(|root| root.pid).collect()),
            switches: Switches::default(),
            window: if begin == Begin::WhenEnabled { 0..0 } else { 0..u64::MAX },
            attributed: vec![Reading::default(); plan.events.len()],
            unread: 0,
            lost: 0,
        };
        for &root in roots {
            match family.add_root(plan, root, begin, &cpus) {
                Err(cause) if cause.raw_os_error() == Some(libc::ESRCH) => {}
                added => added?,
            }
        }
        if family.members.is_empty() {
            return Err(io::Error::from_raw_os_error(libc::ESRCH));
        }
        family.map_rings(plan)?;
        Ok(family)
    }

    fn add_root(
        &mut self,
        plan: &Plan,
        root: TaskId,
        begin: Begin,
        cpus: &[i32],
    ) -> io::Result<()> {
        let threads_only = self.only_processes.is_some();
        let mut attr = attributes(&dummy());
        // Threads are followed from the start, also before the time window opens.
        attr.set_disabled(0);
        attr.set_inherit(1);
        attr.set_inherit_thread(threads_only.into());
        attr.set_task(1);
        attr.set_comm(1);
        attr.set_comm_exec(1);
        attr.set_mmap(1);
        attr.set_mmap2(1);
        attr.set_context_switch(plan.needs_scheduler().into());
        if begin == Begin::AtExec {
            begin.apply(&mut attr);
        }
        let watchers = cpus.iter().map(|&cpu| Descriptor::open(attr, root.tid, Some(cpu)));
        let watchers = watchers.collect::<io::Result<Vec<_>>>()?;
        // Its own counters also keep the kernel from taking a child's counters for a clone of the
        // root's. It swaps clones at a context switch and pairs them up by position, which puts
        // one event's count in another's place.
        let own = Counters::open(plan, root.tid, begin)?;
        let mut inherited = Vec::new();
        for (event, planned) in plan.events.iter().enumerate() {
            let mut attr = attributes(&planned.event);
            begin.apply(&mut attr);
            attr.set_inherit(1);
            attr.set_inherit_thread(threads_only.into());
            attr.set_inherit_stat(1);
            if self.is_per_cpu {
                for &cpu in planned.event.cpus.as_deref().unwrap_or(cpus) {
                    inherited.push((event, Descriptor::open(attr, root.tid, Some(cpu))?));
                }
            } else {
                inherited.push((event, Descriptor::open(attr, root.tid, None)?));
            }
        }
        self.inherited.push(inherited);
        self.watchers.extend(watchers);
        self.members.insert(root.tid, Member::new(root, true, Some(own)));
        Ok(())
    }

    fn map_rings(&mut self, plan: &Plan) -> io::Result<()> {
        // Threads end on any CPU and the kernel locks only the event that it writes for, so each
        // inherited counter needs a ring to itself.
        let mut read_rings = Vec::new();
        if self.is_per_cpu {
            let owners =
                Vec::from_iter(self.inherited.iter().flatten().map(|(_, counter)| counter));
            let share = ring::budget(self.cpu_count) / 2 / owners.len().max(1);
            read_rings = Ring::map_all(&owners, share.min(READ_RING_BYTES)).unwrap_or_default();
        }

        let (owners, others) = self.watchers.split_at(self.cpu_count);
        let size = if plan.needs_scheduler() { SWITCH_RING_BYTES } else { TASK_RING_BYTES };
        self.rings = Ring::map_all(&Vec::from_iter(owners), size).map_err(|cause| {
            io::Error::other(format!("{cause}; raise `ulimit -l` or kernel.perf_event_mlock_kb"))
        })?;
        for (watcher, owner) in others.iter().zip(owners.iter().cycle()) {
            watcher.redirect(owner)?;
        }
        self.rings.extend(read_rings);
        Ok(())
    }

    pub(super) fn set_enabled(&mut self, is_enabled: bool) -> io::Result<()> {
        if is_enabled {
            self.window = now()..u64::MAX;
        } else {
            self.window.end = self.window.end.min(now());
        }
        let mut own = self.members.values().filter_map(|member| member.counters.as_ref());
        for (_, counter) in self.inherited.iter().flatten() {
            counter.set_enabled(is_enabled)?;
        }
        own.try_for_each(|counters| counters.set_enabled(is_enabled))
    }

    pub(super) fn drain(
        &mut self,
        plan: &Plan,
        escapes: &mut Escapes,
        sink: &mut dyn Sink,
    ) -> io::Result<()> {
        // Whatever caused a record from before this moment is in some ring by now.
        let horizon = now();
        let mut records = mem::take(&mut self.pending);
        for (index, ring) in self.rings.iter_mut().enumerate() {
            ring.drain(|bytes| records.extend(Record::decode(bytes, index, &mut self.decoder)));
        }
        records.sort_by_key(|record| record.time);
        self.pending = records.split_off(records.partition_point(|record| record.time < horizon));
        for record in &records {
            record.describe(sink);
            escapes.consume(record);
            self.consume(record, plan, sink)?;
        }

        let begin = if self.window.contains(&horizon) { Begin::Now } else { Begin::WhenEnabled };
        for tid in self.newcomers.drain(..) {
            if let Some(member) = self.members.get_mut(&tid).filter(|member| member.ended.is_none())
            {
                // Without them, its count is in the family's total all the same.
                member.counters = Counters::open(plan, tid, begin).ok();
            }
        }
        let count = self.members.len();
        self.members.retain(|_, member| member.ended.is_none_or(|at| at.elapsed() < READ_DELAY));
        self.unread += (count - self.members.len()) as u64;
        Ok(())
    }

    fn consume(&mut self, record: &Record, plan: &Plan, sink: &mut dyn Sink) -> io::Result<()> {
        let task = record.task;
        match record.body {
            Body::Start { .. } if self.counts_process(task.pid) => {
                let earlier = self.members.insert(task.tid, Member::new(task, false, None));
                self.unread += u64::from(earlier.is_some());
                self.newcomers.push(task.tid);
            }
            Body::Name { exec: true, .. } => self.exec(task),
            Body::Switch { out, .. } if self.window.contains(&record.time) => {
                self.switches.add(task, record.ring, out);
            }
            Body::End => {
                self.switches.end(task, plan, sink);
                let Some(member) = self.members.get_mut(&task.tid) else { return Ok(()) };
                member.read(plan, &mut self.attributed, sink)?;
                (member.counters, member.ended) = (None, Some(Instant::now()));
                if member.is_root || plan.events.is_empty() {
                    self.members.remove(&task.tid);
                }
            }
            Body::Read(reading) => {
                let Some(member) = self.members.get_mut(&task.tid) else { return Ok(()) };
                let counters = &self.inherited[0];
                let (event, _) = counters[(record.ring - self.cpu_count) % counters.len()];
                member.last_readings.push((event, reading));
                if member.last_readings.len() == counters.len() {
                    let totals = add_up_cpus(plan, &member.last_readings);
                    member.report(&totals, plan, &mut self.attributed, sink);
                    self.members.remove(&task.tid);
                }
            }
            Body::Lost(count) => self.lost += count,
            _ => {}
        }
        Ok(())
    }

    fn counts_process(&self, pid: i32) -> bool {
        self.only_processes.as_ref().is_none_or(|pids| pids.contains(&pid))
    }

    pub(super) fn has_thread(&self, tid: i32) -> bool {
        self.members.contains_key(&tid)
    }

    /// A thread other than the first takes the first one's id at `exec`, when all others have ended.
    fn exec(&mut self, task: TaskId) {
        if self.members.get(&task.tid).is_some_and(|first| first.ended.is_none()) {
            return;
        }
        let mut living = self.members.values().filter(|member| member.ended.is_none());
        let former =
            living.find(|member| member.task.pid == task.pid).map(|member| member.task.tid);
        if let Some(mut member) = former.and_then(|tid| self.members.remove(&tid)) {
            member.task = task;
            if member.counters.is_none() {
                self.newcomers.push(task.tid);
            }
            self.unread += u64::from(self.members.insert(task.tid, member).is_some());
        }
    }

    pub(super) fn read_all(&mut self, plan: &Plan, sink: &mut dyn Sink) -> io::Result<()> {
        for member in self.members.values_mut() {
            member.read(plan, &mut self.attributed, sink)?;
        }
        self.switches.report(plan, sink);
        Ok(())
    }

    /// The process of each thread that has not ended.
    pub(super) fn pids(&self) -> impl Iterator<Item = i32> {
        self.members.values().filter(|member| member.ended.is_none()).map(|member| member.task.pid)
    }

    /// After a loss there may be threads that we do not know of.
    pub(super) fn has_ended(&self) -> bool {
        self.members.is_empty() && self.lost_records() == 0
    }

    /// Before Linux 6.0 a loss is told only once a later record has found room, so a full ring
    /// counts as one.
    pub(super) fn lost_records(&self) -> u64 {
        let lost = self.watchers.iter().map(|watcher| watcher.read().ok()?.1);
        let full_rings = || self.rings.iter().filter(|ring| ring.was_full).count() as u64;
        self.lost.max(lost.sum::<Option<u64>>().unwrap_or_else(full_rings))
    }

    /// Sends the part of the total that has no owner yet. Returns the number of threads that it may
    /// belong to, unless that leaves no doubt.
    pub(super) fn send_remainder(self, plan: &Plan, sink: &mut dyn Sink) -> io::Result<u64> {
        let unread: Vec<_> = self.members.values().filter(|member| !member.is_root).collect();
        let count = self.unread + unread.len() as u64;
        let has_lost = self.lost_records() > 0;
        if count == 0 && !has_lost {
            return Ok(0);
        }
        let mut totals = vec![Reading::default(); plan.events.len()];
        for counters in &self.inherited {
            let readings = counters.iter().map(|(event, counter)| Ok((*event, counter.read()?.0)));
            let readings = add_up_cpus(plan, &readings.collect::<io::Result<Vec<_>>>()?);
            for (total, reading) in totals.iter_mut().zip(readings) {
                total.add(reading);
            }
        }
        counters::correct_times(plan, &mut totals);
        let rest =
            totals.iter().zip(&self.attributed).map(|(&total, &part)| remainder(total, part));
        let rest: Vec<_> = rest.collect();
        let (owner, doubtful) = match unread[..] {
            [only] if count == 1 && !has_lost => (Owner::Task(only.task), 0),
            _ => (Owner::Unknown, count),
        };
        Ok(if counters::send(plan, owner, &rest, sink) { doubtful } else { 0 })
    }
}

/// An event's counters on all CPUs are enabled for the same time, and run one at a time.
fn add_up_cpus(plan: &Plan, readings: &[(usize, Reading)]) -> Vec<Reading> {
    let mut totals = vec![Reading::default(); plan.events.len()];
    for &(event, reading) in readings {
        let total = &mut totals[event];
        total.value += reading.value;
        total.running += reading.running;
        total.enabled = total.enabled.max(reading.enabled).max(total.running);
    }
    totals
}

/// Counters that took turns on the hardware ran at different times, so their estimates are subtracted.
fn remainder(total: Reading, part: Reading) -> Reading {
    let rest = total.without(part);
    if total.running == total.enabled && part.running == part.enabled {
        return rest;
    }
    let estimate = |reading: Reading| scale(reading.value, reading.enabled, reading.running);
    let counted_share = |amount| scale(amount, total.running, total.enabled);
    Reading {
        value: counted_share(estimate(total).saturating_sub(estimate(part))),
        enabled: rest.enabled,
        running: counted_share(rest.enabled),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_remainder_of_multiplexed_counters_is_that_of_their_estimates() {
        let total = Reading { value: 500, enabled: 100, running: 50 };
        let part = Reading { value: 600, enabled: 80, running: 60 };
        let rest = remainder(total, part);
        assert_eq!((rest.value, rest.enabled, rest.running), (100, 20, 10));
    }
}
