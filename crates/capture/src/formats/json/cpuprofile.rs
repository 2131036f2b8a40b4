//! V8's .cpuprofile, from `node --cpu-prof` and Chrome's DevTools: a tree of calls, and the node
//! and time of each sample.

use std::iter;

use foldhash::HashMap;
use serde_derive::Deserialize;

use super::v8::{CallFrame, Functions};
use super::{malformed, parse, scaled, send};
use crate::formats::definitions::Definitions;
use crate::formats::outcome;
use crate::{
    Error, FrameId, Kind, Measure, Needs, Outcome, Owner, Series, SeriesId, Sink, Stack, Unit,
};

const FORMAT: &str = ".cpuprofile";

/// Times are microseconds.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Profile<'a> {
    #[serde(borrow)]
    nodes: Vec<Node<'a>>,
    start_time: f64,
    end_time: f64,
    #[serde(default)]
    samples: Vec<u64>,
    #[serde(default)]
    time_deltas: Vec<f64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Node<'a> {
    id: u64,
    #[serde(borrow)]
    call_frame: CallFrame<'a>,
    #[serde(default)]
    hit_count: u64,
    #[serde(default)]
    children: Vec<u64>,
    parent: Option<u64>,
    #[serde(default)]
    position_ticks: Vec<Ticks>,
}

#[derive(Deserialize)]
struct Ticks {
    line: i64,
    ticks: u64,
}

pub(super) fn read(json: &[u8], needs: &Needs, sink: &mut dyn Sink) -> Result<Outcome, Error> {
    let profile: Profile<'_> = parse(json, FORMAT)?;
    let has_times = !profile.samples.is_empty();
    let unit = if has_times { Unit::Nanoseconds } else { Unit::Count };
    let series =
        Series { has_times, has_stacks: true, ..Series::new("samples", Kind::Samples, unit) };
    sink.series(SeriesId(0), &series);
    let mut outcome = outcome(FORMAT, Kind::Samples);
    outcome.clock_start = scaled(profile.start_time, 1e3);
    outcome.elapsed = scaled(profile.end_time - profile.start_time, 1e3);
    if !needs.kinds.contains(&Kind::Samples) {
        return Ok(outcome);
    }

    let mut tree = Tree::new(&profile.nodes, Definitions::new(needs, json.len() as u64), sink)?;
    let mut measures = Vec::new();
    if has_times {
        let samples = timed_samples(&profile, &tree)?;
        let lines = deal_lines(&profile.nodes, &samples);
        // As in DevTools, a sample lasts until the next.
        let ends =
            samples.iter().skip(1).map(|sample| sample.time).chain([outcome.elapsed.unwrap_or(0)]);
        for ((sample, end), line) in samples.iter().zip(ends).zip(lines) {
            let measure =
                Measure::new(SeriesId(0), Owner::Unknown, 1, end.saturating_sub(sample.time));
            let stack = tree.stack(sample.node, line, sink)?;
            measures.push(Measure { time: Some(sample.time), stack, ..measure });
        }
    } else {
        for (position, node) in profile.nodes.iter().enumerate().filter(|it| it.1.hit_count > 0) {
            let measure = Measure::new(SeriesId(0), Owner::Unknown, node.hit_count, node.hit_count);
            measures.push(Measure { stack: tree.stack(position, 0, sink)?, ..measure });
        }
    }
    send(measures, &[series], needs, sink);
    Ok(outcome)
}

struct Sample {
    time: u64,
    /// A position in the profile's nodes.
    node: usize,
}

