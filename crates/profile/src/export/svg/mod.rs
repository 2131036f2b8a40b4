//! A flame graph in one file.
//!
//! The file holds the first view as plain shapes, for viewers that run no scripts, and every stack
//! as data, from which `flame.js` draws what is in view. Neither draws more than `MAX_BOXES`.

mod data;

use std::borrow::Cow;
use std::cmp::Reverse;
use std::io::{self, Write};
use std::ops::Range;

use proftally_capture::{Kind, Series, Unit};
use serde_json::json;

use super::Quantity;
use super::paths::{Path, Paths, View};
use super::printable;
use crate::{Selection, UNKNOWN};

const WIDTH: f64 = 1200.0;
const MARGIN: f64 = 10.0;
const ROW: usize = 17;
const HEADER: usize = 72;
/// The width of a character in the boxes.
const CHARACTER: f64 = 7.25;
const MIN_WIDTH: f64 = 0.5;
const MAX_BOXES: usize = 8000;

/// Writes a flame graph. With a `baseline`, colours show how each frame changed since then.
pub fn svg(
    selection: &Selection<'_>,
    baseline: Option<&Selection<'_>>,
    view: &View,
    title: &str,
    out: &mut dyn Write,
) -> io::Result<()> {
    let series = selection.series();
    // A width must be in proportion to the weight. Counts are, and read better, only where every
    // sample has the same period, which two runs need not share.
    let mut view = view.clone();
    if baseline.is_some() || !has_one_period(selection) {
        view.quantity.get_or_insert(Quantity::Weight);
    }
    let quantity = view.quantity(selection);
    let selections: Vec<_> = [selection].into_iter().chain(baseline).collect();
    let paths = Paths::new(&selections, &view, spell)?;
    let graph = Graph::new(&paths, baseline.is_some());
    let boxes = graph.visible_boxes();
    let rows = boxes.iter().map(|it| it.depth + 1).max().unwrap_or(1);
    let height = HEADER + rows * ROW + MARGIN as usize;
    let unit = unit_name(quantity, series);
    let about = if series.estimated { "about " } else { "" };
    let mut summary =
        format!("{}: {about}{} {unit}", series.name, graph.sum(0..paths.all.len())[0]);
    if baseline.is_some() {
        let before = graph.sum(0..paths.all.len())[1];
        summary += &format!(", {before} in the baseline. Red grew, blue shrank.");
    }

    writeln!(
        out,
        r#"<?xml version="1.0" encoding="UTF-8"?>
<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}">
<title>{title}</title>
<style>{style}</style>
<rect class="page" width="100%" height="100%"/>
<g id="header"><rect class="page" width="100%" height="{HEADER}"/>
<text id="title" x="{MARGIN}" y="21">{title}</text>
<text id="summary" x="{MARGIN}" y="42">{summary}</text></g>
<g id="boxes">"#,
        title = escape(&printable(title)),
        summary = escape(&printable(&summary)),
        style = include_str!("flame.css"),
    )?;
    for frame in &boxes {
        graph.draw(frame, HEADER + (rows - 1 - frame.depth) * ROW, unit, out)?;
    }
    writeln!(out, "</g>")?;
    let settings = json!({
        "unit": unit, "compares": graph.compares, "margin": MARGIN, "row": ROW, "header": HEADER,
        "character": CHARACTER, "minWidth": MIN_WIDTH, "maxBoxes": MAX_BOXES,
    });
    data::write(&settings, &paths, out)?;
    writeln!(out, "<script><![CDATA[\n{}]]></script>\n</svg>", include_str!("flame.js"))
}

fn has_one_period(selection: &Selection<'_>) -> bool {
    let (count, weight) = (u128::from(selection.count()), u128::from(selection.weight()));
    let mut entries = selection.entries();
    entries.all(|entry| u128::from(entry.weight()) * count == u128::from(entry.count()) * weight)
}

fn spell<'a>(function: Option<&'a str>, image: Option<&'a str>) -> Cow<'a, str> {
    match (function, image.and_then(|path| path.rsplit('/').next())) {
        (None, Some(image)) => format!("{UNKNOWN} in {image}").into(),
        _ => function.unwrap_or(UNKNOWN).into(),
    }
}

fn unit_name(quantity: Quantity, series: &Series) -> &'static str {
    match (quantity.unit(series), series.kind) {
        (Unit::Nanoseconds, _) => "ns",
        (Unit::Bytes, _) => "bytes",
        (_, Kind::Allocations) => "allocations",
        (_, Kind::Waits) => "waits",
        (_, Kind::Calls) => "calls",
        _ if quantity == Quantity::Weight && series.name != "samples" => "events",
        _ => "samples",
    }
}

