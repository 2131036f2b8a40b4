//! Reduces the events of one capture or recording to a count for each thread and event.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use proftally_capture::{Counter, Kind, Measure, Owner, Series, SeriesId, Sink, Task, TaskId};

use crate::count::Count;

/// One thread's life. A later thread with the same ids is another one.
#[derive(Clone, Debug, Default)]
pub(crate) struct Thread {
    pub(crate) pid: Option<i32>,
    pub(crate) tid: Option<i32>,
    /// Its last name.
    pub(crate) name: Option<Arc<str>>,
    /// The index of its process's first thread, which has the process's name.
    pub(crate) leader: Option<usize>,
}

/// Counts by series and thread, with the order in which each first had one.
#[derive(Default)]
pub(crate) struct Grid {
    columns: Vec<Vec<Option<Count>>>,
    pub(crate) series_order: Vec<usize>,
    pub(crate) thread_order: Vec<usize>,
}

impl Grid {
    pub(crate) fn get(&self, series: usize, thread: usize) -> Option<Count> {
        *self.columns.get(series)?.get(thread)?
    }

    pub(crate) fn has_thread(&self, thread: usize) -> bool {
        self.series_order.iter().any(|&series| self.get(series, thread).is_some())
    }

    fn add(&mut self, series: SeriesId, thread: usize, count: Count) {
        let series = series.0 as usize;
        if self.get(series, thread).is_none() && !self.has_thread(thread) {
            self.thread_order.push(thread);
        }
        let column = slot(&mut self.columns, series);
        if column.is_empty() {
            self.series_order.push(series);
        }
        slot(column, thread).get_or_insert_default().add(count);
    }
}

#[derive(Default)]
pub(crate) struct Tally {
    /// By id; a reader may leave gaps.
    pub(crate) series: Vec<Option<Series>>,
    pub(crate) threads: Vec<Thread>,
    pub(crate) readings: Grid,
    /// Sums of sample periods, which stand in where there are no readings.
    pub(crate) samples: Grid,
    pub(crate) has_readings: bool,
    /// Some count covers a thread's whole life, so that no time window can be cut from it.
    pub(crate) has_untimed_readings: bool,
    pub(crate) has_untimed_samples: bool,
    /// Two threads may have the same ids.
    pub(crate) has_reused_ids: bool,
    pub(crate) lost_samples: u64,
    window: Option<Range<u64>>,
    current: HashMap<TaskId, usize>,
    defined: Vec<usize>,
}

const UNKNOWN: TaskId = TaskId { pid: -1, tid: -1 };

impl Tally {
    /// Keeps only what lies in `window`, in nanoseconds since the capture's start.
    pub(crate) fn new(window: Option<Range<u64>>) -> Self {
        Self { window, ..Self::default() }
    }

    fn is_kept(&self, time: Option<u64>) -> bool {
        self.window.as_ref().zip(time).is_none_or(|(window, time)| window.contains(&time))
    }

    fn owner(&mut self, owner: Owner) -> usize {
        match owner {
            Owner::Task(task) => self.thread(task),
            Owner::Defined(id) if (id.0 as usize) < self.defined.len() => {
                self.defined[id.0 as usize]
            }
            _ => self.thread(UNKNOWN),
        }
    }

    fn thread(&mut self, task: TaskId) -> usize {
        self.current.get(&task).copied().unwrap_or_else(|| self.begin(task, None))
    }

    fn begin(&mut self, task: TaskId, name: Option<Arc<str>>) -> usize {
        let [pid, tid] = [task.pid, task.tid].map(|id| (id != -1).then_some(id));
        let leader = match pid {
            Some(pid) if pid != task.tid => Some(self.thread(TaskId { pid, tid: pid })),
            _ => pid.map(|_| self.threads.len()),
        };
        self.threads.push(Thread { pid, tid, name, leader });
        self.has_reused_ids |= self.current.insert(task, self.threads.len() - 1).is_some();
        self.threads.len() - 1
    }
}

impl Sink for Tally {
    fn series(&mut self, id: SeriesId, series: &Series) {
        *slot(&mut self.series, id.0 as usize) = Some(series.clone());
    }

    fn task(&mut self, event: &Task<'_>) {
        match *event {
            Task::Start { task, parent } => {
                let name = self.current.get(&parent).and_then(|&it| self.threads[it].name.clone());
                self.begin(task, name);
            }
            Task::Name(task, name) | Task::Exec(task, name) => {
                let thread = self.thread(task);
                self.threads[thread].name = text(name);
            }
            _ => {}
        }
    }

    fn define_thread(
        &mut self,
        _: proftally_capture::ThreadId,
        it: &proftally_capture::Thread<'_>,
    ) {
        let thread = Thread { pid: it.pid, tid: it.tid, name: text(it.name), leader: None };
        // The process's name may come without its first thread, so it gets a stand-in.
        self.threads.push(Thread { name: text(it.process), ..thread.clone() });
        self.has_reused_ids = true;
        self.defined.push(self.threads.len());
        self.threads.push(Thread { leader: Some(self.threads.len() - 1), ..thread });
    }

    fn measure(&mut self, measure: &Measure<'_>) {
        let series = self.series.get(measure.series.0 as usize).and_then(Option::as_ref);
        if series.is_some_and(|series| series.kind == Kind::Samples) && self.is_kept(measure.time) {
            self.has_untimed_samples |= measure.time.is_none();
            let thread = self.owner(measure.owner);
            self.samples.add(measure.series, thread, Count::sampled(measure.weight));
        }
    }

    fn counter(&mut self, counter: &Counter) {
        self.has_readings = true;
        self.has_untimed_readings |= counter.time.is_none();
        if self.is_kept(counter.time) {
            let (enabled, running) = counter.enabled.zip(counter.running).unwrap_or_default();
            let thread = self.owner(counter.owner);
            self.readings.add(counter.series, thread, Count::read(counter.value, enabled, running));
        }
    }

    fn lost(&mut self, _: SeriesId, _: Owner, count: u64) {
        self.lost_samples = self.lost_samples.saturating_add(count);
    }
}

fn text(name: &[u8]) -> Option<Arc<str>> {
    (!name.is_empty()).then(|| String::from_utf8_lossy(name).into())
}

/// The item at `index`, after adding default ones up to it.
pub(crate) fn slot<T: Default>(items: &mut Vec<T>, index: usize) -> &mut T {
    if items.len() <= index {
        items.resize_with(index + 1, T::default);
    }
    &mut items[index]
}
