//! One period's number and times, and how reports tell them.

use std::time::{Duration, SystemTime};

use proftally_capture::Outcome;
use proftally_record::Recording;
use proftally_table::{Cell, Column, Content};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Period {
    /// It counts from 1.
    pub(crate) number: u64,
    /// Nanoseconds since the recording's start. A period starts where the one before it ends.
    start: u64,
    end: u64,
    /// What `--every` asks for, in nanoseconds.
    length: u64,
    /// When the recording started, in nanoseconds since 1970.
    origin: u64,
}

impl Period {
    /// The period after `previous` in the recording that `whole` describes.
    pub(super) fn after(previous: Option<Self>, whole: &Outcome, length: u64, end: u64) -> Self {
        let (number, start) = previous.map_or((1, 0), |it| (it.number + 1, it.end));
        // A run that ends within `--delay` has no start.
        let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
        let origin = whole.wall_start.unwrap_or_else(now);
        Self { number, start, end: end.max(start), length, origin }
    }

    /// Makes the times of a whole recording those of this period.
    pub(super) fn narrow(self, recording: &mut Recording) {
        let outcome = &mut recording.outcome;
        outcome.periods_of = vec![format!("{:x}-{:x}", self.origin, recording.pid)];
        outcome.clock_start = outcome.clock_start.map(|time| time + self.start);
        outcome.wall_start = Some(self.origin + self.start);
        outcome.elapsed = Some(self.end - self.start);
    }

    /// Whether it ended so early that it says little.
    pub(super) fn is_stub(self) -> bool {
        self.end - self.start < self.length / 4
    }

    /// For `%t`. It is the time at which the period was due, since two late ones can start within
    /// the same second.
    pub(super) fn stamp(self) -> String {
        let due = self.origin + (self.start - self.start % self.length);
        humantime::format_rfc3339_seconds(time_of_day(due)).to_string().replace(['-', ':'], "")
    }

    /// The line above its report in text.
    pub(super) fn heading(self) -> String {
        let length = Content::Nanoseconds.show(self.end - self.start);
        format!("period {}: {length} from {}", self.number, self.start_in_utc())
    }

    /// What JSON's summary and each row of a CSV stream say of it.
    pub(crate) fn facts(self) -> [(Column, Cell); 4] {
        [
            (Column::key("period", Content::Count), self.number.into()),
            (Column::key("period_start", Content::Text), self.start_in_utc().as_str().into()),
            (Column::key("period_start_ns", Content::Nanoseconds), self.start.into()),
            (Column::key("period_end_ns", Content::Nanoseconds), self.end.into()),
        ]
    }

    fn start_in_utc(self) -> String {
        humantime::format_rfc3339_millis(time_of_day(self.origin + self.start)).to_string()
    }
}

fn time_of_day(since_1970: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_nanos(since_1970)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn periods_that_start_late_still_have_stamps_of_their_own() {
        const MS: u64 = 1_000_000;
        let mut whole = Outcome::default();
        // `date -u -d @1769868187` is 14:03:07 on 31 January 2026.
        whole.wall_start = Some(1_769_868_187_900 * MS);
        let first = Period::after(None, &whole, 1000 * MS, 1500 * MS);
        let second = Period::after(Some(first), &whole, 1000 * MS, 2001 * MS);
        let third = Period::after(Some(second), &whole, 1000 * MS, 2100 * MS);
        let stamps = [first, second, third].map(Period::stamp);
        assert_eq!(stamps, ["20260131T140307Z", "20260131T140308Z", "20260131T140309Z"]);
        assert_eq!(second.heading(), "period 2: 501 ms from 2026-01-31T14:03:09.400Z");
    }
}
