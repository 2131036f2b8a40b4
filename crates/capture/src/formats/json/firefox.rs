//! The Firefox Profiler's processed format, which samply and we write.

use serde_derive::Deserialize;
use serde_json::Value;

use super::firefox_tables::{
    Column, FrameTable, FunctionTable, Library, ResourceTable, SourceTable, StackTable, Stacks,
    Tables, index,
};
use super::{malformed, parse, scaled, send};
use crate::formats::definitions::Definitions;
use crate::formats::negative_values;
use crate::pprof_schema::Description;
use crate::{
    Error, Kind, Measure, Needs, Outcome, Owner, Series, SeriesId, Sink, Stack, ThreadId,
    ThreadState, Unit,
};

pub(super) const FORMAT: &str = "Firefox Profiler file";
/// The version since which libraries belong to the profile, and addresses to a library.
const OLDEST_VERSION: u32 = 41;

#[derive(Deserialize)]
struct Header {
    meta: Meta,
}

/// Times are milliseconds.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Meta {
    preprocessed_profile_version: Option<u32>,
    interval: Option<f64>,
    start_time: Option<f64>,
    profiling_end_time: Option<f64>,
    proftally_series: Option<String>,
}

#[derive(Deserialize)]
struct Profile {
    #[serde(default)]
    libs: Vec<Library>,
    #[serde(default)]
    shared: Thread,
    threads: Vec<Thread>,
}

/// A thread, or what all threads share.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Thread {
    name: Option<String>,
    process_name: Option<String>,
    pid: Value,
    tid: Value,
    samples: Samples,
    string_array: Option<Vec<String>>,
    stack_table: Option<StackTable>,
    frame_table: FrameTable,
    func_table: FunctionTable,
    resource_table: ResourceTable,
    sources: SourceTable,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Samples {
    stack: Column,
    time: Vec<f64>,
    time_deltas: Vec<f64>,
    weight: Option<Vec<f64>>,
    weight_type: WeightType,
    #[serde(rename = "threadCPUDelta")]
    cpu_deltas: Option<Vec<Option<f64>>>,
    /// The format has one value for a sample, and our files keep both.
    proftally_count: Vec<u64>,
    proftally_weight: Vec<u64>,
}

#[derive(Clone, Copy, Default, Deserialize, PartialEq)]
#[serde(rename_all = "kebab-case")]
enum WeightType {
    #[default]
    Samples,
    TracingMs,
    Bytes,
}

pub(super) fn read(json: &[u8], needs: &Needs, sink: &mut dyn Sink) -> Result<Outcome, Error> {
    let Header { meta } = serde_json::from_slice(json).map_err(|_| Error::UnknownFormat)?;
    let Some(version @ OLDEST_VERSION..) = meta.preprocessed_profile_version else {
        let advice = "this is a raw or old profile from Firefox, which is not read; \
                      open it in the Firefox Profiler and download it from there";
        return Err(meta.interval.map_or(Error::UnknownFormat, |_| Error::Invalid(advice.into())));
    };
    let profile: Profile = parse(json, &format!("{FORMAT} of version {version}"))?;
    let mut outcome = Outcome { format: FORMAT, ..Outcome::default() };
    outcome.wall_start = meta.start_time.and_then(|it| scaled(it, 1e6)).filter(|&time| time > 0);

    let mut definitions = Definitions::new(needs, json.len() as u64);
    let mut shared_stacks = profile.stacks_of(&profile.shared);
    let (mut types, mut all_series, mut measures) = (Vec::new(), Vec::new(), Vec::new());
    let tells_states = profile.threads.iter().any(|thread| thread.samples.has_cpu_time());
    let period =
        meta.interval.and_then(|it| scaled(it, 1e6)).filter(|_| tells_states && needs.wall);
    for (number, thread) in (0..).zip(&profile.threads) {
        let samples = &thread.samples;
        if samples.stack.is_empty() {
            continue;
        }
        let position = types.iter().position(|&it| it == samples.weight_type);
        let id = SeriesId(position.unwrap_or(types.len()) as u32);
        if position.is_none() {
            types.push(samples.weight_type);
            all_series.push(describe(&meta, samples, period));
            sink.series(id, &all_series[id.0 as usize]);
        }
        sink.define_thread(ThreadId(number), &thread.identity());
        let mut own_stacks = profile.stacks_of(thread);
        let stacks = own_stacks.as_mut().or(shared_stacks.as_mut());
        let stacks = stacks.ok_or_else(|| malformed(FORMAT, "a thread has no stackTable"))?;
        for (row, time) in samples.times()?.into_iter().enumerate() {
            let stack = match index(&samples.stack, row) {
                Some(stack) => stacks.stack(stack, &mut definitions, sink)?,
                None => Stack::None,
            };
            let (count, weight) = samples.values(row, period)?;
            let state = tells_states.then(|| samples.state(row));
            let measure = Measure::new(id, Owner::Defined(ThreadId(number)), count, weight);
            if count > 0 || weight > 0 {
                measures.push(Measure { time: Some(time), state, stack, ..measure });
            }
        }
    }

    if all_series.iter().all(|series| series.has_times) {
        let end = meta.profiling_end_time.and_then(|time| scaled(time, 1e6));
        outcome.elapsed = measures.iter().filter_map(|measure| measure.time).chain(end).max();
    }
    if period.is_none() {
        outcome.warnings.extend(forget_states(&mut measures));
    }
    outcome.holds = all_series.iter().map(|series| series.kind).collect();
    outcome.holds.sort_unstable();
    outcome.holds.dedup();
    send(measures, &all_series, needs, sink);
    Ok(outcome)
}

