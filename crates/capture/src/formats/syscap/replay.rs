//! The second pass: sends samples and allocations in time order.

use super::HEADER_SIZE;
use super::frame::{self, Frame};
use super::heap::{Ending, Heaps, Origin};
use super::processes::{Effect, Processes};
use super::sizes::ThreadSizes;
use super::survey::Survey;
use crate::callchain::{self, Callchain};
use crate::fields::Endian;
use crate::formats::is_checkpoint_due;
use crate::input::{Mapped, read_ahead};
use crate::ledger::live_metrics;
use crate::stack_ids::StackIds;
use crate::time_order::{Queue, Receiver};
use crate::{Chain, Map, Measure, Needs, Owner, SeriesId, Sink, Stack, TaskId};

pub(super) struct Replay<'a, 's> {
    endian: Endian,
    start: u64,
    needs: &'s Needs,
    sink: &'s mut dyn Sink,
    wants_checkpoints: bool,
    samples: Option<SeriesId>,
    allocations: Option<SeriesId>,
    processes: Processes<'a>,
    callchain: Callchain,
    stack_ids: StackIds,
    heaps: Heaps,
}

impl<'a, 's> Replay<'a, 's> {
    pub(super) fn run(
        file: &'a Mapped,
        endian: Endian,
        start: u64,
        survey: Survey<'a>,
        [samples, allocations]: [Option<SeriesId>; 2],
        needs: &'s Needs,
        sink: &'s mut dyn Sink,
    ) {
        let processes = Processes::new(survey.history);
        let (callchain, stack_ids, heaps) = Default::default();
        let mut replay = Self {
            endian,
            start,
            needs,
            wants_checkpoints: sink.next_checkpoint().is_some(),
            sink,
            samples,
            allocations,
            processes,
            callchain,
            stack_ids,
            heaps,
        };
        if samples.is_some() {
            // The file has no map of the kernel, but marks which addresses are the kernel's.
            replay.sink.map(&Map::new(None, 0..u64::MAX, 0, b"[kernel.kallsyms]"));
        }
        let sums =
            survey.sizes.map(|sizes| sizes.into_threads()).filter(|sums| replay.can_use(sums));
        match (sums, allocations) {
            (Some(sums), Some(series)) => replay.send_sums(&sums, series),
            _ if samples.or(allocations).is_some() => replay.send_frames(file, survey.end),
            _ => {}
        }
        if replay.sink.is_done() {
            return;
        }
        if let Some(series) = allocations {
            let ending = Ending { series, has_times: needs.follows_heap(), exit: None };
            replay.heaps.close_all(ending, replay.sink);
        }
        replay.advance_history(u64::MAX);
    }

    /// Sums have no time, so each must belong to one process under one name.
    fn can_use(&self, sums: &[ThreadSizes]) -> bool {
        let changes =
            |sum: &ThreadSizes| self.processes.changes_during(sum.task.pid, sum.first..=sum.last);
        self.samples.is_none() && !self.wants_checkpoints && !sums.iter().any(changes)
    }

    fn send_sums(&mut self, sums: &[ThreadSizes], series: SeriesId) {
        for thread in sums {
            self.advance(thread.task, thread.first);
            for (size, count) in thread.sorted() {
                if self.sink.is_done() {
                    return;
                }
                self.sink.measure(
                    &Origin { task: thread.task, size, stack: None }.measure(series, count),
                );
            }
        }
    }

    fn send_frames(&mut self, file: &Mapped, end: usize) {
        let mut queue = Queue::default();
        let place = queue.add_file(file);
        let mut offset = HEADER_SIZE;
        while let Ok(frame) = Frame::parse(&file.bytes()[offset..end], self.endian) {
            if self.is_needed(&frame) {
                queue.push(place, offset, offset + frame.length, frame.time);
                queue.relieve(self);
            } else {
                queue.pass_over(place, offset, offset + frame.length);
            }
            read_ahead(&file.bytes()[offset..]);
            file.passed(offset, frame.length);
            offset += frame.length;
        }
        queue.deliver_until(u64::MAX, self);
    }

    #[inline]
    fn is_needed(&self, frame: &Frame<'_>) -> bool {
        match frame.kind {
            frame::SAMPLE => self.samples.is_some(),
            frame::ALLOCATION => self.allocations.is_some(),
            _ => false,
        }
    }

