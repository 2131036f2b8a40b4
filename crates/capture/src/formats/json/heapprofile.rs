//! V8's .heapprofile, from `node --heap-prof` and Chrome's DevTools: a tree of calls, each with an
//! estimate of the bytes that it allocated and that are still in use.

use foldhash::HashMap;
use serde::Deserialize as _;
use serde_derive::Deserialize;

use super::v8::{CallFrame, Functions};
use super::{malformed, scaled};
use crate::formats::definitions::Definitions;
use crate::formats::outcome;
use crate::{
    Error, FrameId, Kind, Measure, Metric, Needs, Outcome, Owner, Series, SeriesId, Sink, Unit,
};

const FORMAT: &str = ".heapprofile";
/// A frame takes two levels, and V8 keeps 128 frames. Each level takes room on our own stack.
const MAX_NESTING: usize = 400;

#[derive(Deserialize)]
struct Profile<'a> {
    #[serde(borrow)]
    head: Node<'a>,
    #[serde(default)]
    samples: Vec<Sample>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Node<'a> {
    #[serde(borrow)]
    call_frame: CallFrame<'a>,
    self_size: f64,
    id: Option<u64>,
    #[serde(borrow, default)]
    children: Vec<Node<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Sample {
    node_id: u64,
}

pub(super) fn read(json: &[u8], needs: &Needs, sink: &mut dyn Sink) -> Result<Outcome, Error> {
    if nesting(json) > MAX_NESTING {
        return Err(malformed(FORMAT, format!("it is nested over {MAX_NESTING} levels deep")));
    }
    let mut deserializer = serde_json::Deserializer::from_slice(json);
    deserializer.disable_recursion_limit();
    let profile = Profile::deserialize(&mut deserializer).map_err(|it| malformed(FORMAT, it))?;

    let mut series = Series::new("allocations", Kind::Allocations, Unit::Bytes);
    series.metrics = vec![Metric::LiveBytes];
    (series.has_stacks, series.estimated) = (true, true);
    (series.lacks_counts, series.live_only) = (true, true);
    sink.series(SeriesId(0), &series);
    let mut outcome = outcome(FORMAT, Kind::Allocations);
    if !needs.kinds.contains(&Kind::Allocations) {
        return Ok(outcome);
    }
    let warning = "the profile has bytes but no numbers of allocations, so its samples are counted";
    outcome.warnings.push(warning.into());

    let mut counts: HashMap<u64, u64> = HashMap::default();
    for sample in &profile.samples {
        *counts.entry(sample.node_id).or_default() += 1;
    }
    let (mut functions, mut unseen) = (Functions::default(), vec![&profile.head]);
    while let Some(node) = unseen.pop() {
        functions.note(&node.call_frame);
        unseen.extend(&node.children);
    }
    let mut definitions = Definitions::new(needs, json.len() as u64);
    let mut path: Vec<FrameId> = Vec::new();
    let mut pending = vec![(&profile.head, 0)];
    while let Some((node, depth)) = pending.pop().filter(|_| !sink.is_done()) {
        path.truncate(depth);
        let frame = &node.call_frame;
        if !frame.is_root() {
            path.push(functions.define(frame, frame.first_line(), &mut definitions, sink)?);
        }
        pending.extend(node.children.iter().map(|child| (child, path.len())));
        let bytes = scaled(node.self_size, 1.0);
        let bytes = bytes.ok_or_else(|| malformed(FORMAT, "a size is negative or too large"))?;
        if bytes > 0 {
            let count = node.id.and_then(|id| counts.get(&id)).copied().unwrap_or(1);
            let frames = if needs.stacks { &path[..] } else { &[] };
            let stack = definitions.stack(frames.iter().rev().copied(), sink)?;
            let measure = Measure::new(SeriesId(0), Owner::Unknown, count, bytes);
            sink.measure(&Measure { metrics: &[(Metric::LiveBytes, bytes)], stack, ..measure });
        }
    }
    Ok(outcome)
}

/// How deep the objects and arrays of valid JSON lie within each other.
fn nesting(json: &[u8]) -> usize {
    let (mut depth, mut deepest, mut is_in_string) = (0_usize, 0, false);
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next()),
            b'"' => is_in_string = !is_in_string,
            b'{' | b'[' if !is_in_string => depth += 1,
            b'}' | b']' if !is_in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}
