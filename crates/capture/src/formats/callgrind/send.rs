//! Sends a parsed profile as events.

use std::iter;

use super::costs::{Creator, Profile, WrongTotals};
use super::graph::{Graph, Tree};
use crate::formats::definitions::Definitions;
use crate::{
    Damage, Error, FrameId, Kind, Line, Measure, Metric, Needs, Outcome, Owner, Series, SeriesId,
    Sink, Stack, Thread, ThreadId, Unit,
};

/// A series, and the events that it is made of.
struct Column {
    id: SeriesId,
    series: Series,
    count: usize,
    weight: usize,
    /// Turns that event's unit into the series' unit.
    scale: u64,
}

pub(super) fn all(
    profile: &Profile,
    file_bytes: u64,
    needs: &Needs,
    outcome: &mut Outcome,
    sink: &mut dyn Sink,
) -> Result<(), Error> {
    let is_cachegrind = profile.creator == Creator::Cachegrind;
    outcome.format = if is_cachegrind { "cachegrind profile" } else { "callgrind profile" };
    if let Some(WrongTotals { event, stated, sum }) = profile.wrong_totals {
        let event = &profile.events[event];
        let cause = format!("its lines add up to {sum} {event}, but its totals say {stated}");
        outcome.damage.get_or_insert(Damage::new(file_bytes, cause));
    }
    let mut columns = columns(profile, &mut outcome.warnings)?;
    outcome.holds = columns.first().map(|column| column.series.kind).into_iter().collect();

    // Calls from a part of a file would give inclusive costs that look whole.
    let is_whole = outcome.damage.is_none();
    let graph = Graph::new(profile);
    let has_own_stacks = is_whole && has_all_stacks(profile);
    let is_foreign = profile.creator != Creator::Proftally;
    let tree = if is_whole && is_foreign { graph.tree() } else { None };
    let has_inclusive =
        is_whole && is_foreign && tree.is_none() && needs.stacks && !profile.calls.is_empty();
    for Column { id, series, .. } in &mut columns {
        series.has_stacks = series.has_stacks && has_own_stacks || tree.is_some();
        if has_inclusive {
            series.metrics = vec![Metric::InclusiveWeight, Metric::UnknownInclusive];
        }
        sink.series(*id, series);
    }
    columns.retain(|column| needs.kinds.contains(&column.series.kind));
    if columns.is_empty() {
        return Ok(());
    }
    for (id, part) in (0..).zip(&profile.parts) {
        let (pid, tid, process) = (part.pid, part.thread, &*part.program);
        sink.define_thread(ThreadId(id), &Thread { pid, tid, process, ..Thread::default() });
    }
    let definitions = Definitions::new(needs, file_bytes);
    let frames = vec![None; profile.functions.len()];
    let first_lines = frames.clone();
    let mut sender = Sender { profile, graph, columns, definitions, frames, first_lines, sink };
    if has_own_stacks {
        return sender.send_own_stacks();
    }
    sender.send_costs(tree.as_ref().filter(|_| needs.stacks))?;
    if has_inclusive { sender.send_inclusive() } else { Ok(()) }
}

fn columns(profile: &Profile, warnings: &mut Vec<String>) -> Result<Vec<Column>, Error> {
    if let Some(column) = own_column(profile) {
        return Ok(vec![column]);
    }
    let mut columns = Vec::new();
    for (event, name) in profile.events.iter().enumerate() {
        if profile.negative_events & 1 << event != 0 {
            warnings.push(format!("{name} has negative values, and is left out"));
            continue;
        }
        let id = SeriesId(columns.len() as u32);
        let mut series = Series::new(name, Kind::Samples, Unit::Count);
        // valgrind simulates all but the time of system calls.
        series.is_exhaustive = matches!(profile.creator, Creator::Callgrind | Creator::Cachegrind)
            && !name.ends_with("Time");
        columns.push(Column { id, series, count: event, weight: event, scale: 1 });
    }
    let is_difference = profile.creator == Creator::Cachegrind || columns.is_empty();
    if profile.negative_events != 0 && is_difference {
        return Err(crate::formats::negative_values());
    }
    Ok(columns)
}

/// Our own files have two events: the count and the weight of one series.
fn own_column(profile: &Profile) -> Option<Column> {
    let is_ours = profile.creator == Creator::Proftally && profile.negative_events == 0;
    let [count, weight] = profile.events.as_slice() else { return None };
    let (name, kind, unit, scale) = match (count.as_str(), weight.as_str()) {
        ("Ticks", "Time") => ("samples", Kind::Samples, Unit::Nanoseconds, 1000),
        ("Ticks", "Weight") => ("samples", Kind::Samples, Unit::Count, 1),
        ("Allocations", "Bytes") => ("allocations", Kind::Allocations, Unit::Bytes, 1),
        ("Waits", "Nanoseconds") => ("waits", Kind::Waits, Unit::Nanoseconds, 1),
        ("Calls", "Weight") => ("calls", Kind::Calls, Unit::Count, 1),
        _ => return None,
    };
    let series = profile.series.clone().unwrap_or_else(|| Series::new(name, kind, unit));
    let series = Series { has_times: false, time_resolution: None, ..series };
    is_ours.then_some(Column { id: SeriesId(0), series, count: 0, weight: 1, scale })
}

