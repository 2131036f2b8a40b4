//! The argument of `--time`, and the part of a capture that it means.

use std::ops::Range;

use anyhow::bail;
use jiff::tz::TimeZone;

use super::time_of_day::{TimeOfDay, show_whole};
use crate::options::parse_time;

/// A window whose end has no date is no longer than this. Any longer one is likely back to front.
const LONGEST_OVER_MIDNIGHT: i128 = 12 * 3_600_000_000_000;
const BACKWARDS: &str = "the start must lie before the end";

/// `START..END`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Window {
    start: Edge,
    end: Edge,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Edge {
    /// Nanoseconds since the capture's start.
    Elapsed(u64),
    OnTheClock(TimeOfDay),
}

impl Window {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let expected = "expected START..END, as in 1.5s..2s or 14:03:07.2..14:03:08";
        let (start, end) = text.split_once("..").ok_or(expected)?;
        let mut window = Self { start: Edge::parse(start, 0)?, end: Edge::parse(end, u64::MAX)? };
        if let (Edge::OnTheClock(start), Edge::OnTheClock(end)) =
            (&mut window.start, &mut window.end)
        {
            // A zone that is written once holds for both.
            (start.offset, end.offset) = (start.offset.or(end.offset), end.offset.or(start.offset));
            if window.meanings(&(0..0), &TimeZone::UTC).is_empty() {
                return Err(BACKWARDS.into());
            }
        }
        if window.elapsed().is_some_and(|range| range.is_empty()) {
            return Err(BACKWARDS.into());
        }
        Ok(window)
    }

    /// The nanoseconds since the capture's start, unless that depends on the time of day.
    pub(crate) fn elapsed(&self) -> Option<Range<u64>> {
        match (self.start, self.end) {
            (Edge::Elapsed(start), Edge::Elapsed(end)) => Some(start..end),
            _ => None,
        }
    }

    /// The same in a capture that covers `capture` on the wall clock. It is empty if the window
    /// ends before the capture starts.
    pub(crate) fn within(&self, capture: &Range<i128>) -> anyhow::Result<Range<u64>> {
        self.within_zone(capture, &TimeZone::system())
    }

    fn within_zone(&self, capture: &Range<i128>, local: &TimeZone) -> anyhow::Result<Range<u64>> {
        // With one time of day, that must be near. An open end overlaps on every day.
        let distance = |window: &Range<i128>| {
            let (first, last) = match (self.start, self.end) {
                (Edge::Elapsed(_), _) => (window.end, window.end),
                (_, Edge::Elapsed(_)) => (window.start, window.start),
                _ => (window.start, window.end - 1),
            };
            (first - capture.end).max(capture.start - last).max(0)
        };
        let mut meanings = self.meanings(capture, local);
        meanings.sort_by_key(distance);
        let since_start = |time: i128| (time - capture.start).clamp(0, u64::MAX.into()) as u64;
        match &meanings[..] {
            [] => bail!("--time: the local clock never showed these times, or not in this order"),
            [_, second, ..] if distance(second) == 0 => bail!(
                "--time is ambiguous: the clock showed that time more than once from {} to {}; \
                 give the date and the offset from UTC in that way",
                show_whole(capture.start),
                show_whole(capture.end)
            ),
            [nearest, ..] => {
                let start = since_start(nearest.start);
                Ok(start..since_start(nearest.end).max(start))
            }
        }
    }

    /// The stretches of the wall clock near `capture` that it can mean.
    fn meanings(&self, capture: &Range<i128>, local: &TimeZone) -> Vec<Range<i128>> {
        let moments = |edge: Edge, near: &Range<i128>| match edge {
            Edge::Elapsed(time) => vec![capture.start + i128::from(time)],
            Edge::OnTheClock(time) => time.moments(near, local),
        };
        let (Edge::OnTheClock(start), Edge::OnTheClock(end)) = (self.start, self.end) else {
            let (starts, ends) = (moments(self.start, capture), moments(self.end, capture));
            return starts
                .iter()
                .flat_map(|&start| ends.iter().map(move |&end| start..end))
                .collect();
        };
        let dated_end = moments(self.end, capture).pop().filter(|_| end.date.is_some());
        let near = dated_end.map_or(capture.clone(), |end| end..end);
        let is_reversed = end.is_before_on_the_clock(&start);
        let mut meanings = Vec::new();
        for from in start.moments(&near, local) {
            let until = end.moments(&(from..from), local).into_iter().find(|&until| until > from);
            let Some(until) = until else { continue };
            let has_dates = start.date.is_some() && end.date.is_some();
            let longest =
                if is_reversed { LONGEST_OVER_MIDNIGHT } else { 2 * LONGEST_OVER_MIDNIGHT };
            if has_dates || until - from < longest {
                meanings.push(from..until);
            }
        }
        meanings
    }
}