    #[inline]
    fn advance(&mut self, task: TaskId, time: u64) {
        self.advance_history(time);
        self.processes.meet(task, self.sink);
    }

    #[inline]
    fn advance_history(&mut self, time: u64) {
        self.processes.advance(time, self.sink, |effect, sink| {
            let has_times = self.needs.follows_heap();
            if let Effect::Remapped(pid) | Effect::Replaced(pid) = effect {
                self.stack_ids.forget(pid);
            }
            let ended = match effect {
                Effect::Replaced(pid) => Some(pid),
                Effect::Exited(pid) if has_times => Some(pid),
                _ => None,
            };
            if let (Some(pid), Some(series)) = (ended, self.allocations) {
                let exit = Some(time.saturating_sub(self.start));
                self.heaps.close(pid, Ending { series, has_times, exit }, sink);
            }
        });
    }

    fn sample(&mut self, frame: &Frame<'_>, series: SeriesId) -> Option<()> {
        let (task, stack) = frame.sample()?;
        self.advance(task, frame.time);
        if self.needs.stacks {
            self.callchain.set(stack, self.endian);
        } else {
            self.callchain.set(callchain::up_to_first_address(stack, self.endian), self.endian);
        }
        self.sink.measure(&Measure {
            time: Some(frame.time.saturating_sub(self.start)),
            stack: Stack::Chain(self.callchain.as_chain()),
            ..Measure::new(series, Owner::Task(task), 1, 1)
        });
        Some(())
    }

    fn allocation(&mut self, frame: &Frame<'_>, series: SeriesId) -> Option<()> {
        let frame::Allocation { task, address, size, stack } = frame.allocation()?;
        let time = frame.time.saturating_sub(self.start);
        let follows_heap = self.needs.follows_heap();
        let Some(size) = size else {
            if let Some(freed) = self.heaps.free(task, address).filter(|_| follows_heap) {
                freed.send_free(series, time, self.sink);
            }
            return Some(());
        };
        self.advance(task, frame.time);
        let chain = self.needs.stacks.then(|| {
            self.callchain.set(stack, self.endian);
            let user = match &self.callchain.user[..] {
                [first, callers @ ..] if self.processes.is_wrapper(task.pid, *first) => callers,
                all => all,
            };
            Chain { user, starts_at_return: true, ..Chain::default() }
        });
        let mut origin = Origin { task, size, stack: None };
        let mut stack = chain.map_or(Stack::None, Stack::Chain);
        if self.needs.frees {
            origin.stack = chain.map(|chain| self.stack_ids.define(task.pid, chain, self.sink));
            stack = origin.stack.map_or(Stack::None, Stack::Defined);
            if let Some(freed) = self.heaps.allocate(origin, address).filter(|_| follows_heap) {
                freed.send_free(series, time, self.sink);
            }
        }
        let live = live_metrics(1, size);
        let metrics = if follows_heap { &live[..] } else { &[] };
        self.sink.measure(&Measure {
            time: Some(time),
            metrics,
            stack,
            ..origin.measure(series, 1)
        });
        Some(())
    }
}

impl Receiver for Replay<'_, '_> {
    #[inline]
    fn time_of(&self, bytes: &[u8]) -> Option<u64> {
        let frame = Frame::parse(bytes, self.endian).ok()?;
        Some(if self.is_needed(&frame) { frame.time } else { 0 })
    }

    #[inline]
    fn receive(&mut self, bytes: &[u8], _: u64) -> Option<usize> {
        let frame = Frame::parse(bytes, self.endian).ok()?;
        let time = frame.time.saturating_sub(self.start);
        if self.wants_checkpoints && self.is_needed(&frame) && is_checkpoint_due(time, self.sink) {
            self.advance_history(frame.time.saturating_sub(1));
            self.sink.checkpoint(time);
        }
        if self.sink.is_done() {
            // The queue then drops the rest of the run.
            return None;
        }
        match (frame.kind, self.samples, self.allocations) {
            (frame::SAMPLE, Some(series), _) => self.sample(&frame, series)?,
            (frame::ALLOCATION, _, Some(series)) => self.allocation(&frame, series)?,
            _ => {}
        }
        Some(frame.length)
    }
}
