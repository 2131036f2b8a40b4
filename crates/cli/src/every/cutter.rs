//! Divides a recorder's events into periods, each with a time that starts at 0.

use std::time::Duration;

use proftally_capture::{
    Counter, Definition, Frame, FrameId, Frames, Label, LabelsId, Map, Measure, Owner, Series,
    SeriesId, Sink, StackId, Symbols, Task, Thread, ThreadId,
};

/// Passes every event on to a sink, and ends a period at the checkpoint that is due for it.
pub(super) struct Cutter<'a, S> {
    sink: &'a mut S,
    length: u64,
    /// When the recording will end, if that is known. The end closes the last period by itself.
    duration: Option<Duration>,
    /// The start of the present period, in nanoseconds since that of the recording.
    start: u64,
    end_period: &'a mut dyn FnMut(&mut S, u64),
    is_done: &'a dyn Fn() -> bool,
}

impl<'a, S> Cutter<'a, S> {
    pub(super) fn new(
        sink: &'a mut S,
        length: u64,
        duration: Option<Duration>,
        end_period: &'a mut dyn FnMut(&mut S, u64),
        is_done: &'a dyn Fn() -> bool,
    ) -> Self {
        Self { sink, length, duration, start: 0, end_period, is_done }
    }

    fn end_of_period(&self) -> Option<u64> {
        // Periods end at multiples of their length, so a late one does not move the rest.
        let due = (self.start / self.length + 1).checked_mul(self.length)?;
        self.duration.is_none_or(|end| Duration::from_nanos(due) < end).then_some(due)
    }

    /// A wait that ends in this period may have begun in an earlier one.
    fn in_period(&self, time: Option<u64>) -> Option<u64> {
        time.map(|time| time.saturating_sub(self.start))
    }
}

impl<S: Sink> Sink for Cutter<'_, S> {
    fn next_checkpoint(&self) -> Option<u64> {
        let wanted = self.sink.next_checkpoint().map(|time| time.saturating_add(self.start));
        self.end_of_period().into_iter().chain(wanted).min()
    }

    fn checkpoint(&mut self, time: u64) {
        self.sink.checkpoint(time.saturating_sub(self.start));
        if self.end_of_period().is_some_and(|due| due <= time) {
            (self.end_period)(self.sink, time);
            self.start = time;
        }
    }

    fn is_done(&self) -> bool {
        (self.is_done)()
    }

    fn measure(&mut self, measure: &Measure<'_>) {
        let mut shifted = *measure;
        shifted.time = self.in_period(measure.time);
        let earlier_part = measure.time.map_or(0, |time| self.start.saturating_sub(time));
        shifted.duration = measure.duration.map(|length| length.saturating_sub(earlier_part));
        self.sink.measure(&shifted);
    }

    fn counter(&mut self, counter: &Counter) {
        let mut shifted = *counter;
        shifted.time = self.in_period(counter.time);
        self.sink.counter(&shifted);
    }

    fn series(&mut self, id: SeriesId, series: &Series) {
        self.sink.series(id, series);
    }

    fn start(&mut self, clock: u64) {
        self.sink.start(clock);
    }

    fn task(&mut self, task: &Task<'_>) {
        self.sink.task(task);
    }

    fn map(&mut self, map: &Map<'_>) {
        self.sink.map(map);
    }

    fn symbols(&mut self, symbols: &Symbols<'_>) {
        self.sink.symbols(symbols);
    }

    fn define_thread(&mut self, id: ThreadId, thread: &Thread<'_>) {
        self.sink.define_thread(id, thread);
    }

    fn define_frame(&mut self, id: FrameId, frame: &Frame<'_>) {
        self.sink.define_frame(id, frame);
    }

    fn define_stack(&mut self, id: StackId, frames: &Frames<'_>) {
        self.sink.define_stack(id, frames);
    }

    fn define_labels(&mut self, id: LabelsId, labels: &[Label<'_>]) {
        self.sink.define_labels(id, labels);
    }

    fn forget(&mut self, definition: Definition) {
        self.sink.forget(definition);
    }

    fn lost(&mut self, series: SeriesId, owner: Owner, count: u64) {
        self.sink.lost(series, owner, count);
    }
}
