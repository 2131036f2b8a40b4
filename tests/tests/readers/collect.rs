//! A sink that keeps what a reader sends.

use std::collections::BTreeMap;
use std::ops::Range;

use proftally_capture::{
    Arch, Chain, Counter, Error, Kind, Map, Measure, Metric, Needs, Outcome, Owner, Series,
    SeriesId, Sink, Stack, Symbols, Task, read_stream,
};

#[derive(Debug, Default)]
pub(crate) struct Collected {
    pub(crate) series: BTreeMap<u32, Series>,
    pub(crate) hits: Vec<Hit>,
    pub(crate) counters: Vec<Counter>,
    pub(crate) lost: BTreeMap<u32, u64>,
    /// The latest name of each thread.
    pub(crate) names: BTreeMap<i32, String>,
    pub(crate) symbols: Vec<(Range<u64>, String)>,
    pub(crate) build_ids: BTreeMap<String, Vec<u8>>,
    pub(crate) outcome: Outcome,
    maps: Vec<(Range<u64>, String)>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Hit {
    pub(crate) series: u32,
    pub(crate) tid: i32,
    pub(crate) time: Option<u64>,
    pub(crate) count: u64,
    pub(crate) weight: u64,
    pub(crate) size: Option<u64>,
    pub(crate) metrics: Vec<(Metric, u64)>,
    pub(crate) kernel: Vec<u64>,
    pub(crate) user: Vec<u64>,
    pub(crate) dump: Option<(Arch, Vec<u64>, Vec<u8>)>,
    /// What was last mapped at the first user address, in any process.
    pub(crate) image: String,
}

/// Everything that a capture can give.
pub(crate) fn all_needs() -> Needs {
    let mut needs = Needs::default();
    needs.kinds = vec![Kind::Samples, Kind::Allocations, Kind::Waits, Kind::Counters];
    (needs.stacks, needs.times) = (true, true);
    needs
}

#[track_caller]
pub(crate) fn collect(bytes: &[u8]) -> Collected {
    try_collect(bytes, &all_needs()).expect("a readable capture")
}

pub(crate) fn try_collect(mut bytes: &[u8], needs: &Needs) -> Result<Collected, Error> {
    let mut collected = Collected::default();
    collected.outcome = read_stream(&mut bytes, needs, &mut collected)?;
    Ok(collected)
}

impl Collected {
    pub(crate) fn weights(&self) -> Vec<u64> {
        self.hits.iter().map(|hit| hit.weight).collect()
    }

    pub(crate) fn metric(&self, wanted: Metric) -> u64 {
        let metrics = self.hits.iter().flat_map(|hit| &hit.metrics);
        metrics.filter(|(metric, _)| *metric == wanted).map(|(_, value)| value).sum()
    }

    pub(crate) fn damage_offset(&self) -> Option<usize> {
        self.outcome.damage.as_ref().map(|damage| damage.offset as usize)
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

impl Sink for Collected {
    fn series(&mut self, id: SeriesId, series: &Series) {
        self.series.insert(id.0, series.clone());
    }

    fn task(&mut self, task: &Task<'_>) {
        if let Task::Name(task, name) | Task::Exec(task, name) = task {
            self.names.insert(task.tid, text(name));
        }
    }

    fn map(&mut self, map: &Map<'_>) {
        if !map.build_id.is_empty() {
            self.build_ids.insert(text(map.path), map.build_id.to_vec());
        }
        if map.pid.is_some() {
            self.maps.push((map.range.clone(), text(map.path)));
        }
    }

    fn symbols(&mut self, symbols: &Symbols<'_>) {
        if let Symbols::Range { range, name, .. } = symbols {
            self.symbols.push((range.clone(), text(name)));
        }
    }

    fn measure(&mut self, measure: &Measure<'_>) {
        assert!(self.series.contains_key(&measure.series.0), "a measure came before its series");
        let chain = if let Stack::Chain(chain) = measure.stack { chain } else { Chain::default() };
        let holds = |range: &Range<u64>| chain.user.first().is_some_and(|ip| range.contains(ip));
        let image = self.maps.iter().rfind(|(range, _)| holds(range));
        self.hits.push(Hit {
            series: measure.series.0,
            tid: if let Owner::Task(task) = measure.owner { task.tid } else { -1 },
            time: measure.time,
            count: measure.count,
            weight: measure.weight,
            size: measure.size,
            metrics: measure.metrics.to_vec(),
            kernel: chain.kernel.to_vec(),
            user: chain.user.to_vec(),
            dump: chain.dump.map(|dump| (dump.arch, dump.registers.to_vec(), dump.stack.to_vec())),
            image: image.map(|(_, path)| path.clone()).unwrap_or_default(),
        });
    }

    fn counter(&mut self, counter: &Counter) {
        self.counters.push(*counter);
    }

    fn lost(&mut self, series: SeriesId, _: Owner, count: u64) {
        *self.lost.entry(series.0).or_default() += count;
    }
}
