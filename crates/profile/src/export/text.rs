//! Backtraces by frequency, in the layout of Thrift's `profile_print_info`.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use proftally_capture::{Kind, Series, Unit};

use super::canonical::{Layout, MAPPING_SIZE, Place};
use super::{check_inlining, has_true_counts, is_measured, printable};
use crate::{Profile, UNKNOWN};

/// These come first, in this order.
const THRIFT_CATEGORIES: [&str; 2] = ["T_GENERIC_PROTOCOL", "T_VIRTUAL_CALL"];
/// Thrift numbers frames as they were before it dropped its own two.
const THRIFT_FIRST_FRAME: usize = 2;

/// Writes each series' backtraces, the most frequent first: `top` of each, or all.
pub fn text(profile: &Profile, top: Option<usize>, out: &mut dyn Write) -> io::Result<()> {
    let layout = Layout::new(profile, profile.rows.iter());
    let mut lines: Vec<Option<Vec<String>>> = vec![None; layout.places.len()];
    let thrift_rank = |series: &Series| THRIFT_CATEGORIES.iter().position(|it| *it == series.name);
    let mut all: Vec<_> = profile.series.iter().enumerate().collect();
    all.sort_by_key(|&(_, it)| (thrift_rank(it).unwrap_or(usize::MAX), it.kind, &it.name));
    let selections: Vec<_> = all.into_iter().map(|(index, _)| profile.select(index)).collect();
    for selection in &selections {
        check_inlining(selection)?;
    }
    for selection in &selections {
        let (series, is_counted) = (selection.series(), has_true_counts(selection));
        let mut totals = BTreeMap::<_, (u64, u64)>::new();
        for entry in selection.entries().filter(|&entry| is_measured(entry)) {
            let names = ["name", "second_name"].map(|key| {
                entry
                    .text(key)
                    .map(|it| &**it)
                    .filter(|it| series.kind == Kind::Calls && !it.is_empty())
            });
            let stack: Vec<u32> = layout.stack(entry.row.key.stack).collect();
            let (count, weight) = totals.entry((names, stack)).or_default();
            *count += entry.count();
            *weight += entry.weight();
        }
        let mut backtraces: Vec<_> = totals.into_iter().collect();
        backtraces.sort_by_key(|&(_, (count, weight))| {
            Reverse(if is_counted { (count, weight) } else { (weight, count) })
        });
        let (shown, hidden) = backtraces.split_at(backtraces.len().min(top.unwrap_or(usize::MAX)));
        let first_frame = if thrift_rank(series).is_some() { THRIFT_FIRST_FRAME } else { 0 };
        for ((names, stack), total) in shown {
            writeln!(out, "{}:", printable(&title(series, *names, *total, is_counted)))?;
            let mut number = first_frame;
            for &place in stack {
                let describe = || describe(&layout.places[place as usize], &layout);
                for line in lines[place as usize].get_or_insert_with(describe) {
                    writeln!(out, "  #{number:<2} {line}")?;
                    number += 1;
                }
            }
            writeln!(out)?;
        }
        if !hidden.is_empty() {
            writeln!(
                out,
                "{}: {} more backtraces left out\n",
                printable(&series.name),
                hidden.len()
            )?;
        }
    }
    Ok(())
}

fn title(
    series: &Series,
    names: [Option<&str>; 2],
    (count, weight): (u64, u64),
    is_counted: bool,
) -> String {
    let about = if series.estimated { "about " } else { "" };
    let what = match (series.kind, names) {
        (Kind::Calls, [Some(first), Some(second)]) => format!("calls to {first} with a {second}"),
        (Kind::Calls, [Some(name), None] | [None, Some(name)]) => format!("calls on {name}"),
        (Kind::Calls, _) => "calls".into(),
        (Kind::Allocations, _) if series.live_only => format!("blocks in use of {weight} bytes"),
        (Kind::Allocations, _) => format!("calls for {weight} bytes"),
        (Kind::Waits, _) => format!("calls for {weight} ns"),
        _ if is_counted => "samples".into(),
        _ if series.unit == Unit::Nanoseconds => format!("samples for {weight} ns"),
        _ => format!("samples for {weight} events"),
    };
    format!("{}: {about}{count} {what}", series.name)
}