/// `period` is given if samples are wanted as wall-clock time.
fn describe(meta: &Meta, samples: &Samples, period: Option<u64>) -> Series {
    let weight_type = samples.weight_type;
    let comment = meta.proftally_series.as_deref().unwrap_or_default();
    if let Some(Description { series, .. }) = Description::from_comment(comment.as_bytes()) {
        // Without times, we put all samples at 0.
        let has_times = series.has_times || samples.time.iter().any(|&time| time > 0.0);
        return Series { has_times, ..series };
    }
    let mut series = match (weight_type, period) {
        (WeightType::Samples, None) => Series::new("samples", Kind::Samples, Unit::Count),
        (WeightType::Samples, period) => {
            Series { period, ..Series::new("wall", Kind::Samples, Unit::Nanoseconds) }
        }
        (WeightType::TracingMs, _) => Series::new("time", Kind::Samples, Unit::Nanoseconds),
        (WeightType::Bytes, _) => Series::new("allocations", Kind::Allocations, Unit::Bytes),
    };
    (series.has_stacks, series.has_times) = (true, true);
    series.lacks_counts = weight_type != WeightType::Samples;
    series
}

/// Only wall-clock time has states. Returns the warning that some samples are of waiting.
fn forget_states(measures: &mut [Measure<'_>]) -> Option<String> {
    let mut waiting = 0_u64;
    for measure in measures {
        if measure.state.take() == Some(ThreadState::OffCpu) {
            waiting = waiting.saturating_add(measure.count);
        }
    }
    (waiting > 0).then(|| {
        format!("{waiting} of the samples are of threads that did not run; --wall tells them apart")
    })
}

impl Profile {
    fn stacks_of<'a>(&'a self, thread: &'a Thread) -> Option<Stacks<'a>> {
        Some(Stacks::new(Tables {
            libraries: &self.libs,
            strings: thread.string_array.as_ref().or(self.shared.string_array.as_ref())?,
            stacks: thread.stack_table.as_ref()?,
            frames: &thread.frame_table,
            functions: &thread.func_table,
            resources: &thread.resource_table,
            sources: &self.shared.sources,
        }))
    }
}

impl Thread {
    fn identity(&self) -> crate::Thread<'_> {
        let (pid, generation) = id(&self.pid);
        crate::Thread {
            pid,
            tid: id(&self.tid).0,
            generation,
            name: self.name.as_deref().unwrap_or_default().as_bytes(),
            process: self.process_name.as_deref().unwrap_or_default().as_bytes(),
            ..crate::Thread::default()
        }
    }
}

/// An id, and how often it was used before: samply writes `123.1` for the second use of 123.
fn id(value: &Value) -> (Option<i32>, u32) {
    let Some(text) = value.as_str() else {
        return (value.as_i64().and_then(|id| id.try_into().ok()), 0);
    };
    let (id, generation) = text.split_once('.').unwrap_or((text, ""));
    (id.parse().ok(), generation.parse().unwrap_or(0))
}

impl Samples {
    fn times(&self) -> Result<Vec<u64>, Error> {
        let mut sum = 0.0;
        let sums = self.time_deltas.iter().map(|delta| {
            sum += delta;
            sum
        });
        let times = self.time.iter().copied().chain(sums).map(|time| scaled(time.max(0.0), 1e6));
        let times: Option<Vec<u64>> = times.collect();
        let times = times.filter(|times| times.len() == self.stack.len());
        times.ok_or_else(|| malformed(FORMAT, "some samples have no usable time"))
    }

    /// The count and the weight of a row.
    fn values(&self, row: usize, period: Option<u64>) -> Result<(u64, u64), Error> {
        if let Some((&count, &weight)) =
            self.proftally_count.get(row).zip(self.proftally_weight.get(row))
        {
            return Ok((count, weight));
        }
        let given = self.weight.as_ref().map_or(Some(&1.0), |weights| weights.get(row));
        let given = *given.ok_or_else(|| malformed(FORMAT, "some samples have no weight"))?;
        if given < 0.0 {
            return Err(negative_values());
        }
        let scale = if self.weight_type == WeightType::TracingMs { 1e6 } else { 1.0 };
        let value =
            scaled(given, scale).ok_or_else(|| malformed(FORMAT, "a weight is too large"))?;
        Ok(match self.weight_type {
            WeightType::Samples => (value, value.saturating_mul(period.unwrap_or(1))),
            _ => (u64::from(value > 0), value),
        })
    }

    fn has_cpu_time(&self) -> bool {
        let mut deltas = self.cpu_deltas.iter().flatten().flatten();
        self.weight_type == WeightType::Samples
            && self.proftally_count.is_empty()
            && deltas.any(|&delta| delta > 0.0)
    }

    /// A sample has the CPU time since the one before, so a thread's first says nothing.
    fn state(&self, row: usize) -> ThreadState {
        let delta = self.cpu_deltas.as_ref().and_then(|deltas| *deltas.get(row)?);
        if row > 0 && delta == Some(0.0) { ThreadState::OffCpu } else { ThreadState::Running }
    }
}
