//! Puts captures on one time axis, and finds the window of `--time` on it.

use std::fs::{self, File};
use std::io::{self, IsTerminal};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, bail};
use proftally_capture::{Kind, Needs, Outcome, Series, SeriesId, Sink};
use proftally_table::Content;
use rustix::time::{ClockId, clock_gettime};

use super::time_of_day::show_whole;
use crate::{Filter, Session};

/// A recording's end is not known at its start, so a time of day is looked for this far ahead.
const LOOK_AHEAD: i128 = 12 * 3_600_000_000_000;

/// Where the captures of one report lie in time. All times are nanoseconds.
#[derive(Debug, Default)]
pub struct Axis {
    /// The window of `--time`.
    pub window: Option<Range<u64>>,
    /// When each capture starts. It is empty unless they are lined up by the time of day.
    offsets: Vec<u64>,
}

impl Axis {
    /// When the capture at this position starts.
    pub fn offset(&self, capture: usize) -> u64 {
        self.offsets.get(capture).copied().unwrap_or(0)
    }

    /// Whether there are several captures, and time 0 is the start of the earliest.
    pub fn is_shared(&self) -> bool {
        !self.offsets.is_empty()
    }
}

/// What a first reading tells of a capture.
struct Survey<'a> {
    kinds: &'a [Kind],
    has_times: bool,
    has_exact_times: bool,
    outcome: Outcome,
}

impl Sink for Survey<'_> {
    fn series(&mut self, _: SeriesId, series: &Series) {
        if self.kinds.contains(&series.kind) {
            self.has_times |= series.has_times;
            self.has_exact_times &= series.has_times && series.time_resolution.is_none();
        }
    }
}

impl Survey<'_> {
    fn on_the_clock(&self) -> Option<Range<i128>> {
        let start = i128::from(self.outcome.wall_start?);
        Some(start..start + i128::from(self.outcome.elapsed?))
    }
}

impl Session {
    /// Lines captures up for a report, which `has_steps` if it divides their time. A capture tells
    /// its start only once it is read, so where that matters they are all read a first time here.
    pub fn axis(
        &mut self,
        captures: &[PathBuf],
        needs: &Needs,
        filter: &Filter,
        has_steps: bool,
    ) -> anyhow::Result<Axis> {
        let mut axis = Axis { window: filter.window(), offsets: Vec::new() };
        let of_day = filter.time.as_ref().filter(|_| axis.window.is_none());
        let is_merged = captures.len() > 1 && (has_steps || filter.has_window());
        if of_day.is_none() && !is_merged {
            return Ok(axis);
        }
        let mut surveys = Vec::new();
        for path in captures {
            surveys.push(self.survey(path, needs)?);
        }
        if let Some(adrift) = surveys.iter().position(|it| it.on_the_clock().is_none()) {
            let (name, format) = (captures[adrift].display(), surveys[adrift].outcome.format);
            let lack = format!("{name}: this {format} does not say at what time of day it ran");
            if of_day.is_some() {
                let advice = if format == "perf.data" {
                    ", or record with `perf record -k mono`"
                } else {
                    ""
                };
                bail!("{lack}; give --time since its start, as in 1.5s..2s{advice}");
            }
            if surveys.iter().any(|survey| survey.has_times) {
                self.warn(format!("{lack}, so the times of each capture count from its own start"));
            }
            return Ok(axis);
        }
        if of_day.is_none() && !has_steps && surveys.iter().all(|it| it.has_exact_times) {
            self.warn("--time counts from each capture's own start; times of day line them up");
            return Ok(axis);
        }
        if surveys.iter().any(|survey| survey.outcome.format == "syscap") {
            self.warn("a syscap has its start only to the second, so it may lie up to 1 s early");
        }
        let spans: Vec<Range<i128>> = surveys.iter().filter_map(Survey::on_the_clock).collect();
        let start = spans.iter().map(|span| span.start).min().unwrap_or(0);
        let end = spans.iter().map(|span| span.end).max().unwrap_or(0);
        if let Some(window) = of_day {
            axis.window = Some(window.within(&(start..end))?);
        }
        if is_merged {
            axis.offsets = spans.iter().map(|span| (span.start - start) as u64).collect();
        }
        Ok(axis)
    }

    /// Warns if `window` has nothing in common with the `span` of what was captured.
    pub fn check_window(
        &mut self,
        window: &Range<u64>,
        span: &Range<u64>,
        wall_start: Option<u64>,
    ) {
        if span.is_empty() || window.start.max(span.start) < window.end.min(span.end) {
            return;
        }
        let length = Content::Nanoseconds.show(span.end - span.start);
        let mut warning = format!("--time misses the capture, which lasts {length}");
        if let Some(zero) = wall_start.map(i128::from) {
            let [start, end] = [span.start, span.end].map(|it| show_whole(zero + i128::from(it)));
            warning += &format!(", from {start} to {end}");
        }
        self.warn(warning);
    }

    fn survey<'a>(&mut self, path: &Path, needs: &'a Needs) -> anyhow::Result<Survey<'a>> {
        self.spool(path).with_context(|| format!("{}: cannot keep a copy", path.display()))?;
        let mut least = needs.clone();
        (least.stacks, least.frees) = (false, false);
        let outcome = Outcome::default();
        let survey =
            Survey { kinds: &needs.kinds, has_times: false, has_exact_times: true, outcome };
        self.read(path, &least, survey, |survey, outcome| {
            // The second reading has the same warnings, and more.
            outcome.warnings.clear();
            Ok(Survey { outcome: outcome.clone(), ..survey })
        })
    }

    /// Copies a pipe into a file without a name, which [`Self::read`] then takes in its place.
    fn spool(&mut self, path: &Path) -> io::Result<()> {
        let mut pipe = if path.as_os_str() == "-" && !io::stdin().is_terminal() {
            Box::new(io::stdin()) as Box<dyn io::Read>
        } else if fs::metadata(path).is_ok_and(|file| file.file_type().is_fifo()) {
            Box::new(File::open(path)?)
        } else {
            return Ok(());
        };
        let mut file = tempfile::tempfile()?;
        io::copy(&mut pipe, &mut file)?;
        self.spooled.insert(path.to_owned(), file);
        Ok(())
    }

    /// Where the copy of a pipe is, if there is one.
    pub(crate) fn spooled_copy(&self, path: &Path) -> Option<PathBuf> {
        self.spooled.get(path).map(|file| format!("/proc/self/fd/{}", file.as_raw_fd()).into())
    }
}

impl Filter {
    /// The window of `--time` in a recording that started at `clock` on the monotonic clock.
    pub fn window_of_recording(&self, clock: u64) -> anyhow::Result<Option<Range<u64>>> {
        let Some(window) = &self.time else { return Ok(None) };
        let now = clock_gettime(ClockId::Monotonic);
        let since_start =
            i128::from(now.tv_sec) * 1_000_000_000 + i128::from(now.tv_nsec) - i128::from(clock);
        let start = SystemTime::UNIX_EPOCH.elapsed()?.as_nanos() as i128 - since_start;
        window.within(&(start..start + LOOK_AHEAD)).map(Some)
    }
}
