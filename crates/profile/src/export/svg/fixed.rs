//! The first view as plain shapes, for viewers that run no scripts.

use std::cmp::Reverse;
use std::io::{self, Write};
use std::ops::Range;

use proftally_names::cut;
use proftally_page::{Names, Unit};

use super::{MARGIN, ROW, WIDTH, escape, shade};
use crate::export::paths::{Path, Paths};

/// The width of a character in the boxes.
const CHARACTER: f64 = 7.25;
const MIN_WIDTH: f64 = 0.5;
const SHORTEST_LABEL: usize = 3;
/// A longer name reads worse than its brief form, even where there is room for it.
const LONGEST_LABEL: usize = 72;

/// The paths that share their first `depth` steps.
pub(super) struct Frame {
    pub(super) depth: usize,
    paths: Range<usize>,
}

pub(super) struct Graph<'a> {
    paths: &'a Paths,
    names: &'a Names<'a>,
    unit: Unit,
    /// The values of all the paths before each one.
    sums: Vec<[u64; 2]>,
    pixels_per_unit: f64,
    compares: bool,
}

impl<'a> Graph<'a> {
    pub(super) fn new(paths: &'a Paths, names: &'a Names<'a>, unit: Unit, compares: bool) -> Self {
        let mut sums = vec![[0; 2]];
        let mut total = [0; 2];
        for path in &paths.all {
            total = [total[0] + path.values[0], total[1] + path.values[1]];
            sums.push(total);
        }
        let pixels_per_unit = (WIDTH - 2.0 * MARGIN) / total[0].max(1) as f64;
        Self { paths, names, unit, sums, pixels_per_unit, compares }
    }

    pub(super) fn sum(&self, paths: Range<usize>) -> [u64; 2] {
        [0, 1].map(|side| self.sums[paths.end][side] - self.sums[paths.start][side])
    }

    fn width(&self, frame: &Frame) -> f64 {
        self.sum(frame.paths.clone())[0] as f64 * self.pixels_per_unit
    }

    /// The frames that are wide enough to see, the widest first. A parent comes before its children.
    pub(super) fn visible_boxes(&self) -> Vec<Frame> {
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
        boxes
    }

    pub(super) fn draw(&self, frame: &Frame, y: usize, out: &mut dyn Write) -> io::Result<()> {
        let step = |depth: usize| self.paths.steps(&self.paths.all[frame.paths.start])[depth];
        let function = frame.depth.checked_sub(1).map(|depth| step(depth) as usize);
        let name = function.map_or("all", |function| &self.paths.names[function]);
        let [value, before] = self.sum(frame.paths.clone());
        let x = MARGIN + self.sums[frame.paths.start][0] as f64 * self.pixels_per_unit;
        let width = self.width(frame);
        let percent = 100.0 * width / (WIDTH - 2.0 * MARGIN);
        let mut figures = format!("{}, {percent:.1}%", self.unit.show(value));
        let class = if self.compares {
            figures += &format!("; {} in the baseline", self.unit.show(before));
            let growth = (value as f64 - before as f64) / value.max(before).max(1) as f64;
            format!("d{}", (5.0 + growth * 5.0).round())
        } else if function.is_some() {
            format!("c{}", shade(name))
        } else {
            "plain".to_owned()
        };
        write!(out, "<g><title>{} ({figures})</title>", escape(name))?;
        let (drawn_width, height) = (width - f64::min(width / 4.0, 1.0), ROW - 1);
        write!(
            out,
            r#"<rect class="{class}" x="{x:.1}" y="{y}" width="{drawn_width:.1}" height="{height}"/>"#
        )?;
        let room = ((width - 8.0) / CHARACTER) as usize;
        if room >= SHORTEST_LABEL {
            let label = function.map_or_else(|| name.into(), |it| self.label(it, room));
            write!(out, r#"<text x="{:.1}" y="{}">{}</text>"#, x + 4.0, y + 12, escape(&label))?;
        }
        writeln!(out, "</g>")
    }

    /// The fullest spelling that fits, or else the start of the shortest.
    fn label(&self, function: usize, room: usize) -> String {
        let mut label = "";
        for spelling in self.names.spellings(function) {
            label = spelling;
            if label.chars().count() <= room.min(LONGEST_LABEL) {
                break;
            }
        }
        cut(label, room)
    }
}
