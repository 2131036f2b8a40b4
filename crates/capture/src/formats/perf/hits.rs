//! What a sample stands for: a hit, one for each member of its group, a time off the CPU, or a
//! step of a futex call.

use super::attr::{Flag, field};
use super::record::{Mode, Record};
use super::sample::Sample;
use super::session::Session;
use super::stack::{self, End};
use crate::{Measure, Metric, Owner, Stack, ThreadState};

impl Session<'_> {
    #[inline]
    pub(super) fn sample(&mut self, record: &Record<'_>, time: Option<u64>) -> Option<()> {
        let index = self.events.of_sample(record)?;
        let mut sample = Sample::default();
        sample.fill(record.body(), &self.events.all[index].attr)?;
        if self.needs_waits {
            self.futex_call(&sample, index, record.mode(), time);
        }

        if self.wall.is_some() {
            self.wall_sample(record, index, time);
            return Some(());
        }

        let event = &self.events.all[index];
        if event.is_off_cpu {
            self.off_cpu_time(&sample, index, time);
            return Some(());
        }
        let owner = sample.task.map_or(Owner::Unknown, Owner::Task);
        let period = sample.period.unwrap_or(event.period);
        let (series, cpu) = (event.series, sample.cpu);
        let new_hit =
            |series, weight| Measure { time, cpu, ..Measure::new(series, owner, 1, weight) };
        let Some(readings) = &sample.readings else {
            self.hit(|| new_hit(series, period), &sample, index, record.mode());
            return Some(());
        };
        for reading in readings.iter() {
            let member = reading
                .id
                .map_or((!readings.is_group()).then_some(index), |id| self.events.with_id(id));
            let Some(member) = member.map(|member| &self.events.all[member]) else {
                self.skipped.samples_of_no_event += 1;
                continue;
            };
            let weight = self.counters.take(member, sample.task, time, reading, self.sink);
            if weight > 0 && !member.is_dummy() {
                let series = member.series;
                self.hit(|| new_hit(series, weight), &sample, index, record.mode());
            }
        }
        Some(())
    }

    #[inline(never)]
    fn off_cpu_time(&mut self, sample: &Sample<'_>, index: usize, time: Option<u64>) {
        let event = &self.events.all[index];
        let unpacked;
        let sample = match &self.off_cpu {
            Some(off_cpu) if event.attr.has(field::RAW) => {
                unpacked = off_cpu.unpack(sample, self.endian);
                unpacked.as_ref()
            }
            _ => Some(sample),
        };
        let Some(sample) = sample else {
            self.skipped.samples_of_no_event += 1;
            return;
        };
        let owner = sample.task.map_or(Owner::Unknown, Owner::Task);
        let hit = Measure::new(event.series, owner, 1, sample.period.unwrap_or(event.period));
        let hit = Measure { time, state: Some(ThreadState::OffCpu), ..hit };
        self.hit(|| hit, sample, index, Mode::User);
    }

    fn futex_call(&mut self, sample: &Sample<'_>, event: usize, mode: Mode, time: Option<u64>) {
        let Ok(Some(futexes)) = &mut self.futexes else { return };
        let (Some(probe), Some(moment)) = (futexes.probe(event), sample.task.zip(time)) else {
            return;
        };
        let (attr, endian) = (&self.events.all[event].attr, self.endian);
        let has_stack = self.needs.stacks && attr.has(field::CALLCHAIN | field::STACK_USER);
        let stacks = has_stack.then_some(&mut self.stacks);
        let stack = || Some(stacks?.build(sample, attr, mode, endian));
        let taken = futexes.sample(probe, endian.fields(sample.raw), moment, stack, self.sink);
        self.skipped.samples_of_no_event += u64::from(taken.is_none());
    }

    /// Sends a hit with the stack of a sample that this event took. A measure is large, so it is
    /// made where it is sent from.
    #[inline(always)]
    pub(super) fn hit(
        &mut self,
        new_hit: impl FnOnce() -> Measure<'static>,
        sample: &Sample<'_>,
        event: usize,
        mode: Mode,
    ) {
        let attr = &self.events.all[event].attr;
        if !self.needs_samples || attr.is_dummy() {
            return;
        }
        if let (false, Some(ip)) = (self.needs.stacks, &sample.ip) {
            let stack = Stack::Chain(stack::innermost(ip, mode));
            return self.sink.measure(&Measure { stack, ..new_hit() });
        }
        let (mut chain, end) = self.stacks.build(sample, attr, mode, self.endian);
        // What a chain of frame pointers adds to a dump depends on the stacks before it.
        if let Some(dump) = &mut chain.dump
            && (attr.is(Flag::ExcludeUserCallchain) || !attr.has(field::CALLCHAIN))
        {
            dump.file = self.file.as_ref();
        }
        let metrics: &[_] = match (end, sample.task) {
            (End::Deferred(_), Some(task)) => {
                return self.deferred.hold(task.tid, new_hit(), &self.stacks.callchain, self.sink);
            }
            (End::Whole, _) => &[],
            _ => &[(Metric::CutStacks, 1)],
        };
        self.sink.measure(&Measure { stack: Stack::Chain(chain), metrics, ..new_hit() });
    }
}