/// Whether the stacks in the comments account for every cost line, as they do until it is edited.
fn has_all_stacks(profile: &Profile) -> bool {
    let in_lines: u128 = profile.own.rows().map(|(_, costs)| u128::from(costs[0])).sum();
    let in_stacks: u128 = profile.stacks.all.iter().map(|stack| u128::from(stack.count)).sum();
    own_column(profile).is_some() && !profile.stacks.all.is_empty() && in_lines == in_stacks
}

struct Sender<'a> {
    profile: &'a Profile,
    graph: Graph<'a>,
    columns: Vec<Column>,
    definitions: Definitions,
    /// Each function's frame without a line, once it is defined.
    frames: Vec<Option<FrameId>>,
    /// The frame of its first cost. Its inclusive cost goes there, and so adds no row.
    first_lines: Vec<Option<FrameId>>,
    sink: &'a mut dyn Sink,
}

impl Sender<'_> {
    fn send_costs(&mut self, tree: Option<&Tree>) -> Result<(), Error> {
        for (site, costs) in self.profile.own.rows() {
            let frame = match (site.file, site.line) {
                (0, 0) => self.function_frame(site.function)?,
                (file, line) => self.frame(site.function, file, line)?,
            };
            self.first_lines[site.function as usize].get_or_insert(frame);
            let alone = [frame];
            let mut stack = Stack::Frames(&alone);
            if let Some(tree) = tree {
                let callers = tree.callers(site.function).map(|it| self.function_frame(it));
                let frames: Vec<FrameId> =
                    iter::once(Ok(frame)).chain(callers).collect::<Result<_, _>>()?;
                stack = self.definitions.stack(frames.into_iter(), self.sink)?;
            }
            let owner = self.owner(site.function);
            for column in &self.columns {
                let count = costs[column.count];
                let weight = costs[column.weight].saturating_mul(column.scale);
                if (count > 0 || weight > 0) && !self.sink.is_done() {
                    let measure = Measure::new(column.id, owner, count, weight);
                    self.sink.measure(&Measure { stack, ..measure });
                }
            }
        }
        Ok(())
    }

    fn send_inclusive(&mut self) -> Result<(), Error> {
        let inclusive = self.graph.inclusive();
        let functions = inclusive.costs.chunks(self.profile.events.len()).zip(inclusive.is_unknown);
        for (function, (costs, is_unknown)) in (0..).zip(functions) {
            let first_line = self.first_lines[function as usize];
            let frames = [first_line.map_or_else(|| self.function_frame(function), Ok)?];
            let owner = self.owner(function);
            for column in &self.columns {
                let metrics = match costs[column.weight] {
                    0 => continue,
                    _ if is_unknown => [(Metric::UnknownInclusive, 1)],
                    cost => [(Metric::InclusiveWeight, cost)],
                };
                if self.sink.is_done() {
                    return Ok(());
                }
                let (stack, measure) =
                    (Stack::Frames(&frames), Measure::new(column.id, owner, 0, 0));
                self.sink.measure(&Measure { metrics: &metrics, stack, ..measure });
            }
        }
        Ok(())
    }

    fn send_own_stacks(&mut self) -> Result<(), Error> {
        let (functions, stacks) = (&self.profile.functions, &self.profile.stacks);
        let mut frames = Vec::new();
        for frame in &stacks.frames {
            let file = functions[frame.function as usize].file;
            frames.push(self.frame(frame.function, file, frame.line)?);
        }
        for listed in &stacks.all {
            if self.sink.is_done() {
                break;
            }
            let own_frames = stacks.frames_of(listed).map(|frame| frames[frame]);
            let stack = self.definitions.stack(own_frames, self.sink)?;
            let measure = Measure::new(SeriesId(0), self.owner(0), listed.count, listed.weight);
            self.sink.measure(&Measure { stack, ..measure });
        }
        Ok(())
    }

    fn function_frame(&mut self, function: u32) -> Result<FrameId, Error> {
        if let Some(frame) = self.frames[function as usize] {
            return Ok(frame);
        }
        let frame = self.frame(function, self.profile.functions[function as usize].file, 0)?;
        self.frames[function as usize] = Some(frame);
        Ok(frame)
    }

    fn frame(&mut self, function: u32, file: u32, line: u32) -> Result<FrameId, Error> {
        let (name, file) = (self.graph.name(function), self.profile.files.get(file));
        let line = Line { function: name, file, line, ..Line::default() };
        self.definitions.function(self.graph.image(function), line, self.sink)
    }

    fn owner(&self, function: u32) -> Owner {
        Owner::Defined(ThreadId(self.profile.functions[function as usize].part))
    }
}
