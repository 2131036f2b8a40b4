//! Fits the columns of a table in the width of a terminal, or in a width that is readable in a file.

use std::collections::HashSet;

use proftally_names::{cut, fit_each, shorten};
use unicode_width::UnicodeWidthStr;

use crate::text::GAP;
use crate::{Content, Screen};

/// Bars and long file names give way to leave functions this much room.
const WANTED_NAME: usize = 32;
/// Below this a shortened name says too little, and the line wraps instead.
const NARROWEST_NAME: usize = 18;
const NARROWEST_PATH: usize = 12;
/// Paths that need more than this many further columns to differ are left whole.
const MOST_WIDENING: usize = 64;
/// The columns that a file or a pipe gives a line, unless that leaves a name less than the least.
const WIDTH_OF_A_FILE: usize = 160;
const LEAST_NAME_IN_A_FILE: usize = 60;

/// A column as it is printed: its heading, then its cells.
pub(crate) struct TextColumn {
    pub(crate) content: Content,
    pub(crate) is_bar: bool,
    pub(crate) is_key: bool,
    pub(crate) cells: Vec<String>,
    /// For the functions of a tree, each row's depth. [`fit`] indents them.
    pub(crate) depths: Vec<usize>,
}

impl TextColumn {
    pub(crate) fn width(&self) -> usize {
        self.cells.iter().map(|cell| cell.width()).max().unwrap_or(0)
    }

    fn names_functions(&self) -> bool {
        self.content == Content::Function
    }

    /// The width of its functions once they are shortened as far as is welcome.
    fn wanted_width(&self) -> usize {
        self.cells.iter().map(|cell| shorten(cell, WANTED_NAME).width()).max().unwrap_or(0)
    }

    /// Cuts its paths to `width`, or as near to that as keeps them apart.
    fn cut_paths(&mut self, width: usize) {
        let distinct = self.cells.iter().collect::<HashSet<_>>().len();
        for width in (width..self.width()).take(MOST_WIDENING) {
            let cells: Vec<String> = self.cells.iter().map(|cell| cut_path(cell, width)).collect();
            if cells.iter().collect::<HashSet<_>>().len() == distinct {
                self.cells = cells;
                return;
            }
        }
    }

    /// The indent of a tree's deepest row, at two columns a level.
    fn deepest_indent(&self) -> usize {
        2 * self.depths.iter().copied().max().unwrap_or(0)
    }

    /// Shortens and indents its functions to `room` columns.
    fn fit_functions(&mut self, room: usize) {
        let most_indent = room - self.width().min(WANTED_NAME).min(room * 2 / 3);
        let step = if self.deepest_indent() <= most_indent { 2 } else { 1 };
        let indent = |row: usize| match self.depths.get(row) {
            None => String::new(),
            Some(depth) if depth * step <= most_indent => " ".repeat(depth * step),
            // A row that is too deep to indent gives its depth as a number.
            Some(depth) => format!("{:>1$} ", format!("[{depth}]"), most_indent.max(1) - 1),
        };
        let indents: Vec<String> = (0..self.cells.len() - 1).map(indent).collect();
        let names = self.cells[1..].iter().zip(&indents);
        let names: Vec<_> =
            names.map(|(name, indent)| (&**name, room.saturating_sub(indent.len()))).collect();
        let labels = fit_each(&names);
        for (cell, (indent, label)) in self.cells[1..].iter_mut().zip(indents.iter().zip(labels)) {
            *cell = format!("{indent}{label}");
        }
    }
}

/// Makes room for the columns that name functions, and shares it out among them.
pub(crate) fn fit(columns: &mut Vec<TextColumn>, screen: Screen) {
    let (width, least) = match screen.width {
        Some(width) => {
            if screen.cannot_wrap {
                drop_lesser_columns(columns, width);
            }
            make_room(columns, width);
            (width, NARROWEST_NAME)
        }
        None => (WIDTH_OF_A_FILE, LEAST_NAME_IN_A_FILE),
    };
    let mut room = room_for_functions(columns, width);
    let mut functions: Vec<_> = columns.iter_mut().filter(|it| it.names_functions()).collect();
    // What a narrow column does not need is left for the wider ones.
    functions.sort_by_cached_key(|column| column.width());
    let count = functions.len();
    for (done, column) in functions.into_iter().enumerate() {
        column.fit_functions((room / (count - done)).max(least));
        room = room.saturating_sub(column.width());
    }
}

fn room_for_functions(columns: &[TextColumn], width: usize) -> usize {
    let others = columns.iter().filter(|column| !column.names_functions());
    width.saturating_sub(columns.len() * GAP.len() + others.map(TextColumn::width).sum::<usize>())
}

/// Drops the bars and cuts the paths, as far as the functions need it.
fn make_room(columns: &mut Vec<TextColumn>, width: usize) {
    let functions = columns.iter().filter(|column| column.names_functions());
    let wanted = functions.map(|it| it.wanted_width() + it.deepest_indent());
    let wanted = wanted.sum::<usize>().max(1);
    if room_for_functions(columns, width) < wanted {
        columns.retain(|column| !column.is_bar);
    }
    for index in 0..columns.len() {
        if columns[index].content == Content::Path {
            let lacking = wanted.saturating_sub(room_for_functions(columns, width));
            let narrower = columns[index].width().saturating_sub(lacking).max(NARROWEST_PATH);
            columns[index].cut_paths(narrower);
        }
    }
}

/// A pseudo name such as `[kernel.kallsyms]` loses its extension first.
fn cut_path(path: &str, width: usize) -> String {
    match path.split_once('.').filter(|_| path.width() > width && path.starts_with('[')) {
        Some((stem, _)) => cut(&format!("{stem}]"), width),
        None => cut(path, width),
    }
}

/// Drops paths beside functions, and then values from the right, until the rest can be fitted.
fn drop_lesser_columns(columns: &mut Vec<TextColumn>, width: usize) {
    let is_too_wide = |columns: &[TextColumn]| {
        let narrowest = |column: &TextColumn| match column.content {
            Content::Function => (column.width() + column.deepest_indent()).min(NARROWEST_NAME),
            Content::Path => column.width().min(NARROWEST_PATH),
            _ => column.width(),
        };
        let kept = columns.iter().filter(|column| !column.is_bar);
        kept.map(|column| GAP.len() + narrowest(column)).sum::<usize>() > width
    };
    if is_too_wide(columns) && columns.iter().any(TextColumn::names_functions) {
        columns.retain(|column| column.content != Content::Path);
    }
    while is_too_wide(columns) {
        columns.retain(|column| !column.is_bar);
        let values: Vec<usize> = (0..columns.len()).filter(|&it| !columns[it].is_key).collect();
        let [_, _, .., last] = values[..] else { return };
        columns.remove(last);
    }
}
