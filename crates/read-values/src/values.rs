//! The counts of one run, or of merged captures, in rows by the chosen keys.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::bail;
use foldhash::{HashMap, HashSet};
use proftally_capture::Unit;
use proftally_cli::{Filter, Task, event_matches};
use proftally_table::Content;
use proftally_track::{Steps, Thread};

use crate::count::Count;
use crate::keys::{Key, Keys};
use crate::tally::{Tally, slot};
use crate::timeline::Place;

#[derive(Default)]
pub(crate) struct Values {
    /// In the order of the capture's list of events.
    pub(crate) events: Vec<Event>,
    /// The indexes of `events` in the order of their first counts, which is perf's.
    pub(crate) read_order: Vec<usize>,
    /// In the order of their first counts.
    pub(crate) rows: Vec<Row>,
    /// With `--by time`, the steps of the rows.
    pub(crate) steps: Option<Steps>,
    /// For a page: the same counts by thread, and by time if that is known.
    pub(crate) in_detail: Option<Box<Values>>,
    pub(crate) threads: u64,
    pub(crate) threads_filtered_out: u64,
    /// Two rows may have the same ids.
    pub(crate) has_reused_ids: bool,
    /// The recording that the next capture is a period of.
    pub(crate) period_of: Option<String>,
    /// The first capture of each such recording. Ids hold from one of its periods to the next.
    recordings: HashMap<String, usize>,
    threads_of_periods: HashSet<(usize, u32, Option<i32>, Option<i32>)>,
    index: HashMap<Key, usize>,
    captures: usize,
}

pub(crate) struct Event {
    pub(crate) name: Arc<str>,
    pub(crate) content: Content,
    /// Its position in the capture.
    pub(crate) number: usize,
    pub(crate) is_supported: bool,
    /// The sum of the rows, if any has a count.
    pub(crate) total: Option<Count>,
}

pub(crate) struct Row {
    pub(crate) key: Key,
    counts: Vec<Option<Count>>,
}

impl Row {
    pub(crate) fn count(&self, event: usize) -> Option<Count> {
        *self.counts.get(event)?
    }
}

/// What to keep of a capture, and how to group it.
pub(crate) struct Selection<'a> {
    pub(crate) filter: &'a Filter,
    pub(crate) keys: Keys,
    /// Without any, all are kept.
    pub(crate) events: Vec<String>,
}

impl Values {
    /// Adds a capture's counts, and returns what the user should know about them.
    pub(crate) fn merge(
        &mut self,
        tally: &Tally,
        selection: &Selection,
    ) -> anyhow::Result<Vec<String>> {
        let (grid, is_untimed) = match tally.has_readings {
            true => (&tally.readings, tally.has_untimed_readings),
            false => (&tally.samples, tally.has_untimed_samples),
        };
        if is_untimed && tally.has_readings && selection.filter.has_window() {
            bail!("--time cannot divide counts that cover a thread's whole life");
        }
        let threads = tally.threads();
        let tasks = grid.thread_order.iter().map(|&thread| (thread, task(&threads[thread])));
        selection.filter.check(!is_untimed, tasks.clone().map(|(_, task)| task))?;
        let columns = self.add_events(tally, &grid.series_order, &selection.events)?;
        self.captures += 1;
        let has_reused_ids = has_reused_ids(&threads);
        self.has_reused_ids |= has_reused_ids;
        let is_row_per_thread =
            selection.keys == Keys::THREAD && !has_reused_ids && self.period_of.is_none();
        let capture = match self.period_of.take() {
            Some(recording) => *self.recordings.entry(recording).or_insert(self.captures),
            None => self.captures,
        };
        for (thread, task) in tasks {
            if columns.iter().all(|&(series, _)| grid.get(series, thread).is_none()) {
                continue;
            }
            if !selection.filter.keeps(task) {
                self.threads_filtered_out += 1 + threads[thread].others;
                continue;
            }
            let identity = (capture, threads[thread].generation, task.0, task.1);
            let is_new = self.recordings.is_empty() || self.threads_of_periods.insert(identity);
            self.threads += u64::from(task.1.is_some() && is_new) * (1 + threads[thread].others);
            let key = selection.keys.of(capture, &threads[thread]);
            if selection.keys.time {
                self.add_by_time(tally, thread, &key, &columns);
                continue;
            }
            let row = if is_row_per_thread { self.add_row(key) } else { self.row(key) };
            for &(series, event) in &columns {
                let Some(count) = grid.get(series, thread) else { continue };
                self.add_count(row, event, scaled(count, tally, series));
            }
        }
        if let Some(event) = self.events.iter().find(|it| it.total.is_some_and(Count::is_saturated))
        {
            bail!("the values of {} add up to more than 64 bits hold", event.name);
        }
        Ok(caveats(tally))
    }

    /// The index of the event that a user's name for it means.
    pub(crate) fn find_event(&self, name: &str) -> Option<usize> {
        let events = || self.events.iter();
        let exact = events().position(|event| &*event.name == name);
        exact.or_else(|| events().position(|event| event_matches(name, &event.name)))
    }

    /// Likewise, but with one event for each PMU if the name leaves that open, as `cycles` does for
    /// `cpu_core/cycles/` and `cpu_atom/cycles/`.
    pub(crate) fn find_events(&self, name: &str) -> Vec<(usize, Option<&str>)> {
        let Some(first) = self.find_event(name) else { return Vec::new() };
        let pmu_of = |index: usize| {
            let (pmu, rest) = self.events[index].name.split_once('/')?;
            event_matches(name, rest.split('/').next()?).then_some(pmu)
        };
        let mut found = vec![(first, pmu_of(first))];
        if found[0].1.is_some() {
            for index in first + 1..self.events.len() {
                let pmu = pmu_of(index);
                if pmu.is_some() && found.iter().all(|&(_, known)| known != pmu) {
                    found.push((index, pmu));
                }
            }
        }
        found
    }

