//! A bar chart with a line for each step, as wide as the terminal.

use std::io::{self, Write};

use proftally_names::{cut, fit_names};
use unicode_width::UnicodeWidthStr;

use crate::Screen;
use crate::text::{BOLD, CYAN, GAP, bar};

const WIDTH_OF_A_FILE: usize = 100;
/// Figures give way to leave the bars this much room.
const WANTED_BAR: usize = 24;
const WIDEST_NOTE: usize = 32;
const NARROWEST_NOTE: usize = 10;
/// The fill and the colour of each named part. The fills tell them apart without colour too.
const STYLES: [(&str, &str); Chart::MOST_PARTS] =
    [("█", "36"), ("▒", "33"), ("▓", "35"), ("░", "32"), ("#", "34")];
const STYLE_OF_THE_REST: (&str, &str) = ("·", "2");

/// Lines of figures, each with a bar that may be stacked from parts. All text must be printable.
#[derive(Debug, Default)]
pub struct Chart {
    /// The headings of the figures. The last ones are dropped where there is no room.
    pub headings: Vec<String>,
    /// The heading of the notes.
    pub note_heading: String,
    /// The legend. A part after the first [`Self::MOST_PARTS`] stands for all the rest.
    pub parts: Vec<ChartPart>,
    /// The lines.
    pub lines: Vec<ChartLine>,
}

/// One kind of piece in the bars.
#[derive(Debug)]
pub struct ChartPart {
    /// What it amounts to.
    pub figure: String,
    /// What it is.
    pub name: String,
}

/// One line of a chart.
#[derive(Debug, Default)]
pub struct ChartLine {
    /// One for each heading.
    pub figures: Vec<String>,
    /// The size of each part, or the only size if the chart has no parts.
    pub sizes: Vec<f64>,
    /// A name that follows the bar.
    pub note: String,
}

/// How many columns each piece of a line gets.
struct Layout {
    figures: Vec<usize>,
    bar: usize,
    note: usize,
}

impl Chart {
    /// So many parts can be told apart.
    pub const MOST_PARTS: usize = 5;

    /// Writes the lines, and the legend below them, where it stays in sight.
    pub fn write(&self, screen: Screen, output: &mut dyn Write) -> io::Result<()> {
        let width = screen.width.unwrap_or(WIDTH_OF_A_FILE);
        let layout = self.layout(width);
        let heading = layout.line(&self.headings, ("", 0), &self.note_heading);
        writeln!(output, "{}", screen.paint(BOLD, &heading))?;
        let totals = self.lines.iter().map(|line| line.sizes.iter().sum());
        let largest = totals.fold(f64::MIN_POSITIVE, f64::max);
        let notes: Vec<&str> = self.lines.iter().map(|line| &*line.note).collect();
        for (line, note) in self.lines.iter().zip(fit_names(&notes, layout.note)) {
            let (bar, bar_width) = self.bar(&line.sizes, largest, layout.bar, screen);
            writeln!(output, "{}", layout.line(&line.figures, (&bar, bar_width), &note))?;
        }
        if !self.parts.is_empty() {
            writeln!(output)?;
        }
        let figures = self.parts.iter().map(|part| part.figure.width()).max().unwrap_or(0);
        let room = width.saturating_sub(3 * GAP.len() + 2 + figures).max(NARROWEST_NOTE);
        let names: Vec<&str> = self.parts.iter().map(|part| &*part.name).collect();
        for (index, name) in fit_names(&names, room).into_iter().enumerate() {
            let (fill, colour) = style(index);
            let (sample, figure) =
                (screen.paint(colour, &fill.repeat(2)), &self.parts[index].figure);
            writeln!(output, "{GAP}{sample}{GAP}{figure:>figures$}{GAP}{name}")?;
        }
        Ok(())
    }

    fn layout(&self, width: usize) -> Layout {
        let figure_width = |column: usize| {
            let cells = self.lines.iter().map(|line| &line.figures[column]);
            cells.chain([&self.headings[column]]).map(|cell| cell.width()).max().unwrap_or(0)
        };
        let mut figures: Vec<usize> = (0..self.headings.len()).map(figure_width).collect();
        let notes = self.lines.iter().map(|line| &line.note).chain([&self.note_heading]);
        let mut note = notes.map(|note| note.width()).max().unwrap_or(0);
        note = note.min(WIDEST_NOTE).min(width / 4);
        if note < NARROWEST_NOTE.min(self.note_heading.width()) {
            note = 0;
        }
        let room_for_bar = |figures: &[usize]| {
            let pieces = figures.iter().copied().chain((note > 0).then_some(note));
            width.saturating_sub(pieces.map(|piece| piece + GAP.len()).sum::<usize>() + GAP.len())
        };
        while figures.len() > 2 && room_for_bar(&figures) < WANTED_BAR {
            figures.pop();
        }
        Layout { bar: room_for_bar(&figures), figures, note }
    }

    /// A bar, and the columns that it takes.
    fn bar(&self, sizes: &[f64], largest: f64, width: usize, screen: Screen) -> (String, usize) {
        let paint = |colour: &str, text: &str| {
            if text.is_empty() { String::new() } else { screen.paint(colour, text) }
        };
        if self.parts.is_empty() {
            let bar = bar(sizes.iter().sum::<f64>() / largest, width);
            return (paint(CYAN, &bar), bar.chars().count());
        }
        // Rounding the running sum keeps the whole bar true to its total.
        let (mut text, mut sum, mut filled) = (String::new(), 0.0, 0);
        for (index, size) in sizes.iter().enumerate() {
            sum += size;
            let end = ((sum / largest * width as f64).round() as usize).clamp(filled, width);
            let (fill, colour) = style(index);
            text += &paint(colour, &fill.repeat(end - filled));
            filled = end;
        }
        (text, filled)
    }
}

fn style(part: usize) -> (&'static str, &'static str) {
    STYLES.get(part).copied().unwrap_or(STYLE_OF_THE_REST)
}

impl Layout {
    fn line(&self, figures: &[String], (bar, bar_width): (&str, usize), note: &str) -> String {
        let mut line = String::new();
        for (figure, width) in figures.iter().zip(&self.figures) {
            line.extend([GAP, &" ".repeat(width - figure.width()), figure]);
        }
        line.extend([GAP, bar]);
        if self.note > 0 {
            line.extend([&" ".repeat(self.bar - bar_width), GAP, &cut(note, self.note)]);
        }
        line.truncate(line.trim_end().len());
        line
    }
}