/// Text for an element's content. It must already be [`printable`].
fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// At most `room` characters of a name. Its end tells most, once its parameters are gone.
fn label(name: &str, room: usize) -> String {
    let length = |name: &str| name.chars().count();
    if length(name) <= room {
        return name.into();
    }
    let bare = match name.rsplit_once('(') {
        Some((function, parameters)) if !function.is_empty() && parameters.ends_with(')') => {
            function
        }
        _ => name,
    };
    if length(bare) <= room {
        return bare.into();
    }
    ['…'].into_iter().chain(bare.chars().skip(length(bare) + 1 - room)).collect()
}

/// One of eight colours, the same for a name in every graph.
fn shade(name: &str) -> u8 {
    (name.bytes().fold(0_u32, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into())) % 8)
        as u8
}

/// The paths that share their first `depth` steps.
struct Frame {
    depth: usize,
    paths: Range<usize>,
}

struct Graph<'a> {
    paths: &'a Paths,
    /// The values of all the paths before each one.
    sums: Vec<[u64; 2]>,
    pixels_per_unit: f64,
    compares: bool,
}

impl<'a> Graph<'a> {
    fn new(paths: &'a Paths, compares: bool) -> Self {
        let mut sums = vec![[0; 2]];
        let mut total = [0; 2];
        for path in &paths.all {
            total = [total[0] + path.values[0], total[1] + path.values[1]];
            sums.push(total);
        }
        let pixels_per_unit = (WIDTH - 2.0 * MARGIN) / total[0].max(1) as f64;
        Self { paths, sums, pixels_per_unit, compares }
    }

    fn sum(&self, paths: Range<usize>) -> [u64; 2] {
        [0, 1].map(|side| self.sums[paths.end][side] - self.sums[paths.start][side])
    }

    fn width(&self, frame: &Frame) -> f64 {
        self.sum(frame.paths.clone())[0] as f64 * self.pixels_per_unit
    }

    /// The widest frames. A parent is at least as wide as its children, and comes before them.
    fn visible_boxes(&self) -> Vec<Frame> {
        let mut boxes = vec![Frame { depth: 0, paths: 0..self.paths.all.len() }];
        let mut parent = 0;
        while let Some(&Frame { depth, paths: Range { mut start, end } }) = boxes.get(parent) {
            let step = |path: &Path| self.paths.steps(path).get(depth);
            while let [first, ..] = &self.paths.all[start..end] {
                let length =
                    self.paths.all[start..end].partition_point(|it| step(it) == step(first));
                let child = Frame { depth: depth + 1, paths: start..start + length };
                if step(first).is_some() && self.width(&child) >= MIN_WIDTH {
                    boxes.push(child);
                }
                start += length;
            }
            parent += 1;
        }
        boxes.sort_by_key(|frame| Reverse(self.sum(frame.paths.clone())[0]));
        boxes.truncate(MAX_BOXES);
        boxes
    }

    fn draw(&self, frame: &Frame, y: usize, unit: &str, out: &mut dyn Write) -> io::Result<()> {
        let name = frame.depth.checked_sub(1).map_or("all", |depth| {
            &self.paths.names[self.paths.steps(&self.paths.all[frame.paths.start])[depth] as usize]
        });
        let [value, before] = self.sum(frame.paths.clone());
        let x = MARGIN + self.sums[frame.paths.start][0] as f64 * self.pixels_per_unit;
        let width = self.width(frame);
        let percent = 100.0 * width / (WIDTH - 2.0 * MARGIN);
        let (class, change) = if self.compares {
            let growth = (value as f64 - before as f64) / value.max(before).max(1) as f64;
            (format!("d{}", (5.0 + growth * 5.0).round()), format!("; {before} in the baseline"))
        } else {
            (format!("c{}", shade(name)), String::new())
        };
        write!(out, "<g><title>{} ({value} {unit}, {percent:.2}%{change})</title>", escape(name))?;
        let (drawn_width, height) = (width - f64::min(width / 4.0, 1.0), ROW - 1);
        write!(
            out,
            r#"<rect class="{class}" x="{x:.1}" y="{y}" width="{drawn_width:.1}" height="{height}"/>"#
        )?;
        let room = ((width - 6.0) / CHARACTER) as usize;
        if room >= 3 {
            let label = label(name, room);
            write!(out, r#"<text x="{:.1}" y="{}">{}</text>"#, x + 3.0, y + 12, escape(&label))?;
        }
        writeln!(out, "</g>")
    }
}