    /// Whether some counts are sums of sample periods.
    pub(crate) fn is_sampled(&self) -> bool {
        self.events.iter().filter_map(|event| event.total).any(|total| total.is_sampled)
    }

    /// Adds one thread's counts to a row for each step.
    fn add_by_time(&mut self, tally: &Tally, thread: usize, key: &Key, columns: &[(usize, usize)]) {
        let (Some(timeline), Some(steps)) = (&tally.timeline, self.steps.clone()) else { return };
        for &(series, event) in columns {
            let mut by_step: BTreeMap<u64, Count> = BTreeMap::new();
            let place = Place { is_sampled: !tally.has_readings, thread, series };
            for (time, count) in timeline.of(place) {
                by_step.entry(steps.around(time).start).or_default().add(count);
            }
            for (start, count) in by_step {
                let mut key = key.clone();
                key.step = Some(steps.around(start));
                let row = self.row(key);
                self.add_count(row, event, scaled(count, tally, series));
            }
        }
    }

    fn add_count(&mut self, row: usize, event: usize, count: Count) {
        slot(&mut self.rows[row].counts, event).get_or_insert_default().add(count);
        self.events[event].total.get_or_insert_default().add(count);
    }

    fn row(&mut self, key: Key) -> usize {
        self.index.get(&key).copied().unwrap_or_else(|| {
            self.index.insert(key.clone(), self.rows.len());
            self.add_row(key)
        })
    }

    fn add_row(&mut self, key: Key) -> usize {
        self.rows.push(Row { key, counts: Vec::with_capacity(self.events.len()) });
        self.rows.len() - 1
    }

    /// Pairs each of the capture's wanted series with its event. Captures share events by name.
    fn add_events(
        &mut self,
        tally: &Tally,
        counted: &[usize],
        wanted: &[String],
    ) -> anyhow::Result<Vec<(usize, usize)>> {
        let all = tally.series.iter().enumerate().filter_map(|(id, it)| Some((id, it.as_ref()?)));
        let held = all.clone().map(|(_, series)| &*series.name);
        if let Some(name) =
            wanted.iter().find(|it| !held.clone().any(|name| event_matches(it, name)))
        {
            bail!("there is no event {name}, only {}", held.collect::<Vec<_>>().join(", "));
        }
        let mut columns: Vec<(usize, usize)> = Vec::new();
        for (number, series) in
            all.filter(|(id, series)| series.unsupported || counted.contains(id))
        {
            if !wanted.is_empty() && !wanted.iter().any(|it| event_matches(it, &series.name)) {
                continue;
            }
            // A capture may count one event twice, and the two must not be added up.
            let is_free = |&index: &usize| columns.iter().all(|&(_, taken)| taken != index);
            let mut namesakes =
                (0..self.events.len()).filter(|&it| *self.events[it].name == series.name);
            let event = namesakes.find(is_free).unwrap_or(self.events.len());
            if event == self.events.len() {
                let is_time = series.unit == Unit::Nanoseconds;
                let content = if is_time { Content::Nanoseconds } else { Content::Count };
                let name = series.name.as_str().into();
                self.events.push(Event { name, content, number, is_supported: false, total: None });
            }
            self.events[event].is_supported |= !series.unsupported;
            columns.push((number, event));
        }
        columns.sort_by_key(|(series, _)| {
            counted.iter().position(|it| it == series).unwrap_or(usize::MAX)
        });
        for &(_, event) in &columns {
            if !self.read_order.contains(&event) {
                self.read_order.push(event);
            }
        }
        Ok(columns)
    }
}

fn scaled(mut count: Count, tally: &Tally, series: usize) -> Count {
    let series = tally.series[series].as_ref();
    count.is_rough = series.is_some_and(|it| it.estimated);
    match series.and_then(|it| it.multiplexing) {
        Some(multiplexing) if count.is_sampled => count.scale_samples(multiplexing),
        _ => count.scale(),
    }
}

fn task(thread: &Thread) -> Task<'_> {
    (thread.pid, thread.tid, thread.process.as_deref(), thread.name.as_deref())
}

fn has_reused_ids(threads: &[Thread]) -> bool {
    let ids: HashSet<_> = threads.iter().map(|thread| (thread.pid, thread.tid)).collect();
    ids.len() < threads.len()
}

fn caveats(tally: &Tally) -> Vec<String> {
    let lacking = tally.series.iter().flatten().filter(|series| series.unsupported);
    let mut caveats: Vec<_> = lacking
        .map(|it| format!("{} is not supported on the recording machine", it.name))
        .collect();
    let sampled = &tally.samples.thread_order;
    if !tally.has_readings && !sampled.is_empty() {
        caveats.push(
            "there are no counter readings, so these are estimates from sample periods; \
             `read-values -- COMMAND` records exact counts"
                .into(),
        );
        if tally.lost_samples > 0 {
            caveats.push(format!("the estimates leave out {} lost samples", tally.lost_samples));
        }
    } else if let missing @ 1.. =
        sampled.iter().filter(|&&it| !tally.readings.has_thread(it)).count()
    {
        caveats.push(format!(
            "threads with samples but no reading are left out ({missing}): perf writes none for \
             the first thread, nor for those that outlive it; `read-values -- COMMAND` counts them"
        ));
    }
    caveats
}
