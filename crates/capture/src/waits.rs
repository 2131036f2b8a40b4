//! Pairs the start of each wait with its end. A thread waits for one thing at a time.

use foldhash::HashMap;

use crate::{Kind, LabelsId, Measure, Metric, Owner, Series, SeriesId, Sink, Stack, StackId, Unit};

/// The series that a [`Pairing`] fills.
pub(crate) fn series(has_stacks: bool) -> Series {
    let mut series = Series::new("waits", Kind::Waits, Unit::Nanoseconds);
    series.has_times = true;
    series.has_stacks = has_stacks;
    series.metrics = vec![Metric::LongestWait, Metric::OpenWaits, Metric::OpenTime];
    series
}

/// A wait that has begun.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Wait {
    pub owner: Owner,
    /// Nanoseconds since the capture's start.
    pub start: u64,
    pub labels: Option<LabelsId>,
    pub stack: Option<StackId>,
}

/// The waits in progress, by a number that the caller gives each thread.
#[derive(Debug)]
pub(crate) struct Pairing {
    series: SeriesId,
    open: HashMap<u32, Option<Wait>>,
    doubled: u64,
}

impl Pairing {
    pub(crate) fn new(series: SeriesId) -> Self {
        Self { series, open: HashMap::default(), doubled: 0 }
    }

    /// What `thread` is waiting for now.
    pub(crate) fn current(&self, thread: u32) -> Option<&Wait> {
        self.open.get(&thread)?.as_ref()
    }

    /// Begins a wait. An earlier one that never ended has no known length, so it is dropped,
    /// counted for [`Pairing::finish`]'s warning and returned.
    pub(crate) fn begin(&mut self, thread: u32, wait: Wait) -> Option<Wait> {
        let dropped = self.open.entry(thread).or_default().replace(wait);
        self.doubled += u64::from(dropped.is_some());
        dropped
    }

    /// Ends the thread's wait and sends it. Returns `false` if there was none.
    pub(crate) fn end(&mut self, thread: u32, time: u64, sink: &mut dyn Sink) -> bool {
        let Some(wait) = self.take(thread) else { return false };
        let length = time.saturating_sub(wait.start);
        sink.measure(&self.measure(wait, 1, length, &[(Metric::LongestWait, length)]));
        true
    }

    /// Sends the thread's wait, if any, as one that was still open at `time`.
    pub(crate) fn leave_open(&mut self, thread: u32, time: u64, sink: &mut dyn Sink) {
        let Some(wait) = self.take(thread) else { return };
        let metrics = [(Metric::OpenWaits, 1), (Metric::OpenTime, time.saturating_sub(wait.start))];
        sink.measure(&self.measure(wait, 0, 0, &metrics));
    }

    /// Forgets the thread's wait, as for a call that turned out not to block.
    pub(crate) fn take(&mut self, thread: u32) -> Option<Wait> {
        self.open.get_mut(&thread)?.take()
    }

    /// Sends the waits that are open at the capture's end. Returns the warning on doubled waits.
    pub(crate) fn finish(mut self, time: u64, sink: &mut dyn Sink) -> Option<String> {
        let mut threads: Vec<u32> = self.open.keys().copied().collect();
        threads.sort_unstable();
        for thread in threads {
            self.leave_open(thread, time, sink);
        }
        (self.doubled > 0).then(|| {
            format!(
                "{} wait(s) began while the thread was already waiting; \
                 the earlier wait has no known end and is left out",
                self.doubled
            )
        })
    }

    fn measure<'a>(
        &self,
        wait: Wait,
        count: u64,
        length: u64,
        metrics: &'a [(Metric, u64)],
    ) -> Measure<'a> {
        Measure {
            time: Some(wait.start),
            metrics,
            labels: wait.labels,
            stack: wait.stack.map_or(Stack::None, Stack::Defined),
            ..Measure::new(self.series, wait.owner, count, length)
        }
    }
}
