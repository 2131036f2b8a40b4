//! Joins the reports of all periods in one file or pipe, or shows them in turn on a terminal.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::{env, fmt};

use anyhow::Context;
use proftally_table::Screen;

use super::feed::{Feed, Message};
use super::{Period, Periods};
use crate::output::{Place, cannot_write, is_stream, substitute};
use crate::{Options, Output, usage};

/// How one period's report can follow another's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Form {
    /// Under a heading. On a terminal, in place of the one before.
    Text,
    /// Under a heading.
    Classic,
    /// Without its header. Each row has its period.
    Csv,
    /// On a line of its own.
    Json,
    /// As it is, since lines that repeat add up.
    Lines,
    /// It cannot.
    WholeFile,
}

pub(crate) struct Stream {
    output: Output,
    form: Form,
    /// Writes to anything but a regular file.
    feed: Option<Rc<Feed>>,
    is_redrawn: bool,
    period: Rc<Cell<Option<Period>>>,
    has_begun: Cell<bool>,
    is_last: Cell<bool>,
}

impl Stream {
    /// `None` if each period has a file of its own.
    pub(super) fn for_report(
        output: &Output,
        form: Form,
        options: &Options,
        periods: &Periods,
        stderr: &Rc<Feed>,
    ) -> anyhow::Result<Option<Rc<Self>>> {
        if form == Form::WholeFile {
            output.check_keeps_periods(options)?;
        }
        let feed = match output.place() {
            Place::Stdout => Some(Rc::new(Feed::to_stdout())),
            Place::Stderr => Some(Rc::clone(stderr)),
            Place::File(path) if is_stream(path) => Some(Rc::new(Feed::to_path(path))),
            Place::File(_) => None,
            Place::Numbered(..) | Place::Stream(_) => return Ok(None),
        };
        let can_redraw = output.is_terminal() && env::var_os("TERM").is_none_or(|it| it != "dumb");
        Ok(Some(Rc::new(Self {
            output: output.clone(),
            form,
            feed,
            is_redrawn: form == Form::Text && can_redraw,
            period: Rc::clone(&periods.current),
            has_begun: Cell::new(false),
            is_last: Cell::new(false),
        })))
    }

    /// Adds the current period's report.
    pub(crate) fn add(&self, pid: Option<u32>, report: Vec<u8>) -> anyhow::Result<()> {
        let period = self.period.get().expect("a period has ended before it is written");
        let pid_text = pid.unwrap_or(0).to_string();
        let path = self.output.path().map(|path| substitute(path, "%p", pid_text.as_bytes()));
        // A file that was rotated away starts again, and needs its header.
        let is_empty = |path: &PathBuf| !path.metadata().is_ok_and(|file| file.len() > 0);
        let is_rotated = self.feed.is_none() && path.as_ref().is_some_and(is_empty);
        let bytes = self.join(period, report, self.has_begun.get() && !is_rotated);
        match (&self.feed, path) {
            (Some(feed), _) => {
                let message = if !self.is_redrawn {
                    Message::Write(bytes)
                } else if self.is_last.get() {
                    Message::ShowLast(bytes, period.is_stub())
                } else {
                    Message::Show(bytes)
                };
                feed.send(message).context("cannot write the report")?;
            }
            (None, Some(path)) if self.has_begun.get() => {
                append(&path, &bytes).with_context(|| cannot_write(&path))?;
            }
            (None, _) => self.output.write(pid, |file| file.write_all(&bytes))?,
        }
        self.has_begun.set(true);
        self.feed.as_ref().map_or(Ok(()), |it| it.take_failure()).context("cannot write the report")
    }

    /// The bytes that make a report a part of the stream.
    fn join(&self, period: Period, mut report: Vec<u8>, follows_another: bool) -> Vec<u8> {
        match self.form {
            Form::Text | Form::Classic => {
                let gap = if follows_another && !self.is_redrawn { "\n" } else { "" };
                [format!("{gap}{}\n", period.heading()).into_bytes(), report].concat()
            }
            Form::Csv if follows_another => {
                let header = report.iter().position(|&byte| byte == b'\n').map_or(0, |at| at + 1);
                report.split_off(header)
            }
            Form::Json => {
                // Within a string a line break is escaped, so these only lay the object out.
                report.retain(|&byte| byte != b'\n');
                report.push(b'\n');
                report
            }
            Form::Csv | Form::Lines | Form::WholeFile => report,
        }
    }

    pub(crate) fn screen(&self) -> Screen {
        let mut screen = self.output.screen();
        screen.cannot_wrap = self.is_redrawn;
        screen
    }

    /// How many lines a report can have and still fit a terminal that is redrawn.
    pub(crate) fn lines(&self) -> Option<usize> {
        let window = self.feed.as_ref()?.window().filter(|_| self.is_redrawn)?;
        // One is the heading's.
        Some(window.lines() - 1)
    }

    /// The next report is the last, and stays on the screen.
    pub(super) fn expect_last(&self) {
        self.is_last.set(true);
    }

    pub(super) fn has_no_reader(&self) -> bool {
        self.feed.as_ref().is_some_and(|feed| feed.has_no_reader())
    }

    /// Waits until everything is written.
    pub(super) fn close(&self) -> anyhow::Result<()> {
        self.feed.as_ref().map_or(Ok(()), |feed| feed.close()).context("cannot write the report")
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.output.fmt(formatter)
    }
}

impl Output {
    /// Refuses an output of whole files in which each period would replace the one before.
    pub(crate) fn check_keeps_periods(&self, options: &Options) -> anyhow::Result<()> {
        let is_discarded = self.path() == Some(Path::new("/dev/null"));
        if options.every.is_none() || is_discarded || matches!(self.place(), Place::Numbered(..)) {
            return Ok(());
        }
        let place = self.path().map_or("this output".into(), Path::to_string_lossy);
        Err(usage(format!(
            "with --every, {place} could hold only one period; \
             give each a file, with %n (its number) or %t (its start) in the path"
        )))
    }
}

/// Adds all the bytes or none. The file is opened each time, so that it can be rotated like a log.
fn append(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = File::options().append(true).create(true).open(path)?;
    let length = file.metadata()?.len();
    file.write_all(bytes).inspect_err(|_| _ = file.set_len(length))
}