/// The samples in time order. V8 lists some before an earlier one.
fn timed_samples(profile: &Profile<'_>, tree: &Tree<'_>) -> Result<Vec<Sample>, Error> {
    if profile.samples.len() != profile.time_deltas.len() {
        return Err(malformed(FORMAT, "samples and timeDeltas differ in length"));
    }
    let (mut samples, mut microseconds) = (Vec::new(), 0.0);
    for (&id, delta) in profile.samples.iter().zip(&profile.time_deltas) {
        microseconds += delta;
        let time = scaled(f64::max(microseconds, 0.0), 1e3);
        let time = time.ok_or_else(|| malformed(FORMAT, "a time is too large"))?;
        samples.push(Sample { time, node: position(&tree.positions, id)? });
    }
    samples.sort_by_key(|sample| sample.time);
    Ok(samples)
}

/// A source line for each sample, or 0. The file counts a node's samples by line but does not say
/// which they were, so each line gets its number of them, spread over the whole run.
fn deal_lines(nodes: &[Node<'_>], samples: &[Sample]) -> Vec<u32> {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    let mut shuffled: Vec<usize> = (0..samples.len()).collect();
    shuffled.sort_by_key(|&index| (samples[index].node, (index as u64).wrapping_mul(GOLDEN_RATIO)));
    let mut lines = vec![0; samples.len()];
    for of_node in shuffled.chunk_by(|&a, &b| samples[a].node == samples[b].node) {
        let ticks = nodes[samples[of_node[0]].node].position_ticks.iter();
        let dealt = ticks.flat_map(|it| iter::repeat_n(it.line, it.ticks as usize));
        for (&index, line) in of_node.iter().zip(dealt) {
            lines[index] = line.try_into().unwrap_or(0);
        }
    }
    lines
}

struct Tree<'a> {
    nodes: &'a [Node<'a>],
    functions: Functions<'a>,
    positions: HashMap<u64, usize>,
    /// `None` for the root and its children.
    parents: Vec<Option<usize>>,
    /// The file does not say from which line a call was made.
    callers: Vec<FrameId>,
    stacks: HashMap<(usize, u32), Stack<'static>>,
    definitions: Definitions,
}

impl<'a> Tree<'a> {
    fn new(
        nodes: &'a [Node<'a>],
        mut definitions: Definitions,
        sink: &mut dyn Sink,
    ) -> Result<Self, Error> {
        let positions = nodes.iter().enumerate().map(|(at, node)| (node.id, at)).collect();
        let mut functions = Functions::default();
        for node in nodes {
            functions.note(&node.call_frame);
        }
        let (mut parents, mut callers) = (vec![None; nodes.len()], Vec::new());
        for (at, node) in nodes.iter().enumerate() {
            for &child in &node.children {
                parents[position(&positions, child)?] = Some(at);
            }
            if let Some(parent) = node.parent {
                parents[at] = Some(position(&positions, parent)?);
            }
            callers.push(functions.define(&node.call_frame, 0, &mut definitions, sink)?);
        }
        for parent in &mut parents {
            *parent = parent.filter(|&parent| !nodes[parent].call_frame.is_root());
        }
        Ok(Self {
            nodes,
            functions,
            positions,
            parents,
            callers,
            stacks: HashMap::default(),
            definitions,
        })
    }

    fn stack(
        &mut self,
        node: usize,
        line: u32,
        sink: &mut dyn Sink,
    ) -> Result<Stack<'static>, Error> {
        if let Some(&stack) = self.stacks.get(&(node, line)) {
            return Ok(stack);
        }
        let nodes = self.nodes;
        let innermost =
            self.functions.define(&nodes[node].call_frame, line, &mut self.definitions, sink)?;
        let callers = iter::successors(self.parents[node], |&caller| self.parents[caller]);
        let frames = iter::once(innermost).chain(callers.map(|caller| self.callers[caller]));
        let stack = self.definitions.stack(frames, sink)?;
        self.stacks.insert((node, line), stack);
        Ok(stack)
    }
}

fn position(positions: &HashMap<u64, usize>, id: u64) -> Result<usize, Error> {
    positions.get(&id).copied().ok_or_else(|| malformed(FORMAT, format!("it lacks node {id}")))
}
