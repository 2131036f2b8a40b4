//! The text form: aligned columns for a person.

use std::io::{self, Write};

use unicode_width::UnicodeWidthStr;

use crate::names::shorten;
use crate::{Column, Content, Table};

const GAP: &str = "  ";
const BAR_WIDTH: usize = 10;
/// Bars and long file names give way to leave functions this much room.
const WANTED_NAME: usize = 32;
/// Below this a shortened name says too little, and the line wraps instead.
const NARROWEST_NAME: usize = 18;
const NARROWEST_PATH: usize = 12;

/// Where text is shown. The default is a file: no bars, no colour and whole names.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Screen {
    /// The terminal's columns, if it is one.
    pub width: Option<usize>,
    /// Whether colour is welcome.
    pub colour: bool,
}

impl Screen {
    fn paint(self, style: &str, text: &str) -> String {
        if self.colour { format!("\x1b[{style}m{text}\x1b[0m") } else { text.to_owned() }
    }
}

/// A column as it is printed: its heading, then its cells.
struct Lane {
    content: Content,
    is_bar: bool,
    cells: Vec<String>,
}

impl Lane {
    fn width(&self) -> usize {
        self.cells.iter().map(|cell| cell.width()).max().unwrap_or(0)
    }
}

impl Table {
    /// Writes headings and rows. Functions come last, since they are the longest.
    pub fn write_text(&self, screen: Screen, output: &mut dyn Write) -> io::Result<()> {
        let mut lanes = self.lanes(screen);
        if let Some(width) = screen.width {
            fit(&mut lanes, width);
        }
        let widths: Vec<usize> = lanes.iter().map(Lane::width).collect();
        for row in 0..=self.rows().len() {
            let mut line = String::new();
            for (lane, width) in lanes.iter().zip(&widths) {
                let cell = &lane.cells[row];
                let padding = " ".repeat(width - cell.width());
                line += GAP;
                line += &match lane {
                    Lane { is_bar: true, .. } if row > 0 => screen.paint("36", cell) + &padding,
                    _ if lane.content.is_number() => padding + cell,
                    _ => format!("{cell}{padding}"),
                };
            }
            let line = line.trim_end();
            writeln!(output, "{}", if row == 0 { screen.paint("1", line) } else { line.into() })?;
        }
        Ok(())
    }

    fn lanes(&self, screen: Screen) -> Vec<Lane> {
        let mut order: Vec<(usize, &Column)> = self.columns().iter().enumerate().collect();
        let names_code = order.iter().any(|(_, column)| column.content() == Content::Function);
        order.sort_by_key(|(_, column)| names_code && column.is_key());
        let depth = self.columns().iter().position(|column| column.content() == Content::Depth);
        order.retain(|&(index, _)| Some(index) != depth);
        let mut lanes = Vec::new();
        for (index, column) in order {
            let Some(heading) = &column.heading else { continue };
            let content = column.content();
            if content == Content::Mark && self.rows().iter().all(|it| it[index] != true.into()) {
                continue;
            }
            let depth = depth.filter(|_| content == Content::Function);
            let cells = self.rows().iter().map(|row| {
                let depth = depth.and_then(|depth| row[depth].number()).unwrap_or(0.0);
                "  ".repeat(depth as usize) + &content.show(row[index].clone())
            });
            let cells = [crate::printable(heading).into()].into_iter().chain(cells).collect();
            lanes.push(Lane { content, is_bar: false, cells });
            if column.has_bar && screen.width.is_some() {
                lanes.push(self.bars(index));
            }
        }
        lanes
    }

    fn bars(&self, column: usize) -> Lane {
        let sizes = || self.rows().iter().map(|row| row[column].number().unwrap_or(0.0).abs());
        let largest = sizes().fold(f64::MIN_POSITIVE, f64::max);
        let bars = sizes().map(|size| {
            let eighths = (size / largest * (8 * BAR_WIDTH) as f64).round() as usize;
            "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8]
        });
        let cells = [String::new()].into_iter().chain(bars).collect();
        Lane { content: Content::Text, is_bar: true, cells }
    }
}

/// Makes room for the columns that name functions, and shares it out among them.
fn fit(lanes: &mut Vec<Lane>, width: usize) {
    let names = |lane: &Lane| lane.content == Content::Function;
    let count = lanes.iter().filter(|lane| names(lane)).count().max(1);
    let room = |lanes: &[Lane]| {
        let taken = lanes.iter().map(|it| GAP.len() + if names(it) { 0 } else { it.width() });
        width.saturating_sub(taken.sum()) / count
    };
    let longest = lanes.iter().filter(|lane| names(lane)).map(Lane::width).max();
    let wanted = longest.unwrap_or(1).min(WANTED_NAME);
    if room(lanes) < wanted {
        lanes.retain(|lane| !lane.is_bar);
    }
    for path in 0..lanes.len() {
        if lanes[path].content == Content::Path {
            let lacking = wanted.saturating_sub(room(lanes)) * count;
            let narrower = lanes[path].width().saturating_sub(lacking).max(NARROWEST_PATH);
            lanes[path].cells.iter_mut().for_each(|cell| *cell = cut_end(cell, narrower));
        }
    }
    let room = room(lanes).max(NARROWEST_NAME);
    for cell in lanes.iter_mut().filter(|lane| names(lane)).flat_map(|lane| &mut lane.cells) {
        *cell = shorten(cell, room).into_owned();
    }
}

fn cut_end(text: &str, width: usize) -> String {
    if text.width() <= width {
        text.to_owned()
    } else {
        text.chars().take(width - 1).chain(['…']).collect()
    }
}

#[cfg(test)]
mod tests {
    use crate::*;

    fn text(screen: Screen) -> String {
        let mut table = Table::new(vec![
            Column::key("image", Content::Path),
            Column::key("function", Content::Function),
            Column::value("hits", Content::Count).with_bar(),
        ]);
        table.push(vec!["/bin/日本".into(), "f".into(), 2000.into()]);
        table.push(vec!["//anon".into(), "g\x07".into(), 500.into()]);
        let mut text = Vec::new();
        table.write_text(screen, &mut text).unwrap();
        String::from_utf8(text).unwrap()
    }

    #[test]
    fn a_file_gets_aligned_columns_and_no_bars() {
        let expected = "   hits  image   function\n  2,000  日本    f\n    500  //anon  g\\u{7}\n";
        assert_eq!(text(Screen::default()), expected);
    }

    #[test]
    fn bars_and_paths_give_way_on_a_narrow_terminal() {
        let mut table = Table::new(vec![
            Column::key("image", Content::Path),
            Column::key("function", Content::Function),
            Column::value("hits", Content::Count).with_bar(),
        ]);
        table.push(vec!["/lib/ld-linux-x86-64.so.2".into(), "f".repeat(90).into(), 1.into()]);
        let mut text = Vec::new();
        table.write_text(Screen { width: Some(50), colour: false }, &mut text).unwrap();
        let expected = format!("     1  ld-linux-x8…  …{}", "f".repeat(27));
        assert_eq!(String::from_utf8(text).unwrap().lines().nth(1), Some(&*expected));
    }

    #[test]
    fn a_terminal_gets_bars_in_proportion() {
        let text = text(Screen { width: Some(80), colour: false });
        assert!(text.contains("2,000  ██████████  ") && text.contains("500  ██▌  "), "{text}");
    }
}
