//! Wall-clock time, from switch records or the scheduler's tracepoints.

mod kernel_ids;
mod roles;
mod threads;

use std::mem;
use std::time::Duration;

use self::kernel_ids::KernelIds;
use self::roles::{Role, Roles};
use self::threads::{Place, Stretch, Threads};
use super::record::Record;
use super::sample::Sample;
use super::session::Session;
use crate::fields::Fields;
use crate::{Kind, Measure, Owner, Series, SeriesId, Task, TaskId, Unit};

/// The bits of `prev_state` that mean a sleep of some sort, and those that mean the thread's end.
const SLEEPING: u64 = 0xff;
const DEAD: u64 = 0x30;
/// A measure has a hit for each millisecond, as if it had been sampled.
const PERIOD: u64 = 1_000_000;

pub(super) struct Wall {
    series: SeriesId,
    roles: Roles,
    threads: Threads,
    kernel_ids: KernelIds,
    /// The nanoseconds of each state that have not made a hit yet.
    remainders: [u64; 4],
}

impl Wall {
    /// `None` if the sample's raw data is too short.
    fn sample(
        &mut self,
        role: Role,
        (task, time): (TaskId, u64),
        raw: Fields<'_>,
        record: &Record<'_>,
    ) -> Option<()> {
        match role {
            Role::Running { interval } => {
                self.threads.meet(task);
                self.threads.sample(task.tid, time, interval);
            }
            Role::Leaving => {
                self.threads.meet(task);
                self.threads.leave_from(task.tid, record.bytes);
            }
            Role::WakeUp { pid } => {
                if let Some(tid) = self.kernel_ids.tid(pid.read(raw)? as i32) {
                    self.threads.wake(tid, time);
                }
            }
            Role::Switch { prev_pid, prev_state, next_pid } => {
                let (previous, state) = (prev_pid.read(raw)? as i32, prev_state.read(raw)?);
                self.threads.meet(task);
                if let Some(arrival) = self.kernel_ids.learn(previous, task.tid) {
                    self.threads.switch_in(task.tid, arrival);
                }
                self.threads.leave_from(task.tid, record.bytes);
                if state & DEAD != 0 {
                    self.kernel_ids.forget(previous);
                    self.threads.end(task.tid, time);
                }
                if !self.roles.has_switch_records {
                    self.threads.switch_out(task.tid, time, state & SLEEPING == 0);
                    self.arrive(next_pid.read(raw)? as i32, time);
                }
            }
        }
        Some(())
    }

    fn arrive(&mut self, kernel_id: i32, time: u64) {
        match self.kernel_ids.tid(kernel_id).filter(|&tid| self.threads.knows(tid)) {
            Some(tid) => self.threads.switch_in(tid, time),
            None => self.kernel_ids.note_arrival(kernel_id, time),
        }
    }

    fn measure(&mut self, stretch: &Stretch) -> Measure<'static> {
        let remainder = &mut self.remainders[stretch.state as usize];
        let time = stretch.weight.saturating_add(*remainder);
        *remainder = time % PERIOD;
        Measure {
            time: Some(stretch.during.start),
            duration: Some(stretch.during.end - stretch.during.start),
            state: Some(stretch.state),
            ..Measure::new(self.series, Owner::Task(stretch.task), time / PERIOD, stretch.weight)
        }
    }
}

