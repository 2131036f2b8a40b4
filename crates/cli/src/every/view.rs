//! The live view: the latest report, at the bottom of the terminal.
//!
//! The lines above it are a scrolling region, and the cursor stays there. So the command's output
//! and our warnings scroll as usual, and are never drawn over. No mode of the terminal changes.

use std::os::fd::BorrowedFd;

use proftally_table::clip;
use rustix::process::getpgrp;
use rustix::termios::{tcgetpgrp, tcgetwinsize};

use super::suspend;

const SAVE_CURSOR: &str = "\x1b7";
const RESTORE_CURSOR: &str = "\x1b8";
/// Lets the whole screen scroll again, and erases all that is below the cursor.
pub(super) const GIVE_BACK: &str = "\x1b7\x1b[r\x1b8\x1b[J";
/// Moves down a line in the same column, and scrolls if it must.
const LINE_DOWN: &str = "\x1bD";
/// A scrolling region cannot be smaller.
const SMALLEST_REGION: usize = 2;
const FEWEST_ROWS: usize = 6;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Window {
    rows: usize,
    columns: usize,
}

impl Window {
    /// The most lines of the view, which leaves a quarter of the window to other output.
    pub(super) fn lines(self) -> usize {
        self.rows - (self.rows / 4).max(SMALLEST_REGION)
    }

    /// `None` if it is too small for a view, or if another job is in the foreground.
    pub(super) fn of(terminal: BorrowedFd<'_>) -> Option<Self> {
        if tcgetpgrp(terminal).is_ok_and(|foreground| foreground != getpgrp()) {
            return None;
        }
        let size = tcgetwinsize(terminal).ok()?;
        let known = |size: u16, usual: usize| if size == 0 { usual } else { size.into() };
        let window = Self { rows: known(size.ws_row, 24), columns: known(size.ws_col, 80) };
        (window.rows >= FEWEST_ROWS).then_some(window)
    }
}

/// Each method returns the bytes to write, in one piece so that no other output gets between them.
pub(super) struct View<'a> {
    terminal: BorrowedFd<'a>,
    report: Option<String>,
    /// The window that the view is drawn in, if it is on the screen.
    drawn_in: Option<Window>,
    /// The lines of the longest report so far, so that the view does not jump.
    height: usize,
}

impl<'a> View<'a> {
    pub(super) fn new(terminal: BorrowedFd<'a>) -> Self {
        Self { terminal, report: None, drawn_in: None, height: 0 }
    }

    pub(super) fn has_report(&self) -> bool {
        self.report.is_some()
    }

    /// Where no view can be drawn, the report is written as to a pipe.
    pub(super) fn show(&mut self, report: &[u8]) -> Vec<u8> {
        let report = String::from_utf8_lossy(report).into_owned();
        let Some(window) = Window::of(self.terminal) else {
            self.report = None;
            return (self.erase() + "\n" + &report).into_bytes();
        };
        self.report = Some(report);
        self.draw(window).into_bytes()
    }

    /// Draws again after a resize, or after the job was stopped and continued.
    pub(super) fn refresh(&mut self) -> Vec<u8> {
        self.notice_suspension();
        match Window::of(self.terminal) {
            window if window == self.drawn_in => Vec::new(),
            Some(window) => self.draw(window).into_bytes(),
            None => self.erase().into_bytes(),
        }
    }

    /// Takes the view away, and writes `last` as ordinary output.
    pub(super) fn end_with(&mut self, last: &[u8], keeps_earlier: bool) -> Vec<u8> {
        let mut text = self.erase();
        if let Some(earlier) = self.report.take().filter(|_| keeps_earlier) {
            text.extend([&earlier, "\n"]);
        }
        [text.as_bytes(), last].concat()
    }

    fn notice_suspension(&mut self) {
        if suspend::has_erased_the_view() {
            self.drawn_in = None;
        }
    }

    fn erase(&mut self) -> String {
        self.notice_suspension();
        if self.drawn_in.take().is_none() {
            return String::new();
        }
        suspend::erase_on_suspension(None);
        GIVE_BACK.to_owned()
    }

    fn draw(&mut self, window: Window) -> String {
        self.notice_suspension();
        let Some(report) = &self.report else { return String::new() };
        let lines = fitted(report, window.lines(), window.columns);
        let height = self.height.max(lines.len()).min(window.lines());
        let mut text = String::new();
        if self.drawn_in != Some(window) || height != self.height {
            text += GIVE_BACK;
        }
        // This also mends a region that the command has reset, and a cursor that has left it.
        text += &format!("{SAVE_CURSOR}\x1b[r{RESTORE_CURSOR}");
        text += &format!("{}\x1b[{height}A", LINE_DOWN.repeat(height));
        let region = window.rows - height;
        text += &format!("{SAVE_CURSOR}\x1b[1;{region}r\x1b[0m");
        for index in 0..height {
            let line = lines.get(index).map_or("", String::as_str);
            text += &format!("\x1b[{};1H\x1b[2K{line}\x1b[0m", region + index + 1);
        }
        (self.drawn_in, self.height) = (Some(window), height);
        suspend::erase_on_suspension(Some(self.terminal));
        text + RESTORE_CURSOR
    }
}

fn fitted(report: &str, most_lines: usize, columns: usize) -> Vec<String> {
    let mut lines: Vec<String> = report.lines().map(str::to_owned).collect();
    if lines.len() > most_lines {
        let left_out = lines.len() - most_lines + 1;
        lines.truncate(most_lines - 1);
        lines.push(format!("  … and {left_out} more lines than the window has"));
    }
    lines.iter().map(|line| clip(line, columns)).collect()
}
