//! The counts as a page: each event is a measure, by thread and, where it is known, by time.

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use proftally_page::{Breakdown, Dataset, Dimension, Explorer, Measure, Page, Rows, Timing, Unit};
use proftally_table::Content;

use crate::count::Count;
use crate::keys::Key;
use crate::values::{Event, Values};

const THREADS: Breakdown = Breakdown { key: "thread", heading: "Threads" };
const PROCESSES: Breakdown = Breakdown { key: "process", heading: "Processes" };

/// The labels of a dimension's values. The first stands for a row that has none.
struct Labels(IndexSet<String, RandomState>);

/// `sides` are the run's counts by thread, and then the baseline's if there is one.
pub(crate) fn explore(sides: &[&Values]) -> Page {
    let is_counted = |values: &Values, name: &str| counted_event(values, name).is_some();
    let mut events: Vec<&Event> = Vec::new();
    for event in &sides[0].events {
        let is_new = events.iter().all(|known| known.name != event.name);
        if is_new && sides.iter().all(|side| is_counted(side, &event.name)) {
            events.push(event);
        }
    }
    if events.is_empty() {
        return Page::default();
    }
    let steps = sides[0].steps.as_ref();
    let (mut threads, mut processes) = (Labels::new(), Labels::new());
    let mut all_rows = Vec::new();
    for side in sides {
        let columns: Vec<_> =
            events.iter().filter_map(|it| counted_event(side, &it.name)).collect();
        let steps = steps.filter(|_| side.steps.is_some());
        let mut rows = Rows::new(steps.is_some(), 2, columns.len());
        for row in &side.rows {
            let Key { step, thread, tid, process, pid, .. } = &row.key;
            let keys =
                [threads.of(thread.as_deref(), *tid), processes.of(process.as_deref(), *pid)];
            let scaled = |&event: &usize| row.count(event).and_then(Count::scaled).unwrap_or(0);
            let values: Vec<i128> = columns.iter().map(scaled).map(i128::from).collect();
            let step = steps.zip(step.as_ref()).map(|(steps, step)| steps.position(step));
            rows.add(0, step, keys, &values);
        }
        all_rows.push(rows);
    }
    let estimated = events.iter().filter(|event| event.total.is_some_and(Count::is_estimate));
    let dataset = Dataset {
        name: "counts".to_owned(),
        remarks: estimated.map(|event| format!("{} is an estimate.", event.name)).collect(),
        measures: events.into_iter().map(measure).collect(),
        lanes: vec![THREADS],
        breakdowns: Vec::new(),
        sides: all_rows,
    };
    let explorer = Explorer {
        dimensions: vec![threads.finish(THREADS), processes.finish(PROCESSES)],
        bounds: steps.map(|steps| steps.bounds()).unwrap_or_default(),
        events: vec![dataset],
        ..Explorer::default()
    };
    Page { explorer, ..Page::default() }
}

fn counted_event(values: &Values, name: &str) -> Option<usize> {
    let event = values.find_event(name)?;
    values.events[event].total.and_then(Count::scaled).map(|_| event)
}

fn measure(event: &Event) -> Measure {
    let is_time = event.content == Content::Nanoseconds;
    Measure {
        key: event.name.to_string(),
        heading: event.name.to_string(),
        unit: if is_time { Unit::Nanoseconds } else { Unit::Count("event") },
        timing: Timing::Flow,
    }
}

impl Labels {
    fn new() -> Self {
        Self(IndexSet::from_iter([Dimension::NONE.to_owned()]))
    }

    fn of(&mut self, name: Option<&str>, id: Option<i32>) -> u32 {
        let label = match (name.filter(|name| !name.is_empty()), id) {
            (Some(name), Some(id)) => format!("{name} ({id})"),
            (Some(name), None) => name.to_owned(),
            (None, Some(id)) => id.to_string(),
            (None, None) => return 0,
        };
        self.0.insert_full(label).0 as u32
    }

    fn finish(self, Breakdown { key, heading }: Breakdown) -> Dimension {
        Dimension { key, heading, values: self.0.into_iter().collect() }
    }
}