impl Session<'_> {
    /// Tells the sink of the series, if the events give one.
    pub(super) fn announce_wall(&mut self) {
        let roles = match Roles::of(&self.events.all, &self.tracepoints) {
            Ok(Some(roles)) if self.events.can_be_ordered() => roles,
            Ok(_) => return,
            Err(warning) => {
                self.why_no_wall = Some(warning);
                return;
            }
        };
        let wall = match self.wall.take() {
            Some(wall) => Wall { roles, ..*wall },
            None => Wall {
                series: self.events.new_series(),
                roles,
                threads: Threads::default(),
                kernel_ids: KernelIds::default(),
                remainders: [0; 4],
            },
        };
        let wall = self.wall.insert(Box::new(wall));
        wall.threads.expects_samples = wall.roles.samples_running();
        wall.threads.expects_wake_ups = wall.roles.has_wake_ups();
        let series = Series {
            period: Some(PERIOD),
            has_times: true,
            has_stacks: wall.roles.has_stacks,
            ..Series::new("wall", Kind::Samples, Unit::Nanoseconds)
        };
        self.sink.series(wall.series, &series);
    }

    #[inline(never)]
    pub(super) fn wall_sample(&mut self, record: &Record<'_>, event: usize, time: Option<u64>) {
        let Some(wall) = &mut self.wall else { return };
        let Some(role) = wall.roles.get(event) else { return };
        let taken = Sample::parse(record.body(), &self.events.all[event].attr).and_then(|sample| {
            wall.sample(role, sample.task.zip(time)?, self.endian.fields(sample.raw), record)
        });
        self.skipped.samples_of_no_event += u64::from(taken.is_none());
        self.send_stretches(Some(record));
    }

    pub(super) fn wall_switch(&mut self, task: TaskId, time: u64, out: bool, is_preempted: bool) {
        let Some(wall) = self.wall.as_mut().filter(|wall| wall.roles.has_switch_records) else {
            return;
        };
        wall.threads.meet(task);
        if out {
            wall.threads.switch_out(task.tid, time, is_preempted);
        } else {
            wall.threads.switch_in(task.tid, time);
        }
        self.send_stretches(None);
    }

    /// Call it before the sink hears of the step. One without a time was made up by perf.
    pub(super) fn wall_task(&mut self, step: &Task<'_>, time: Option<u64>) {
        let Some(wall) = &mut self.wall else { return };
        match (*step, time) {
            (Task::Start { task, .. }, Some(time)) => wall.threads.start(task, time),
            (Task::Exec(task, _), Some(time)) => wall.threads.exec(task, time),
            (Task::End(task), time) => wall.threads.end(task.tid, time.unwrap_or(0)),
            (Task::Start { task, .. } | Task::Exec(task, _) | Task::Name(task, _), _) => {
                wall.threads.meet(task);
            }
        }
        self.send_stretches(None);
    }

    /// Sends every thread's time up to `time`.
    pub(super) fn settle_wall(&mut self, time: u64) {
        let Some(wall) = &mut self.wall else { return };
        wall.threads.settle_all(time);
        self.send_stretches(None);
    }

    /// Whether some of the threads' time is missing or may have the wrong state.
    pub(super) fn wall_has_gaps(&self) -> bool {
        self.wall.as_ref().is_some_and(|wall| {
            wall.threads.unaccounted > 0 || self.losses.by_event().next().is_some()
        })
    }

    pub(super) fn wall_warnings(&self) -> Vec<String> {
        let Some(wall) = &self.wall else {
            return Vec::from_iter(self.why_no_wall.map(str::to_owned));
        };
        let mut warnings = Vec::new();
        let lost = self.losses.by_event().fold(0, |sum, (_, count)| count.saturating_add(sum));
        if lost > 0 {
            warnings.push(format!(
                "the kernel dropped {lost} records, so some time may have the wrong state or stack"
            ));
        }
        if wall.threads.unaccounted > 0 {
            warnings.push(format!(
                "{:.1?} of the threads' time is left out, because the switches in it are missing",
                Duration::from_nanos(wall.threads.unaccounted)
            ));
        }
        let unseen = wall.threads.unseen();
        if unseen > 0 {
            warnings.push(format!("{unseen} thread(s) that never switched are left out"));
        }
        if self.needs.stacks && !wall.roles.samples_leaving() {
            warnings.push(
                "waiting has no stacks, because no sample was taken at the switches; \
                 `perf record -g -e sched:sched_switch` takes them, usually only as root"
                    .into(),
            );
        }
        warnings
    }

    fn send_stretches(&mut self, at_hand: Option<&Record<'_>>) {
        let Some(mut wall) = self.wall.take() else { return };
        let mut stretches = mem::take(&mut wall.threads.stretches);
        for stretch in stretches.drain(..).filter(|stretch| stretch.weight > 0) {
            let measure = wall.measure(&stretch);
            let sample = match &stretch.place {
                Place::Unknown => None,
                Place::Sampled => at_hand.copied(),
                Place::Left(bytes) => Record::frame(bytes, self.endian).ok(),
            };
            if sample.and_then(|sample| self.send_with_stack_of(&sample, measure)).is_none() {
                self.sink.measure(&measure);
            }
        }
        wall.threads.stretches = stretches;
        self.wall = Some(wall);
    }

    fn send_with_stack_of(&mut self, record: &Record<'_>, measure: Measure<'static>) -> Option<()> {
        let event = self.events.of_sample(record)?;
        let sample = Sample::parse(record.body(), &self.events.all[event].attr)?;
        self.hit(|| Measure { cpu: sample.cpu, ..measure }, &sample, event, record.mode());
        Some(())
    }
}
