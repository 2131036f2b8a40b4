//! A flame graph in one file.
//!
//! The file holds the first view as plain shapes, and every stack as data, from which the script of
//! `proftally-page` draws what is in view.

mod data;
mod fixed;

use std::io::{self, Write};

use proftally_names::cut;
use proftally_page::{Names, SVG_STYLE, Unit, svg_script};
use proftally_table::Content;

use super::page::{remarks, unit_of};
use super::paths::{Paths, View};
use super::{Quantity, has_one_period, printable, spell_for_people};
use crate::Selection;
use data::Data;
use fixed::Graph;

const WIDTH: f64 = 1200.0;
const MARGIN: f64 = 10.0;
const ROW: usize = 18;
const HEADER: usize = 78;
const LONGEST_TITLE: usize = 100;
/// Of the plain shapes. The script has no limit.
const MOST_BOXES: usize = 8000;

/// Writes a flame graph. With a `baseline`, colours show how each frame changed since then.
pub fn svg(
    selection: &Selection<'_>,
    baseline: Option<&Selection<'_>>,
    view: &View,
    title: &str,
    out: &mut dyn Write,
) -> io::Result<()> {
    // A width must be in proportion to the weight. Counts are, and read better, only where every
    // sample has the same period, which two runs need not share.
    let mut view = view.clone();
    if baseline.is_some() || !has_one_period(selection) {
        view.quantity.get_or_insert(Quantity::Weight);
    }
    let unit = unit_of(view.quantity(selection), selection.series());
    let selections: Vec<_> = [selection].into_iter().chain(baseline).collect();
    let paths = Paths::new(&selections, &view, spell_for_people)?;
    let names = Names::new(paths.names.iter().map(String::as_str).collect());
    let graph = Graph::new(&paths, &names, unit, baseline.is_some());

    let [total, before] = graph.sum(0..paths.all.len()).map(|sum| unit.show(sum));
    let name = printable(&selection.series().name);
    let mut summary = vec![match baseline {
        Some(_) => format!("{name}: {total}, and {before} in the baseline. Red grew, blue shrank."),
        None => format!("{name}: {total}."),
    }];
    summary.extend(remarks(selection));
    let (title, summary) = (printable(title), summary.join(" "));

    write_shapes(&graph, &title, &summary, gone(&paths, unit), out)?;
    let values_of = |side: usize| paths.all.iter().map(|path| path.values[side]).collect();
    let data = Data {
        title: &title,
        summary: &summary,
        unit,
        names: &names,
        shades: paths.names.iter().map(|name| shade(name)).collect(),
        stacks: &paths,
        values: (0..selections.len()).map(values_of).collect(),
    };
    data.write(out)?;
    writeln!(out, "<script><![CDATA[\n{}]]></script>\n</svg>", svg_script())
}

/// `remark` is on what these shapes do not show, and the script does.
fn write_shapes(
    graph: &Graph<'_>,
    title: &str,
    summary: &str,
    mut remark: String,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut boxes = graph.visible_boxes();
    if boxes.len() > MOST_BOXES {
        let [most, all] = [MOST_BOXES, boxes.len()].map(|it| Content::Count.show(it as u64));
        remark +=
            &format!("These are the widest {most} of {all} frames; a browser shows the rest.");
        boxes.truncate(MOST_BOXES);
    }
    let rows = boxes.iter().map(|it| it.depth + 1).max().unwrap_or(1);
    writeln!(
        out,
        r#"<?xml version="1.0" encoding="UTF-8"?>
<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}">
<title>{title}</title>
<style><![CDATA[
{style}]]></style>
<g id="fixed"><rect class="paper" width="100%" height="100%"/>
<text class="title" x="{MARGIN}" y="24">{heading}</text>
<text class="summary" x="{MARGIN}" y="46">{summary}</text>
<text class="summary" x="{MARGIN}" y="64">{remark}</text>
<g class="boxes">"#,
        height = HEADER + rows * ROW + MARGIN as usize,
        heading = escape(&cut(title, LONGEST_TITLE)),
        title = escape(title),
        summary = escape(summary),
        style = SVG_STYLE.concat(),
    )?;
    for frame in &boxes {
        graph.draw(frame, HEADER + (rows - 1 - frame.depth) * ROW, out)?;
    }
    writeln!(out, "</g></g>")
}

/// Says how much of the baseline was in frames that the run lacks, if any was.
fn gone(paths: &Paths, unit: Unit) -> String {
    let mut weight = 0;
    // The paths that go on from one come right after it.
    let mut next_of_run: &[u32] = &[];
    for path in paths.all.iter().rev() {
        if path.values[0] > 0 {
            next_of_run = paths.steps(path);
        } else if !next_of_run.starts_with(paths.steps(path)) {
            weight += path.values[1];
        }
    }
    if weight == 0 {
        return String::new();
    }
    format!("Frames that had {} in the baseline are gone. ", unit.show(weight))
}

/// Text for an element's content. It must already be [`printable`].
fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// One of eight colours, the same for a name in every graph.
fn shade(name: &str) -> u8 {
    (name.bytes().fold(0_u32, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into())) % 8)
        as u8
}
