//! The Firefox Profiler's processed format, in a version that the viewer upgrades as it loads.
//!
//! The `fxprof-processed-profile` crate has neither lines, inlined frames nor weights of 64 bits.

mod samples;
mod tables;

use std::collections::BTreeMap;
use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use proftally_capture::pprof_schema::Description;
use proftally_capture::{Kind, Unit};
use proftally_table::{file_name, write_json_value};
use serde_json::{Value, json};

use super::{check_inlining, has_one_period, has_true_counts};
use crate::{Image, Selection, Thread};
use samples::Sample;
use tables::{CATEGORIES, Tables};

const FORMAT_VERSION: u32 = 55;
const MILLISECOND: f64 = 1e6;

type Images<'a> = IndexSet<&'a Image, RandomState>;

/// What the viewer weighs a sample by.
#[derive(Clone, Copy)]
enum Weighing {
    Count,
    /// The weight, though the viewer calls it samples.
    Events,
    Time,
    Bytes,
}

/// Writes a track for each thread, with a sample for each measure whose time is known.
pub fn firefox(
    selection: &Selection<'_>,
    title: &str,
    is_compressed: bool,
    out: &mut dyn Write,
) -> io::Result<()> {
    if is_compressed {
        let mut encoder = io::BufWriter::new(GzEncoder::new(out, Compression::fast()));
        firefox(selection, title, false, &mut encoder)?;
        return encoder.into_inner()?.try_finish();
    }
    check_inlining(selection)?;
    let weighing = Weighing::of(selection);
    let mut by_thread: BTreeMap<&Thread, Vec<Sample<'_>>> = BTreeMap::new();
    for sample in samples::all(selection) {
        by_thread.entry(sample.entry.thread()).or_default().push(sample);
    }
    write!(out, "{{\"meta\":")?;
    write_json_value(out, &meta(selection, title, by_thread.len()))?;
    write!(out, ",\n\"threads\":[")?;
    let (mut images, mut ids) = (Images::default(), Ids::default());
    for (position, (thread, samples)) in by_thread.into_iter().enumerate() {
        out.write_all(if position == 0 { b"\n" } else { b",\n" })?;
        let mut tables = Tables::new(selection.profile, &mut images);
        let mut track = ids.track(thread, title);
        track["samples"] = samples::table(samples, weighing, &mut tables);
        tables.add_to(&mut track);
        write_json_value(out, &track)?;
    }
    write!(out, "],\n\"libs\":")?;
    write_json_value(out, &images.into_iter().map(library).collect::<Value>())?;
    writeln!(out, ",\"pages\":[],\"counters\":[]}}")
}

impl Weighing {
    /// Counts read best, but are in proportion only where every sample has the same period.
    fn of(selection: &Selection<'_>) -> Self {
        let series = selection.series();
        let is_even = has_true_counts(selection) && has_one_period(selection);
        match series.unit {
            _ if series.kind == Kind::Samples && is_even => Self::Count,
            Unit::Nanoseconds => Self::Time,
            Unit::Bytes => Self::Bytes,
            _ => Self::Events,
        }
    }
}

fn meta(selection: &Selection<'_>, title: &str, threads: usize) -> Value {
    let series = selection.series();
    let period = match Weighing::of(selection) {
        Weighing::Count if series.unit == Unit::Nanoseconds => {
            selection.weight().checked_div(selection.count())
        }
        _ => series.frequency.and_then(|frequency| 1_000_000_000_u64.checked_div(frequency)),
    };
    let category =
        |(name, colour)| json!({"name": name, "color": colour, "subcategories": ["Other"]});
    let mut meta = json!({
        "version": 24,
        "preprocessedProfileVersion": FORMAT_VERSION,
        "product": format!("{title} ({})", series.name),
        "interval": period.filter(|&it| it > 0).map_or(1.0, |period| period as f64 / MILLISECOND),
        "startTime": selection.profile.wall_start().unwrap_or(0) as f64 / MILLISECOND,
        "processType": 0,
        "categories": CATEGORIES.map(category),
        "markerSchema": [],
        "pausedRanges": [],
        "symbolicated": true,
        "usesOnlyOneStackType": true,
        "sourceCodeIsNotOnSearchfox": true,
        "initialSelectedThreads": Vec::from_iter(0..threads),
        "proftallySeries": Description { series: series.clone(), types: Vec::new() }.to_comment(),
    });
    let span = selection.profile.span();
    if series.has_times && !span.is_empty() {
        meta["profilingStartTime"] = (span.start as f64 / MILLISECOND).into();
        meta["profilingEndTime"] = (span.end as f64 / MILLISECOND).into();
    }
    meta
}

fn library(image: &Image) -> Value {
    let (name, path) = (file_name(&image.path), &*image.path);
    let build_id: String = image.build_id.iter().map(|byte| format!("{byte:02x}")).collect();
    json!({
        "name": name, "path": path, "debugName": name, "debugPath": path, "arch": null,
        "breakpadId": "0".repeat(33), "codeId": (!build_id.is_empty()).then_some(build_id),
    })
}

/// The viewer needs ids that differ, so one that comes again gets a suffix, as in `4711.1`.
#[derive(Default)]
struct Ids<'a> {
    processes: BTreeMap<i32, IndexSet<crate::ProcessIdentity<'a>, RandomState>>,
    threads: BTreeMap<i32, usize>,
}

impl<'a> Ids<'a> {
    /// A thread's track, without its tables.
    fn track(&mut self, thread: &'a Thread, title: &str) -> Value {
        let numbered = |id: i32, earlier: usize| match earlier {
            0 => id.to_string(),
            _ => format!("{id}.{earlier}"),
        };
        let (pid, tid) = (thread.pid.unwrap_or(0), thread.tid.unwrap_or(0));
        let process = self.processes.entry(pid).or_default().insert_full(thread.process_identity());
        let earlier = *self.threads.entry(tid).and_modify(|count| *count += 1).or_default();
        let process_name = thread.process.as_deref().unwrap_or(title);
        json!({
            "name": thread.name.as_deref().unwrap_or(process_name),
            "processName": process_name,
            "pid": numbered(pid, process.0),
            "tid": numbered(tid, earlier),
            "isMainThread": pid == tid && earlier == 0,
            "processType": "default",
            "processStartupTime": 0,
            "processShutdownTime": null,
            "registerTime": 0,
            "unregisterTime": null,
            "pausedRanges": [],
            "markers": {
                "length": 0, "category": [], "data": [], "name": [], "phase": [],
                "startTime": [], "endTime": [],
            },
            "nativeSymbols": {
                "length": 0, "address": [], "functionSize": [], "libIndex": [], "name": [],
            },
        })
    }
}
