//! Reduces the events of one capture or recording to a count for each thread and event.

use std::ops::Range;

use proftally_capture::{
    Counter, Kind, Measure, Owner, Series, SeriesId, Sink, Task, TaskId, ThreadId,
};
use proftally_track::{FoldSchedule, Folding, OnExec, Thread, ThreadIndex, Tracker};

use crate::count::Count;
use crate::timeline::{Place, Timeline};

/// Counts by series and thread, with the order in which each first had one.
#[derive(Default)]
pub(crate) struct Grid {
    columns: Vec<Vec<Option<Count>>>,
    pub(crate) series_order: Vec<usize>,
    pub(crate) thread_order: Vec<usize>,
    /// For each thread, whether `thread_order` has it.
    is_listed: Vec<bool>,
}

impl Grid {
    pub(crate) fn get(&self, series: usize, thread: usize) -> Option<Count> {
        *self.columns.get(series)?.get(thread)?
    }

    pub(crate) fn has_thread(&self, thread: usize) -> bool {
        self.is_listed.get(thread) == Some(&true)
    }

    fn list_thread(&mut self, thread: usize) {
        if !std::mem::replace(slot(&mut self.is_listed, thread), true) {
            self.thread_order.push(thread);
        }
    }

    fn add(&mut self, series: SeriesId, thread: usize, count: Count) {
        let series = series.0 as usize;
        self.list_thread(thread);
        let column = slot(&mut self.columns, series);
        if column.is_empty() {
            self.series_order.push(series);
        }
        slot(column, thread).get_or_insert_default().add(count);
    }
}

pub(crate) struct Tally {
    /// By id; a reader may leave gaps.
    pub(crate) series: Vec<Option<Series>>,
    pub(crate) readings: Grid,
    /// Sums of sample periods, which stand in where there are no readings. From the first reading
    /// on, only their threads are listed.
    pub(crate) samples: Grid,
    pub(crate) has_readings: bool,
    /// Some count covers a thread's whole life, so that no time window can be cut from it.
    pub(crate) has_untimed_readings: bool,
    pub(crate) has_untimed_samples: bool,
    pub(crate) lost_samples: u64,
    /// With `--by time`, the same counts once more.
    pub(crate) timeline: Option<Timeline>,
    /// Nanoseconds to add to every time, so that captures with different starts line up.
    pub(crate) offset: u64,
    /// Threads that have ended are added up, once there are many. A recording has only readings.
    pub(crate) folding: Option<Folding>,
    folds: FoldSchedule,
    window: Option<Range<u64>>,
    tracker: Tracker,
}

const NO_TASK: TaskId = TaskId { pid: -1, tid: -1 };

impl Tally {
    /// Keeps only what lies in `window`, in nanoseconds since the capture's start.
    pub(crate) fn new(window: Option<Range<u64>>) -> Self {
        Self {
            series: Vec::new(),
            readings: Grid::default(),
            samples: Grid::default(),
            has_readings: false,
            has_untimed_readings: false,
            has_untimed_samples: false,
            lost_samples: 0,
            timeline: None,
            offset: 0,
            folding: None,
            folds: FoldSchedule::default(),
            window,
            tracker: Tracker::new(OnExec::Rename),
        }
    }

    /// Has the counts start again, and drops the threads that have exited. It returns a reading of
    /// 0 for each of the others, since a recorder sends none for a thread that sleeps throughout.
    pub(crate) fn end_period(&mut self) -> Vec<Counter> {
        let (ended, threads) = (std::mem::take(&mut self.readings), self.threads());
        let living = self.tracker.end_period(|_| false);
        let mut zeros = Vec::new();
        for &thread in ended.thread_order.iter().filter(|&&it| living[it].is_some()) {
            let owner = match threads[thread] {
                Thread { pid: Some(pid), tid: Some(tid), .. } => Owner::Task(TaskId { pid, tid }),
                _ => Owner::Unknown,
            };
            for &series in ended.series_order.iter().filter(|&&it| ended.get(it, thread).is_some())
            {
                zeros.push(Counter::new(SeriesId(series as u32), owner, 0));
            }
        }
        zeros
    }

    /// The threads, by the indexes that the grids use.
    pub(crate) fn threads(&self) -> Vec<Thread> {
        let known = |id: Option<i32>| id.filter(|&id| id != -1);
        let threads = self.tracker.threads();
        threads
            .map(|thread| Thread { pid: known(thread.pid), tid: known(thread.tid), ..thread })
            .collect()
    }