/// A line for each function at a place, as `IMAGE(FUNCTION) [OFFSET] at FILE:LINE`.
fn describe(place: &Place<'_>, layout: &Layout<'_>) -> Vec<String> {
    let mapping = place.mapping.map(|position| &layout.mappings[position]);
    let image = mapping.map_or("", |mapping| &mapping.image.path);
    let address = match mapping {
        _ if place.address == 0 => String::new(),
        Some(mapping) => format!(" [{:#x}]", mapping.file_offset + place.address % MAPPING_SIZE),
        None => format!(" [{:#x}]", place.address),
    };
    let line = |function: &str, rest: &str| {
        printable(&format!("{image}({function}){address}{rest}")).into_owned()
    };
    if place.frames.is_empty() {
        return vec![line(UNKNOWN, "")];
    }
    let frames = (1..).zip(place.frames).map(|(nth, frame)| {
        let source = match (&frame.file, frame.line) {
            (Some(file), Some(line)) => format!(" at {file}:{line}"),
            (Some(file), None) => format!(" at {file}"),
            (None, _) => String::new(),
        };
        let inlined = if nth < place.frames.len() { " (inlined)" } else { "" };
        line(&frame.function, &(source + inlined))
    });
    frames.collect()
}

#[cfg(test)]
mod tests {
    use proftally_capture::{
        Frame, FrameId, Frames, Label, LabelsId, Line, Measure, Needs, Outcome, Owner, SeriesId,
        Sink, Stack, StackId, Unit, read_stream,
    };

    use super::*;
    use crate::{Detail, Namer, Pipeline, Settings};

    fn count_calls(sink: &mut dyn Sink) {
        let mut lines = [Line::default(); 2];
        (lines[0].system_name, lines[0].file, lines[0].line) = (b"_Z3putv", b"a.cc", 4);
        lines[1].function = b"main";
        let mut frame = Frame::default();
        (frame.image, frame.file_offset, frame.lines) = (b"/app", Some(0x11e9), &lines);
        sink.define_frame(FrameId(0), &frame);
        sink.define_stack(StackId(0), &Frames::Defined(&[FrameId(0)]));
        for (id, name) in (0..).zip(["Retry", "T_VIRTUAL_CALL", "T_GENERIC_PROTOCOL"]) {
            sink.series(SeriesId(id), &Series::new(name, Kind::Calls, Unit::Count));
        }
        let calls =
            [(0, "", "", 9), (1, "Rare", "", 1), (1, "Json", "", 5), (2, "Calc", "Json", 2)];
        for (id, (series, first, second, count)) in (0..).zip(calls) {
            let label = |key, name: &'static str| Label::Text(key, name.as_bytes());
            sink.define_labels(
                LabelsId(id),
                &[label(b"name", first), label(b"second_name", second)],
            );
            let mut measure = Measure::new(SeriesId(series), Owner::Unknown, count, count);
            (measure.labels, measure.stack) = (Some(LabelsId(id)), Stack::Defined(StackId(0)));
            sink.measure(&measure);
        }
    }

    fn tally(fill: impl FnOnce(&mut dyn Sink)) -> Profile {
        let mut namer = Namer::new(Detail::Functions);
        let mut pipeline = Pipeline::new(Settings::default(), &mut namer).unwrap();
        fill(&mut pipeline);
        let (profile, _findings) = pipeline.snapshot(&Outcome::default()).unwrap();
        profile
    }

    #[test]
    fn calls_have_thrifts_titles_and_order_before_and_after_saving() {
        let frames = |first: usize| {
            let inlined = format!("  #{first}  /app(put()) [0x11e9] at a.cc:4 (inlined)\n");
            format!("{inlined}  #{}  /app(main) [0x11e9]\n\n", first + 1)
        };
        let expected = [
            ("T_GENERIC_PROTOCOL: 2 calls to Calc with a Json:\n", 2),
            ("T_VIRTUAL_CALL: 5 calls on Json:\n", 2),
            ("T_VIRTUAL_CALL: 1 calls on Rare:\n", 2),
            ("Retry: 9 calls:\n", 0),
        ];
        let expected = expected.map(|(title, first)| title.to_owned() + &frames(first)).concat();

        let counted = tally(count_calls);
        let mut saved = Vec::new();
        crate::export::pprof(&counted, &mut saved).unwrap();
        let mut needs = Needs::default();
        (needs.kinds, needs.stacks) = (vec![Kind::Calls], true);
        let read = tally(|sink| drop(read_stream(&mut &saved[..], &needs, sink).unwrap()));
        for profile in [counted, read] {
            let mut report = Vec::new();
            text(&profile, None, &mut report).unwrap();
            assert_eq!(String::from_utf8(report).unwrap(), expected);
        }
    }
}
