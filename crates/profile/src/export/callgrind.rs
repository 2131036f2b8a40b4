//! Callgrind's format, for KCachegrind and `callgrind_annotate`.

use std::collections::BTreeMap;
use std::io::{self, Write};

use foldhash::HashMap;
use proftally_capture::pprof_schema::{CALLGRIND_STACK_PREFIX, Description};
use proftally_capture::{Kind, Series, Unit};

use super::canonical::sorted;
use super::{View, check_inlining, is_measured, printable};
use crate::{Frame, Selection, UNKNOWN};

/// What callgrind calls an image or a file that it does not know.
const NO_NAME: &str = "???";

/// Writes one series with its count and weight as events. Of `view`, only `inline` applies.
pub fn callgrind(selection: &Selection<'_>, view: &View, out: &mut dyn Write) -> io::Result<()> {
    if view.inline {
        check_inlining(selection)?;
    }
    let graph = Graph::new(selection, view);
    let (events, divisor) = events(selection.series());
    let cost = |[count, weight]: Cost| format!("{count} {}", weight / divisor);
    let (mut total_count, mut total_weight) = (0, 0);
    for (site, (_, [count, weight])) in &graph.costs {
        if site.callee.is_none() {
            total_count += count;
            total_weight += weight / divisor;
        }
    }
    writeln!(out, "# callgrind format\nversion: 1\ncreator: proftally")?;
    if let Some((pid, program)) = only_process(selection) {
        if let Some(pid) = pid {
            writeln!(out, "pid: {pid}")?;
        }
        writeln!(out, "cmd: {}", printable(program))?;
    }
    writeln!(out, "part: 1\n\npositions: line\nevents: {events}")?;
    writeln!(out, "summary: {total_count} {total_weight}")?;
    let mut names = Names::default();
    let mut current = None;
    for (site, &(calls, value)) in &graph.costs {
        if current.replace(site.function) != Some(site.function) {
            writeln!(out)?;
            names.write(["ob", "fl", "fn"], &graph.functions[site.function as usize], out)?;
        }
        if let Some(callee) = site.callee {
            names.write(["cob", "cfi", "cfn"], &graph.functions[callee as usize], out)?;
            writeln!(out, "calls={} 0", calls.max(1))?;
        }
        writeln!(out, "{} {}", site.line, cost(value))?;
    }
    let series = selection.series().clone();
    let description = Description { series, types: Vec::new() }.to_comment();
    writeln!(out, "\n{}", ascii_json(&description))?;
    write_stacks(&graph, out)?;
    writeln!(out, "\ntotals: {total_count} {total_weight}")
}

/// The same JSON in printable ASCII, so that a name in it does nothing to a terminal.
fn ascii_json(json: &str) -> String {
    let mut escaped = String::new();
    for unit in json.encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte @ b' '..=b'~') => escaped.push(char::from(byte)),
            _ => escaped.push_str(&format!("\\u{unit:04x}")),
        }
    }
    escaped
}

/// A call graph cannot be turned back into stacks, so comments keep them for our own reader.
fn write_stacks(graph: &Graph<'_>, out: &mut dyn Write) -> io::Result<()> {
    let mut listed: Vec<u32> = graph.costs.keys().map(|site| site.function).collect();
    listed.dedup();
    let mut previous: &[Step] = &[];
    for (path, [count, weight]) in &graph.stacks {
        let shared = previous.iter().zip(path).take_while(|(old, new)| old == new).count();
        write!(out, "{CALLGRIND_STACK_PREFIX}{count} {weight} {shared}")?;
        for (function, line) in &path[shared..] {
            write!(out, " {}:{line}", listed.partition_point(|other| other < function))?;
        }
        writeln!(out)?;
        previous = path;
    }
    Ok(())
}

/// The events' names, and what a weight is divided by. Haiku's `Time` is in microseconds.
fn events(series: &Series) -> (&'static str, u64) {
    match (series.kind, series.unit) {
        (Kind::Allocations, _) => ("Allocations Bytes", 1),
        (Kind::Waits, _) => ("Waits Nanoseconds", 1),
        (Kind::Calls, _) => ("Calls Weight", 1),
        (_, Unit::Nanoseconds) => ("Ticks Time", 1000),
        _ => ("Ticks Weight", 1),
    }
}

fn only_process<'a>(selection: &Selection<'a>) -> Option<(Option<i32>, &'a str)> {
    let mut all = selection.entries().map(|it| (it.thread().pid, it.thread().process.as_deref()));
    let (pid, program) = all.next()?;
    all.all(|other| other == (pid, program)).then_some((pid, program?))
}

/// Count and weight.
type Cost = [u64; 2];
/// A function and its line.
type Step = (u32, u32);

