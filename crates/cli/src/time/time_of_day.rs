//! Times as logs have them. A time on the wall clock is in nanoseconds since 1970.

use std::ops::Range;

use jiff::civil::{Date, Time};
use jiff::fmt::temporal::Pieces;
use jiff::tz::{Offset, TimeZone};
use jiff::{Timestamp, ZonedDateTime};

const DAY: i128 = 86_400_000_000_000;
/// Of a longer capture only so many days are searched, which is enough to find a time twice.
const MOST_DAYS: usize = 8;

/// A time on the clock, with its date and its offset from UTC if those were given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct TimeOfDay {
    pub(super) date: Option<Date>,
    time: Time,
    pub(super) offset: Option<Offset>,
}

impl TimeOfDay {
    /// RFC 3339 and its usual variants, of which the date, the seconds and the zone may be missing.
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let plain = text.trim_matches(['[', ']']).replace('/', "-").replace(" UTC", "Z");
        let plain = plain.replace(" +", "+").replace(" -", "-");
        let (has_date, full) = match plain.find(':') {
            Some(1) => (false, format!("2000-01-01T0{plain}")),
            Some(2) => (false, format!("2000-01-01T{plain}")),
            _ => (true, plain),
        };
        let expected = || format!("{text} is no time like 14:03:07.2 or 2026-01-31T14:03:07Z");
        let pieces = Pieces::parse(&full).map_err(|_| expected())?;
        Ok(Self {
            date: has_date.then_some(pieces.date()),
            time: pieces.time().ok_or_else(expected)?,
            offset: pieces.to_numeric_offset(),
        })
    }

    /// Whether the clock shows this no later in a day than `other`.
    pub(super) fn is_before_on_the_clock(&self, other: &Self) -> bool {
        self.time <= other.time
    }

    /// Every moment that it can mean, from a day before `near` to a day after, in order. Even with
    /// a date there are two in the hour that the end of summer time repeats.
    pub(super) fn moments(&self, near: &Range<i128>, local: &TimeZone) -> Vec<i128> {
        let zone = self.offset.map_or_else(|| local.clone(), TimeZone::fixed);
        let dates: Vec<Date> = match self.date {
            Some(date) => vec![date],
            None => {
                let date_at = |time: i128| zoned(time, &zone).map_or(Date::MAX, |it| it.date());
                let (first, last) = (date_at(near.start - DAY), date_at(near.end + DAY));
                let days = std::iter::successors(Some(first), |date| date.tomorrow().ok());
                days.take_while(|&date| date <= last).take(MOST_DAYS).collect()
            }
        };
        let mut moments = Vec::new();
        for date in dates {
            let on_the_clock = date.to_datetime(self.time);
            let ambiguous = zone.to_ambiguous_zoned_datetime(on_the_clock);
            for moment in [ambiguous.clone().earlier(), ambiguous.later()].into_iter().flatten() {
                // The hour that the start of summer time skips has no moments.
                if moment.datetime() == on_the_clock {
                    moments.push(moment.timestamp().as_nanosecond());
                }
            }
        }
        moments.dedup();
        moments
    }
}

fn zoned(time: i128, zone: &TimeZone) -> Option<ZonedDateTime> {
    Some(Timestamp::from_nanosecond(time).ok()?.to_zoned_datetime(zone.clone()))
}

/// The local time in a `strftime` format.
pub(super) fn show(time: i128, format: &str) -> String {
    let local = zoned(time, &TimeZone::system());
    local.map(|it| it.strftime(format).to_string()).unwrap_or_default()
}

/// The local time with its date and offset, as `--time` takes it.
pub(super) fn show_whole(time: i128) -> String {
    show(time, "%Y-%m-%dT%H:%M:%S%.3f%:z")
}
