//! What text says above the rows of `--growth`.

use proftally_capture::Metric;
use proftally_profile::{Field, Selection};
use proftally_record::Resident;
use proftally_table::{Cell, Content, counted, for_a_sentence};

use super::attached::is_from_before;
use super::history::Trend;
use super::{Heap, Row};

const MOST_NAMED: usize = 3;
/// A smaller rise of the resident size is not worth a line, nor is one under a part in so many.
const LEAST_RESIDENT_RISE: u64 = 1 << 20;
const RESIDENT_RISE_DIVISOR: u64 = 20;

/// For a report without `--growth`, if much of the peak is left at the end.
pub(crate) fn advice_on_unfreed(all: &Selection<'_>) -> Option<String> {
    let (unfreed, peak) = (all.metric(Metric::LiveBytes)?, all.metric(Metric::PeakBytes)?);
    (unfreed > peak / 10)
        .then(|| "what is unfreed may be in use; --growth tells if it grows".into())
}

impl Heap<'_> {
    pub(crate) fn verdict(&self, resident: Option<Resident>) -> Vec<String> {
        let (total, before) = (&self.total, &self.from_before);
        let live = bytes(total.live_bytes - before.live_bytes);
        let blocks =
            counted((total.live_blocks - before.live_blocks).try_into().unwrap_or(0), "block");
        let length = Content::Nanoseconds.show(self.steps.span.end - self.steps.span.start);
        let mut lines = vec![format!("{live} live in {blocks} after {length}")];
        if before.live_blocks != 0 {
            lines[0] += &format!(", and {} freed from before attaching", bytes(-before.live_bytes));
        }
        let (Some(rate), Some(trend)) = (total.per_second, total.trend) else {
            lines.push("there are too few time steps to tell what rises".into());
            return lines;
        };
        let sign = if rate > 0 { "+" } else { "" };
        let pace = format!("{sign}{}/s", bytes(rate));
        let gains = |trend| !matches!(trend, None | Some(Trend::Level | Trend::Falling));
        let has_gains = gains(total.trend) || self.rows.iter().any(|row| gains(row.growth.trend));
        lines[0] += &match trend {
            Trend::Level if has_gains => format!("; {pace} in the later half"),
            Trend::Level if rate != 0 => format!("; {pace} in the later half, within its noise"),
            _ => format!("; {} in the later half ({pace})", trend.name()),
        };
        if let Some(cleanup) = self.cleanup {
            let (length, freed) =
                (Content::Nanoseconds.show(cleanup.nanoseconds), bytes(cleanup.freed_bytes));
            lines.push(format!("rates leave out the last {length}, in which it freed {freed}"));
        }
        if !has_gains {
            lines.extend(resident.and_then(rise_elsewhere));
        }
        if self.rows.iter().any(|row| !row.keys.is_empty()) {
            lines.extend(self.verdict_on_rows());
            lines.extend(self.left_by_ended_processes());
        }
        lines
    }

    /// A worker that leaks and is replaced in time shows no growth.
    fn left_by_ended_processes(&self) -> Option<String> {
        let left = |row: &Row<'_>| -> i128 {
            let seen_allocated = row.own.entries().filter(|&entry| !is_from_before(entry));
            seen_allocated.map(|entry| entry.net_metric(Metric::ExitedBytes)).sum()
        };
        let all: i128 = self.rows.iter().map(left).sum();
        let most = self.rows.iter().max_by_key(|row| left(row))?;
        (all > self.total.live_bytes.abs()).then(|| {
            let (all, name) = (bytes(all), self.name(most));
            format!("no rate has the {all} that processes held as they ended; most is of {name}")
        })
    }

    fn verdict_on_rows(&self) -> Vec<String> {
        let (total, mut lines) = (&self.total, Vec::new());
        let with = |trend| self.rows.iter().filter(move |row| row.growth.trend == Some(trend));
        let what = [(Trend::Rising, "still rising"), (Trend::Slowing, "rising ever more slowly")];
        for (trend, what) in what {
            for row in with(trend).take(MOST_NAMED) {
                let rate = bytes(row.growth.per_second.unwrap_or(0));
                lines.push(format!("{what}: {}, by {rate}/s", self.name(row)));
            }
            if let more @ 1.. = with(trend).skip(MOST_NAMED).count() {
                lines.push(format!("{what}: {}", counted(more as u64, "more row")));
            }
        }
        for row in with(Trend::Stepped).take(MOST_NAMED) {
            let gain = bytes(row.growth.growth_bytes);
            lines.push(format!("rose only once: {}, by {gain}", self.name(row)));
        }
        if lines.is_empty() {
            lines.push("no row rises by more than its own ups and downs".into());
            if let Some(error) = total.error {
                let error = bytes(error.into());
                lines.push(format!(
                    "sampling can hide a rise of {error}/s; a longer run or a smaller --sample hides less"
                ));
            }
        }
        // It ranks too low to be seen in a long table.
        let largest = with(Trend::Level).max_by_key(|row| row.growth.live_bytes);
        if let Some(row) = largest.filter(|it| it.growth.live_bytes > total.live_bytes.abs() / 10) {
            let held = bytes(row.growth.live_bytes);
            lines.push(format!("large but level: {}, with {held}", self.name(row)));
        }
        lines
    }

    /// Such as `cache_put at service.c:33`.
    fn name(&self, row: &Row<'_>) -> String {
        let columns = self.keys.fields().iter().zip(self.keys.columns());
        let columns = columns.filter(|(field, _)| !matches!(field, Field::Start | Field::End));
        let mut name = String::new();
        for ((field, column), cell) in columns.zip(&row.keys) {
            if *cell == Cell::Unknown {
                continue;
            }
            let value = column.content().show(cell.clone());
            let separator = if name.is_empty() { "" } else { ", " };
            name += &match (field, column.content()) {
                (Field::SiteFile, _) => format!(" at {value}"),
                (Field::SiteLine, _) => format!(":{value}"),
                (_, Content::Id | Content::Count) => {
                    format!("{separator}{} {value}", column.name())
                }
                (_, Content::Function) => format!("{separator}{}", for_a_sentence(&value)),
                _ => format!("{separator}{value}"),
            };
        }
        if name.is_empty() { "[unknown]".into() } else { name }
    }
}

/// For a heap that gains nothing.
fn rise_elsewhere(resident: Resident) -> Option<String> {
    let least = LEAST_RESIDENT_RISE.max(resident.total() / RESIDENT_RISE_DIVISOR);
    (resident.late_rise > least).then(|| {
        let rise = bytes(resident.late_rise.into());
        format!("but the resident size rose by {rise} in the later half, which no row explains")
    })
}

fn bytes(number: i128) -> String {
    Content::Bytes.show(number)
}