/// A line of a function: its own cost, or that of its calls to `callee`.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Site {
    function: u32,
    callee: Option<u32>,
    line: u32,
}

struct Graph<'a> {
    /// Image, file and name.
    functions: Vec<[&'a str; 3]>,
    /// With the count of the stacks that pass there.
    costs: BTreeMap<Site, (u64, Cost)>,
    /// Each from the outermost frame in.
    stacks: BTreeMap<Vec<Step>, Cost>,
}

impl<'a> Graph<'a> {
    fn new(selection: &Selection<'a>, view: &View) -> Self {
        let profile = selection.profile;
        let mut shown: Vec<(&str, Option<&Frame>)> = vec![(NO_NAME, None)];
        let mut spans = Vec::new();
        for location in profile.locations.iter() {
            let image = profile.image(location).map_or(NO_NAME, |image| &image.path);
            let start = shown.len();
            shown.extend(view.frames(location).iter().rev().map(|frame| (image, Some(frame))));
            if location.frames.is_empty() {
                shown.push((image, None));
            }
            spans.push(start..shown.len());
        }
        let (functions, steps) = functions(&shown);

        let mut costs = HashMap::<Site, (u64, Cost)>::default();
        let mut last_seen_in = vec![usize::MAX; functions.len()];
        let mut stacks = BTreeMap::<Vec<Step>, Cost>::new();
        let mut path = Vec::new();
        for (number, entry) in selection.entries().filter(|&entry| is_measured(entry)).enumerate() {
            let locations = profile.stacks.locations(entry.row.key.stack).rev();
            path.clear();
            path.extend(locations.flat_map(|it| &steps[spans[it as usize].clone()]).copied());
            if path.is_empty() {
                path.push(steps[0]);
            }
            let sums = stacks.entry(path.clone()).or_default();
            *sums = [sums[0] + entry.count(), sums[1] + entry.weight()];
            for (depth, &(function, line)) in path.iter().enumerate() {
                last_seen_in[function as usize] = number;
                let callee = path.get(depth + 1).map(|&(callee, _)| callee);
                let (calls, cost) = costs.entry(Site { function, callee, line }).or_default();
                *calls = calls.saturating_add(entry.count());
                // Viewers add up the calls into a function, so recursion must count only once.
                if callee.is_none_or(|callee| last_seen_in[callee as usize] != number) {
                    *cost = [cost[0] + entry.count(), cost[1] + entry.weight()];
                }
            }
        }
        Self { functions, costs: costs.into_iter().collect(), stacks }
    }
}

/// The distinct functions, and for each frame its function and its line.
///
/// Viewers tell functions apart by their files, so each gets one, and lines in others become 0.
fn functions<'a>(frames: &[(&'a str, Option<&'a Frame>)]) -> (Vec<[&'a str; 3]>, Vec<Step>) {
    let name = |frame: Option<&'a Frame>| frame.map_or(UNKNOWN, |frame| &frame.function);
    let file = |frame: Option<&'a Frame>| frame?.file.as_deref();
    let (names, positions) =
        sorted(frames.iter().map(|&(image, frame)| Some((image, name(frame)))).collect());
    let positions: Vec<u32> = positions.into_iter().flatten().collect();
    let mut files: Vec<Option<&str>> = vec![None; names.len()];
    for (&(_, frame), &function) in frames.iter().zip(&positions) {
        let known = &mut files[function as usize];
        *known = known.iter().copied().chain(file(frame)).min();
    }
    let step = |(&(_, frame), function): (&(&str, Option<&'a Frame>), u32)| {
        let line = frame.filter(|_| file(frame) == files[function as usize]).and_then(|it| it.line);
        (function, line.unwrap_or(0))
    };
    let steps = frames.iter().zip(positions).map(step).collect();
    let function = |((image, name), file): (_, Option<_>)| [image, file.unwrap_or(NO_NAME), name];
    (names.into_iter().zip(files).map(function).collect(), steps)
}

/// The numbers of images, files and functions. A name is spelled out at its first use only.
#[derive(Default)]
struct Names<'a>([HashMap<&'a str, usize>; 3]);

impl<'a> Names<'a> {
    fn write(
        &mut self,
        keys: [&str; 3],
        names: &[&'a str; 3],
        out: &mut dyn Write,
    ) -> io::Result<()> {
        for ((key, name), known) in keys.iter().zip(names).zip(&mut self.0) {
            let next = known.len() + 1;
            match *known.entry(name).or_insert(next) {
                number if number == next => writeln!(out, "{key}=({number}) {}", printable(name))?,
                number => writeln!(out, "{key}=({number})")?,
            }
        }
        Ok(())
    }
}