    fn fold_if_due(&mut self) {
        let is_due = self.folds.is_due(self.tracker.thread_count(), 0);
        let Some(folding) = self.folding.filter(|_| is_due) else { return };
        let former = std::mem::take(&mut self.readings);
        // A thread that has no count is not among a report's threads.
        let has_count = |ThreadIndex(thread)| Some(former.has_thread(thread as usize));
        let folded = self.tracker.fold_ended(folding, has_count);
        let threads = self.tracker.threads();
        let is_group: Vec<bool> = threads.map(|thread| thread.others > 0).collect();
        // Each thread has its own share of the time on a counter.
        let join = |thread: usize, count: Count| {
            let index = folded[thread].index.0 as usize;
            (index, if is_group[index] { count.scale() } else { count })
        };
        for &series in &former.series_order {
            for &thread in &former.thread_order {
                if let Some(count) = former.get(series, thread) {
                    let (thread, count) = join(thread, count);
                    self.readings.add(SeriesId(series as u32), thread, count);
                }
            }
        }
        if let Some(timeline) = &mut self.timeline {
            timeline.change_threads(join);
        }
        self.folds.restart(self.tracker.thread_count(), 0);
    }

    fn is_kept(&self, time: Option<u64>) -> bool {
        let time = time.map(|time| time.saturating_add(self.offset));
        self.window.as_ref().zip(time).is_none_or(|(window, time)| window.contains(&time))
    }

    fn add(&mut self, series: SeriesId, owner: Owner, time: Option<u64>, count: Count) {
        let (thread, is_sampled) = (self.owner(owner), count.is_sampled);
        if !is_sampled {
            self.readings.add(series, thread, count);
        } else if self.has_readings {
            self.samples.list_thread(thread);
        } else {
            self.samples.add(series, thread, count);
        }
        if let Some(timeline) = &mut self.timeline {
            let place = Place { is_sampled, thread, series: series.0 as usize };
            timeline.add(place, time.map(|time| time.saturating_add(self.offset)), count);
        }
    }

    fn owner(&mut self, owner: Owner) -> usize {
        let owner = if owner == Owner::Task(NO_TASK) { Owner::Unknown } else { owner };
        self.tracker.resolve(owner).thread.0 as usize
    }
}

impl Sink for Tally {
    fn series(&mut self, id: SeriesId, series: &Series) {
        *slot(&mut self.series, id.0 as usize) = Some(series.clone());
    }

    fn task(&mut self, event: &Task<'_>) {
        self.tracker.follow(event);
        // A thread's readings can come long after its end, when the tracker would have forgotten it.
        if let Task::Start { task, .. } | Task::Name(task, _) | Task::Exec(task, _) = *event {
            self.owner(Owner::Task(task));
        }
        self.fold_if_due();
    }

    fn define_thread(&mut self, id: ThreadId, thread: &proftally_capture::Thread<'_>) {
        self.tracker.define(id, thread);
    }

    fn measure(&mut self, measure: &Measure<'_>) {
        let series = self.series.get(measure.series.0 as usize).and_then(Option::as_ref);
        // The steps of a saved profile cannot be divided.
        let time = measure.time.filter(|_| measure.duration.is_none());
        if series.is_some_and(|series| series.kind == Kind::Samples) && self.is_kept(time) {
            self.has_untimed_samples |= time.is_none();
            self.add(measure.series, measure.owner, time, Count::sampled(measure.weight));
        }
    }

    fn counter(&mut self, counter: &Counter) {
        self.has_readings = true;
        self.has_untimed_readings |= counter.time.is_none();
        if self.is_kept(counter.time) {
            let (enabled, running) = counter.enabled.zip(counter.running).unwrap_or_default();
            let count = Count::read(counter.value, enabled, running);
            self.add(counter.series, counter.owner, counter.time, count);
        }
    }

    fn lost(&mut self, _: SeriesId, _: Owner, count: u64) {
        self.lost_samples = self.lost_samples.saturating_add(count);
    }
}

/// The item at `index`, after adding default ones up to it.
pub(crate) fn slot<T: Default>(items: &mut Vec<T>, index: usize) -> &mut T {
    if items.len() <= index {
        items.resize_with(index + 1, T::default);
    }
    &mut items[index]
}
