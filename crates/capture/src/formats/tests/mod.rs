//! Writes each format from a model, reads it back, and cuts it at every offset.

mod profiles;
mod wait_log;

use std::collections::BTreeMap;

use proptest::test_runner::{Config, RngSeed};

use crate::*;

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Count and weight by `thread|labels|size|stack`, with empty parts left out.
type Totals = BTreeMap<String, (u64, u64)>;

fn add(totals: &mut Totals, key: String, count: u64, weight: u64) {
    let total = totals.entry(key).or_default();
    *total = (total.0.saturating_add(count), total.1.saturating_add(weight));
}

#[derive(Debug, Default)]
struct Collected {
    series: BTreeMap<SeriesId, Series>,
    threads: Vec<String>,
    frames: Vec<String>,
    stacks: Vec<String>,
    labels: Vec<String>,
    maps: Vec<String>,
    totals: Totals,
    metrics: BTreeMap<Metric, u64>,
}

fn read(mut bytes: &[u8]) -> Result<(Collected, Outcome), Error> {
    let kinds = vec![Kind::Samples, Kind::Allocations, Kind::Waits];
    let needs = Needs { kinds, stacks: true, frees: true, ..Needs::default() };
    let mut collected = Collected::default();
    read_stream(&mut bytes, &needs, &mut collected).map(|outcome| (collected, outcome))
}

#[track_caller]
fn read_whole(bytes: impl AsRef<[u8]>) -> Collected {
    let (collected, outcome) = read(bytes.as_ref()).unwrap();
    assert_eq!(outcome.damage, None);
    collected
}

#[track_caller]
fn refusal(bytes: impl AsRef<[u8]>) -> String {
    read(bytes.as_ref()).unwrap_err().to_string()
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn define(table: &mut Vec<String>, id: u32, value: String) {
    assert_eq!(table.len(), id as usize, "ids count up from 0");
    table.push(value);
}

fn join(parts: impl IntoIterator<Item = String>, separator: &str) -> String {
    parts.into_iter().collect::<Vec<_>>().join(separator)
}

impl Collected {
    fn fold(&self, frames: &[FrameId]) -> String {
        join(frames.iter().rev().map(|frame| self.frames[frame.0 as usize].clone()), ";")
    }
}

impl Sink for Collected {
    fn series(&mut self, id: SeriesId, series: &Series) {
        self.series.insert(id, series.clone());
    }

    fn map(&mut self, map: &Map<'_>) {
        self.maps.push(format!("{:x?} {:x} {}", map.range, map.offset, text(map.path)));
    }

    fn define_thread(&mut self, id: ThreadId, thread: &Thread<'_>) {
        define(&mut self.threads, id.0, text(thread.name));
    }

    fn define_frame(&mut self, id: FrameId, frame: &Frame<'_>) {
        define(&mut self.frames, id.0, join(frame.lines.iter().map(|it| text(it.function)), "<"));
    }

    fn define_stack(&mut self, id: StackId, frames: &Frames<'_>) {
        let Frames::Defined(frames) = frames else { panic!("these formats define their frames") };
        let folded = self.fold(frames);
        define(&mut self.stacks, id.0, folded);
    }

    fn define_labels(&mut self, id: LabelsId, labels: &[Label<'_>]) {
        let describe = |label: &Label<'_>| match label {
            Label::Kind(kind) => kind.name().into(),
            Label::Text(_, value) => text(value),
            other => format!("{other:?}"),
        };
        define(&mut self.labels, id.0, join(labels.iter().map(describe), " "));
    }

    fn measure(&mut self, measure: &Measure<'_>) {
        assert!(self.series.contains_key(&measure.series));
        let thread = match measure.owner {
            Owner::Defined(thread) => self.threads[thread.0 as usize].clone(),
            _ => String::new(),
        };
        let labels = measure.labels.map(|id| self.labels[id.0 as usize].clone());
        let size = measure.size.map(|size| size.to_string());
        let stack = match measure.stack {
            Stack::Defined(stack) => self.stacks[stack.0 as usize].clone(),
            Stack::Frames(frames) => self.fold(frames),
            Stack::Chain(chain) => format!("{:x?}", chain.user),
            Stack::None => String::new(),
        };
        let parts = [thread, labels.unwrap_or_default(), size.unwrap_or_default(), stack];
        let key = join(parts.into_iter().filter(|part| !part.is_empty()), "|");
        if measure.count > 0 {
            add(&mut self.totals, key, measure.count, measure.weight);
        }
        for &(metric, value) in measure.metrics {
            let total = self.metrics.entry(metric).or_default();
            *total = total.saturating_add(value);
        }
    }
}
