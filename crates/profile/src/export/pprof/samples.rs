//! Turns a profile's rows and losses into samples.

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use proftally_capture::pprof_schema::{self as schema, Role, key};
use proftally_capture::{Metric, ThreadState};

use super::sample_types::{SampleTypes, value};
use super::times::Times;
use crate::export::canonical::{Layout, sorted};
use crate::row::Row;
use crate::stacks::Stack;
use crate::values::Values;
use crate::{LabelValue, Profile, Thread};

/// The rows that have a value to write, each with its series' position in `types`.
pub(super) fn rows<'a>(profile: &'a Profile, types: &SampleTypes) -> Vec<(usize, &'a Row)> {
    let mut rows = Vec::new();
    for (position, (index, description)) in types.series.iter().enumerate() {
        let has_value =
            |row: &Row| description.types.iter().any(|&(role, _)| value(&row.values, role) != 0);
        let selection = profile.select(*index);
        let own = selection.entries().map(|entry| entry.row);
        rows.extend(own.filter(|row| has_value(row)).map(|row| (position, row)));
    }
    rows
}

/// The labels of a thread, of its state and of a label set.
pub(super) type Context<'a> = Vec<(&'a str, LabelValue)>;

pub(super) struct Sample {
    key: SampleKey,
    pub(super) stack: Stack,
    values: Values,
    lost: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct SampleKey {
    series: usize,
    context: u32,
    size: Option<u64>,
    /// The shortest wait of the bucket.
    wait: u64,
    step: Option<[u64; 2]>,
}

/// The distinct contexts and samples, in order.
pub(super) fn sort<'a>(
    profile: &'a Profile,
    types: &SampleTypes,
    rows: &[(usize, &Row)],
    layout: &Layout<'_>,
    times: &Times,
) -> (Vec<Context<'a>>, Vec<Sample>) {
    let mut owners = IndexSet::<(u32, Option<ThreadState>, Option<u32>), RandomState>::default();
    let mut samples = Vec::with_capacity(rows.len());
    for &(series, Row { key, values }) in rows {
        let context = owners.insert_full((key.thread, key.state, Some(key.labels))).0 as u32;
        let (_, description) = &types.series[series];
        let has_longest = description.series.metrics.contains(&Metric::LongestWait);
        let longest = if has_longest { values.metric(Metric::LongestWait) } else { 0 };
        let (size, wait) = (key.size(), schema::wait_bucket(longest).0);
        let step = times.steps[key.step as usize];
        let (stack, key) = (key.stack, SampleKey { series, context, size, wait, step });
        samples.push(Sample { key, stack, values: values.clone(), lost: 0 });
    }
    for (&(index, thread), &lost) in profile.lost.iter().filter(|(_, lost)| **lost > 0) {
        if let Some(series) =
            types.series.iter().position(|&(position, _)| position == index as usize)
        {
            let context = owners.insert_full((thread, None, None)).0 as u32;
            let key = SampleKey { series, context, size: None, wait: 0, step: None };
            samples.push(Sample { key, stack: Stack::EMPTY, values: Values::default(), lost });
        }
    }
    let contexts = owners
        .into_iter()
        .map(|(thread, state, labels)| Some(context(profile, thread, state, labels)));
    let (contexts, positions) = sorted(contexts.collect());
    for Sample { key, .. } in &mut samples {
        key.context = positions[key.context as usize].unwrap_or_default();
    }
    let order =
        |a: &Sample, b: &Sample| a.key.cmp(&b.key).then_with(|| layout.compare(a.stack, b.stack));
    samples.sort_unstable_by(order);
    samples.dedup_by(|next, kept| {
        let is_same = order(next, kept).is_eq();
        if is_same {
            kept.values.merge(&next.values);
            kept.lost += next.lost;
        }
        is_same
    });
    (contexts, samples)
}

fn context(
    profile: &Profile,
    thread: u32,
    state: Option<ThreadState>,
    labels: Option<u32>,
) -> Context<'_> {
    let Thread { pid, tid, name, process, origin, .. } = &profile.threads[thread as usize];
    let ids = [(key::PID, pid), (key::TID, tid)].into_iter();
    let ids = ids.filter_map(|(key, id)| Some((key, LabelValue::Number((*id)?.into(), "".into()))));
    let names = [(key::THREAD, name), (key::PROCESS, process), (key::ORIGIN, origin)].into_iter();
    let names = names.chain([("host", &profile.host)]);
    let names = names.filter_map(|(key, name)| Some((key, LabelValue::Text(name.clone()?))));
    let others = labels.into_iter().flat_map(|set| &profile.label_sets[set as usize]);
    let state = state.map(|state| (key::STATE, LabelValue::Text(state.name().into())));
    let all =
        ids.chain(names).chain(state).chain(others.map(|(key, value)| (&**key, value.clone())));
    // The format has no way to hold an empty text.
    all.filter(|(_, value)| !matches!(value, LabelValue::Text(text) if text.is_empty())).collect()
}

impl Sample {
    /// The position of its context.
    pub(super) fn context(&self) -> usize {
        self.key.context as usize
    }

    /// The start and the end of its time step, if times are saved.
    pub(super) fn time_step(&self) -> Option<[u64; 2]> {
        self.key.step
    }

    /// `amounts` are the strings for the key and unit of a size, then of a wait.
    pub(super) fn fill(
        &self,
        message: &mut schema::Sample,
        types: &SampleTypes,
        layout: &Layout<'_>,
        amounts: [u64; 4],
    ) {
        message.location_id.clear();
        message.location_id.extend(layout.stack(self.stack).map(|place| u64::from(place) + 1));
        message.value.clear();
        // Only a time step can lose more than it gained.
        let lowest = if types.keeps_times(self.key.series) { i64::MIN } else { 0 };
        message.value.extend(types.columns.iter().map(|column| match column.role {
            _ if column.series != self.key.series => 0,
            Role::Lost => signed(self.lost),
            role => value(&self.values, role).clamp(lowest.into(), i64::MAX.into()) as i64,
        }));
        let wait = Some(self.key.wait).filter(|&wait| wait > 0);
        message.label.extend(self.key.size.map(|size| number_label(amounts[0], amounts[1], size)));
        message.label.extend(wait.map(|wait| number_label(amounts[2], amounts[3], wait)));
    }
}

pub(super) fn number_label(key: u64, unit: u64, number: u64) -> schema::Label {
    schema::Label { key, str: 0, num: signed(number), num_unit: unit }
}

fn signed(value: u64) -> i64 {
    value.try_into().unwrap_or(i64::MAX)
}