impl Edge {
    /// An end that is left out is at `open`.
    fn parse(text: &str, open: u64) -> Result<Self, String> {
        match text.trim() {
            "" => Ok(Self::Elapsed(open)),
            time if time.contains(':') => TimeOfDay::parse(time).map(Self::OnTheClock),
            time => u64::try_from(parse_time(time)?.as_nanos())
                .map(Self::Elapsed)
                .map_err(|_| format!("{time} is too long")),
        }
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;

    const SECOND: u64 = 1_000_000_000;

    /// The window in milliseconds, in a capture that starts at `start`, on Berlin's clock.
    fn window(text: &str, start: &str, seconds: u64) -> Result<Range<u64>, String> {
        let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        let start = start.parse::<Timestamp>().unwrap().as_nanosecond();
        let capture = start..start + i128::from(seconds * SECOND);
        let window =
            Window::parse(text)?.within_zone(&capture, &zone).map_err(|it| it.to_string())?;
        Ok(window.start / 1_000_000..window.end / 1_000_000)
    }

    #[test]
    fn a_window_takes_units_fractions_and_open_ends() {
        let elapsed = |text| Window::parse(text).map(|window| window.elapsed());
        assert_eq!(elapsed("1.5s..2"), Ok(Some(1_500_000_000..2_000_000_000)));
        assert_eq!(elapsed("..250us"), Ok(Some(0..250_000)));
        assert_eq!(elapsed("0.1ms.."), Ok(Some(100_000..u64::MAX)));
        for wrong in ["2s..1s", "1s", "14:03:08..14:03:07", "14:03..14:03", "25:00..", "14:3.."] {
            assert!(elapsed(wrong).is_err(), "{wrong}");
        }
    }

    #[test]
    fn the_ways_that_logs_write_a_time_mean_the_same() {
        for text in [
            "14:03:07.2..14:03:08",
            "14:03:07,200..8s",
            "13:03:07.2Z..13:03:08",
            "2026-01-31T13:03:07.2Z..2026-01-31T08:03:08-05:00",
            "2026-01-31 14:03:07.200..14:03:08",
            "14:03:07.2..2026-01-31 14:03:08",
            "[2026/01/31 14:03:07.2] .. [2026/01/31 14:03:08]",
            "2026-01-31 13:03:07.200 UTC..2026-01-31 14:03:08 +0100",
        ] {
            assert_eq!(window(text, "2026-01-31T13:03:00Z", 60), Ok(7200..8000), "{text}");
        }
    }

    #[test]
    fn a_window_reaches_over_midnight_and_beyond_the_capture() {
        let at_night = |text| window(text, "2026-01-31T22:59:50Z", 60);
        assert_eq!(at_night("23:59:59..00:00:01"), Ok(9000..11_000));
        assert_eq!(at_night("0:00..0:01"), Ok(10_000..70_000));
        assert_eq!(at_night("..00:00:05"), Ok(0..15_000));
        assert_eq!(at_night("23:00..").map(|it| it.start), Ok(0));
        assert_eq!(at_night("22:00..23:00"), Ok(0..0));
    }

    #[test]
    fn a_time_that_the_clock_showed_twice_or_never_is_refused() {
        let is_ambiguous = |result: Result<_, String>| result.unwrap_err().contains("ambiguous");
        assert!(is_ambiguous(window("14:03..14:04", "2026-01-31T00:00:00Z", 2 * 86_400)));
        assert!(is_ambiguous(window("02:30..02:31", "2026-10-25T00:00:00Z", 7200)));
        assert_eq!(window("02:30..02:31", "2026-10-25T01:00:00Z", 3600), Ok(1_800_000..1_860_000));
        assert!(window("2026-03-29 02:30..", "2026-03-29T00:00:00Z", 7200).is_err());
    }
}
