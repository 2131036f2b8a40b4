//! The text form: aligned columns for a person.

use std::io::{self, Write};

use unicode_width::UnicodeWidthStr;

use crate::fit::{TextColumn, fit};
use crate::{Cell, Column, Content, Table};

pub(crate) const GAP: &str = "  ";
const BAR_WIDTH: usize = 10;
/// A longer cell pushes the rest of its own row aside, rather than padding every other row.
const WIDEST_COLUMN: usize = 100;
pub(crate) const BOLD: &str = "1";
pub(crate) const CYAN: &str = "36";

/// Where text is shown. The default is a file: no bars and no colour.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Screen {
    /// The terminal's columns, if it is one.
    pub width: Option<usize>,
    /// Its lines.
    pub height: Option<usize>,
    /// Whether colour is welcome.
    pub colour: bool,
    /// Long lines will be cut, so lesser columns give way to the names.
    pub cannot_wrap: bool,
}

impl Screen {
    pub(crate) fn paint(self, style: &str, text: &str) -> String {
        if self.colour { format!("\x1b[{style}m{text}\x1b[0m") } else { text.to_owned() }
    }
}

impl Table {
    /// Writes headings and rows. Functions come last, since they are the longest.
    pub fn write_text(&self, screen: Screen, output: &mut dyn Write) -> io::Result<()> {
        let mut columns = self.text_columns(screen);
        fit(&mut columns, screen);
        let widths: Vec<usize> =
            columns.iter().map(|column| column.width().min(WIDEST_COLUMN)).collect();
        for row in 0..=self.rows().len() {
            let is_heading = row == 0;
            let mut line = String::new();
            for (column, width) in columns.iter().zip(&widths) {
                let cell = &column.cells[row];
                let padding = " ".repeat(width.saturating_sub(cell.width()));
                line += GAP;
                if column.is_bar && !is_heading {
                    line.extend([screen.paint(CYAN, cell), padding]);
                } else if column.content.is_number() {
                    line.extend([&padding, cell].map(String::as_str));
                } else {
                    line.extend([cell, &padding].map(String::as_str));
                }
            }
            if is_heading {
                writeln!(output, "{}", screen.paint(BOLD, line.trim_end()))?;
            } else {
                writeln!(output, "{}", line.trim_end())?;
            }
        }
        Ok(())
    }

    fn text_columns(&self, screen: Screen) -> Vec<TextColumn> {
        let mut order: Vec<(usize, &Column)> = self.columns().iter().enumerate().collect();
        if order.iter().any(|(_, column)| column.content() == Content::Function) {
            order.sort_by_key(|(_, column)| column.is_key());
        }
        let depth = self.columns().iter().position(|column| column.content() == Content::Depth);
        let mut columns = Vec::new();
        for (index, column) in order {
            let Some(heading) = &column.heading else { continue };
            let content = column.content();
            let is_unset_mark =
                content == Content::Mark && self.rows().all(|row| row[index] != Cell::Flag(true));
            if content == Content::Depth || is_unset_mark {
                continue;
            }
            let mut cells = vec![crate::printable(heading).into_owned()];
            cells.extend(self.rows().map(|row| content.show(row[index].clone())));
            let mut depths = Vec::new();
            if let (Content::Function, Some(depth)) = (content, depth) {
                depths.extend(self.rows().map(|row| row[depth].number().unwrap_or(0.0) as usize));
            }
            let is_key = column.is_key();
            columns.push(TextColumn { content, is_bar: false, is_key, cells, depths });
            if column.has_bar && screen.width.is_some() {
                columns.push(self.bars(index));
            }
        }
        columns
    }

    fn bars(&self, column: usize) -> TextColumn {
        let sizes = || self.rows().map(|row| row[column].number().unwrap_or(0.0).abs());
        let largest = sizes().fold(f64::MIN_POSITIVE, f64::max);
        let bars = sizes().map(|size| bar(size / largest, BAR_WIDTH));
        let cells = [String::new()].into_iter().chain(bars).collect();
        TextColumn {
            content: Content::Text,
            is_bar: true,
            is_key: false,
            cells,
            depths: Vec::new(),
        }
    }
}

/// A bar that fills this share of `width` columns.
pub(crate) fn bar(share: f64, width: usize) -> String {
    let eighths = (share * (8 * width) as f64).round() as usize;
    "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8]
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
        table.write_text(Screen { width: Some(50), ..Screen::default() }, &mut text).unwrap();
        let expected = format!("     1  ld-linux-x8…  {}…", "f".repeat(27));
        assert_eq!(String::from_utf8(text).unwrap().lines().nth(1), Some(&*expected));
    }

    #[test]
    fn lesser_columns_give_way_where_lines_cannot_wrap() {
        let mut columns =
            vec![Column::key("image", Content::Path), Column::key("function", Content::Function)];
        columns.extend(["hits", "time", "self"].map(|name| Column::value(name, Content::Count)));
        let mut table = Table::new(columns);
        table.push(vec!["/bin/app".into(), "serve_page".into(), 1.into(), 2.into(), 3.into()]);
        let mut text = Vec::new();
        let screen = Screen { width: Some(24), cannot_wrap: true, ..Screen::default() };
        table.write_text(screen, &mut text).unwrap();
        assert_eq!(text, b"  hits  time  function\n     1     2  serve_page\n");
    }

    #[test]
    fn a_terminal_gets_bars_in_proportion() {
        let text = text(Screen { width: Some(80), ..Screen::default() });
        assert!(text.contains("2,000  ██████████  ") && text.contains("500  ██▌  "), "{text}");
    }
}
